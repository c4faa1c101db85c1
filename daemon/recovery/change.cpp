#include "daemon/recovery/change.h"

#include <spdlog/spdlog.h>

#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/model/following.h"
#include "core/model/table_problems.h"
#include "daemon/recovery/catch_up.h"

namespace cellsync {
namespace {

bool HasSameColumns(const schema::Table& old, const schema::Table& now) {
  const auto are_alike = [](const schema::Column& one, const schema::Column& other) {
    const bool keeps_labels = std::ranges::all_of(one.labels(), [&](const std::string& label) {
      return std::ranges::count(other.labels(), label) > 0;
    });
    return one.name() == other.name() && one.declared_type() == other.declared_type() &&
           keeps_labels;
  };
  return std::ranges::equal(old.columns(), now.columns(), are_alike) &&
         std::ranges::equal(old.settings().exclude(), now.settings().exclude());
}

// The first table that cannot be followed for what the journal has left behind.
Status CheckLeftovers(const schema::Schema& before, const schema::Schema& next,
                      const Leftovers& leftovers) {
  for (const schema::Table& table : next.tables()) {
    const schema::Table* old = FindTable(before, table.name());
    if (leftovers.need_owner.contains(table.name()))
      return TableProblem(table.name(),
                          "only its owner can adapt cellsync's triggers to its columns");
    if (old != nullptr && leftovers.parked.contains(table.name()) && !HasSameColumns(*old, table) &&
        !OnlyExcludesMore(before, next, table.name()))
      return TableProblem(table.name(),
                          "its columns have changed while it has parked rows, which need `cellsync "
                          "parked retry` or `discard`");
  }
  return OkStatus();
}

// A flush between the change and now has run under rules that its events did not know.
void DoubtNewRules(const schema::Table& old, const schema::Table& now, Doubts& doubts) {
  for (const schema::ForeignKey& key : now.foreign_keys()) {
    const auto was = std::ranges::find(old.foreign_keys(), key.name(), &schema::ForeignKey::name);
    const bool acts = key.on_delete() != "a" && key.on_delete() != "r";
    if (acts && (was == old.foreign_keys().end() || was->on_delete() != key.on_delete()))
      doubts.tables.push_back(now.sql_name());
  }
  for (const schema::Hook& hook : now.particulars().hooks()) {
    if (!hook.may_change_row() ||
        std::ranges::count(old.obstacles(), hook.name(), &schema::Obstacle::name) > 0)
      continue;
    for (const schema::Column& column : now.columns())
      doubts.columns[now.name()].insert(column.name());
  }
}

// A turn's rows can be absorbed only if they have the shape of the model. Otherwise what it has
// written is read from the table.
void JudgeTables(const schema::Schema& before, const Leftovers& leftovers, Doubts& doubts,
                 ModelChange& change) {
  for (const schema::Table& table : change.next.schema.tables()) {
    const schema::Table* old = FindTable(before, table.name());
    if (old == nullptr) continue;
    const bool has_strayed = leftovers.strayed.contains(table.oid());
    if (has_strayed) doubts.tables.push_back(table.sql_name());
    DoubtNewRules(*old, table, doubts);
    const auto written = leftovers.in_turn.find(table.name());
    if (written == leftovers.in_turn.end()) continue;
    if (HasSameColumns(*old, table) && !has_strayed && old->problem().empty()) {
      change.kept_in_inbox.push_back(table.name());
    } else if (written->second.adds_or_removes) {
      doubts.tables.push_back(table.sql_name());
    } else {
      doubts.columns[table.name()].insert(written->second.columns.begin(),
                                          written->second.columns.end());
    }
  }
}

Status SpareKeys(const schema::Schema& before, Doubts& doubts) {
  ASSIGN_OR_RETURN(const Model model, BuildModel(before));
  for (const Table& table : model.tables) {
    const auto columns = doubts.columns.find(table.name);
    if (columns == doubts.columns.end()) continue;
    for (const size_t column : table.key) columns->second.erase(table.columns[column].name);
  }
  return OkStatus();
}

// From PostgreSQL's commit on, every server is unsound. So a crash here ends in a rebuild.
Task<Status> BeginEpoch(Stores& stores, Installation& installation, ModelChange& change,
                        const schema::Schema& current) {
  change.from = installation.stored.position;
  change.next.position.epoch = stores.scope.Clock().Random();
  change.next.position.entry = stores.scope.Clock().Random();
  CO_ASSIGN_OR_RETURN(Model model, BuildModel(current));
  change.next.schema.clear_functions();
  CO_RETURN_IF_ERROR(
      co_await Persist(stores.scope, [&] { return stores.database->ChangeModel(change); }));
  installation.stored = change.next;
  installation.model = std::move(model);
  for (Follower* follower : InOrderOfApplying(stores)) {
    Commands writes = ReadyWrites(stores, installation, follower->Server());
    for (const Table& table : installation.model.tables) {
      if (change.is_of_tables && table.HeadsFamily() &&
          std::ranges::count(change.kept_resident, table.name) == 0)
        writes.Add({"UNLINK", Keys(installation.model).Tombstones(table)});
    }
    CO_RETURN_IF_ERROR(co_await follower->Swap(
        follower->PositionText(change.from), follower->PositionText(change.next.position), writes));
  }
  co_return OkStatus();
}

}  // namespace

Task<Status> ChangeModel(Stores& stores, Installation& installation, schema::Schema next,
                         const ChangeOptions& options) {
  Database& database = *stores.database;
  const schema::Schema before = installation.stored.schema;
  Leftovers leftovers;
  for (;;) {
    CO_ASSIGN_OR_RETURN(
        leftovers, co_await Persist(stores.scope, [&] { return database.ReadLeftovers(next); }));
    const Status problem = CheckLeftovers(before, next, leftovers);
    if (problem.ok()) break;
    schema::Schema rest = WantedAsStored(before, stores.config.wanted);
    KeepHeldUp(before, next, rest);
    if (options.is_by_owner || !HoldUp(before, problem, rest))
      co_return Unsafe("{}", Message(problem));
    CO_ASSIGN_OR_RETURN(next, co_await Persist(stores.scope, [&] {
                          return DescribeAsStored(database, before, rest);
                        }));
  }
  if (!options.is_by_owner && Alterations(before, next).empty()) {
    CO_ASSIGN_OR_RETURN(installation.model, BuildModel(InUse(before, std::move(next))));
    co_return OkStatus();
  }
  for (const std::string& alteration : Alterations(before, next)) {
    if (!options.is_by_owner) spdlog::info("following a change: {}", alteration);
  }

  ModelChange change{
      .next = installation.stored, .is_of_tables = true, .sets_guards = options.is_by_owner};
  change.next.schema = WithStoredIndexes(before, std::move(next));
  Doubts doubts;
  JudgeTables(before, leftovers, doubts, change);
  CO_RETURN_IF_ERROR(SpareKeys(before, doubts));
  doubts.tables.insert(doubts.tables.end(), options.doubts.tables.begin(),
                       options.doubts.tables.end());
  doubts.columns.insert(options.doubts.columns.begin(), options.doubts.columns.end());
  CO_ASSIGN_OR_RETURN(const Amendment amendment,
                      Amendment::Between(before, change.next.schema, doubts));
  change.next.schema = amendment.AsUnbuilt(change.next.schema);
  for (const std::string& head : amendment.KeptResident()) {
    if (!FindTable(change.next.schema, head)->unbuilt().everything())
      change.kept_resident.push_back(head);
  }
  if (change.next.schema.stage() != schema::Schema::WHOLE || !change.next.schema.held_up().empty())
    change.next.former.push_back(before);
  change.next.cursors.insert(options.new_topics.begin(), options.new_topics.end());
  ++stores.connectors.metrics.model_changes;
  const schema::Schema current = change.next.schema;
  const Status status = co_await BeginEpoch(stores, installation, change, current);
  co_return status;
}

Task<Status> AdvanceStage(Stores& stores, Installation& installation) {
  ModelChange change{.next = installation.stored};
  schema::Schema& schema = change.next.schema;
  const auto has_work = [](const schema::Table& table) { return table.has_unbuilt(); };
  if (schema.stage() == schema::Schema::SWEEPING &&
      std::ranges::any_of(schema.tables(), has_work)) {
    schema.set_stage(schema::Schema::FILLING);
  } else {
    spdlog::info("Redis has followed the change");
    schema.set_stage(schema::Schema::WHOLE);
    schema.clear_withholds_ready();
    for (schema::Table& table : *schema.mutable_tables()) table.clear_unbuilt();
    if (schema.held_up().empty()) change.next.former.clear();
  }
  const schema::Schema current = InUse(schema, installation.described);
  const Status status = co_await BeginEpoch(stores, installation, change, current);
  co_return status;
}

}  // namespace cellsync

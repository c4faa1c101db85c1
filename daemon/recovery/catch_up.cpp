#include "daemon/recovery/catch_up.h"

#include <algorithm>
#include <map>

#include "core/journal/omitted.h"
#include "core/keyspace/row_format.h"
#include "core/model/fingerprint.h"
#include "core/redis/outcome_writer.h"
#include "core/redis/writer.h"
#include "daemon/stores/entry_writes.h"
#include "daemon/stores/journal_reader.h"

namespace cellsync {

namespace {

// A follower on its way, with the placement that goes with its position.
struct Traveller {
  Lagging& lagging;
  Chain chain;
  Placement placement;
  IdWriter ids;
  OutcomeWriter outcomes;
  std::optional<Step> step{};
};

Task<Status> Join(Stores& stores, const Model& model, Lagging& lagging,
                  std::map<size_t, Traveller>& travellers) {
  const Commands ask{"MGET", Keys(model).Buckets(), Keys(model).IdCount(), Keys(model).Withheld()};
  Standing standing;
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await lagging.follower->Read(ask, standing));
  if (!standing.position || standing.position->epoch != lagging.position.epoch)
    co_return Surprise("{} is not where it was", lagging.follower->Name());
  lagging.position = *standing.position;
  const Topology& topology = stores.config.topology;
  const Buckets buckets = ParseBuckets(replies[0].elements.at(0).text);
  const uint64_t id_count = ToNumber<uint64_t>(replies[0].elements.at(1).text).value_or(0);
  lagging.lost = buckets.size() != kBuckets || !topology.Knows(buckets);
  if (lagging.lost) co_return OkStatus();
  travellers.emplace(
      lagging.follower->Server(),
      Traveller{.lagging = lagging,
                .chain = Chain(model, lagging.position),
                .placement = Placement(topology, buckets),
                .ids = IdWriter(model, id_count),
                .outcomes = OutcomeWriter(model, stores.config.keep_outcome,
                                          Withheld::Parse(replies[0].elements.at(2).text))});
  co_return OkStatus();
}

Status Feed(const Topology& topology, const JournalRecord& record, Traveller& traveller) {
  traveller.step.reset();
  Lagging& lagging = traveller.lagging;
  if (lagging.lost || record.offset < lagging.position.offset) return OkStatus();
  auto fed = traveller.chain.Feed(record);
  lagging.lost = absl::IsDataLoss(fed.status()) ||
                 (fed.ok() && *fed && (*fed)->entry && !topology.CanApply((*fed)->entry->move));
  if (lagging.lost) return OkStatus();
  ASSIGN_OR_RETURN(traveller.step, std::move(fed));
  return OkStatus();
}

// Puts the values that the journal omits into the step's entry, from the server's own rows.
Task<Status> FillIn(const Model& model, Traveller& traveller) {
  Step& step = *traveller.step;
  Follower& follower = *traveller.lagging.follower;
  const auto is_here = [&](const Change& change) {
    return traveller.placement.ServerOf(model.tables[change.table], change.key) ==
           follower.Server();
  };
  Commands reads;
  for (const Change& change : step.entry->changes) {
    if (NeedsStoredRow(model, change) && is_here(change))
      AskForRow(Keys(model), model.tables[change.table], change.key, reads);
  }
  if (reads.Count() == 0) co_return OkStatus();
  Standing standing;
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await follower.Read(reads, standing));
  if (standing.position != step.from) co_return Surprise("{} is not where it was", follower.Name());
  auto reply = replies.begin();
  const auto stored = [&](const Change& change) {
    if (!is_here(change)) return PackedRow();
    PackedRow row =
        DecodeRow(model.tables[change.table], change.key, *reply++).value_or(PackedRow());
    traveller.lagging.lost = traveller.lagging.lost || !row;
    return row;
  };
  step.entry = std::make_shared<const Entry>(Filled(model, *step.entry, stored));
  co_return OkStatus();
}

Task<Status> TakeStep(const Model& model, CellSet lacking, Traveller& traveller) {
  const Step& step = *traveller.step;
  if (step.entry) CO_RETURN_IF_ERROR(co_await FillIn(model, traveller));
  if (traveller.lagging.lost) co_return OkStatus();
  Follower& follower = *traveller.lagging.follower;
  const Topology& topology = traveller.placement.Servers();
  EntryWrites writes(topology.servers, std::vector<Follower::PartWrites>(step.Parts()));
  IdWriter* const ids = follower.Server() == topology.common ? &traveller.ids : nullptr;
  for (const Part& part : step.entry ? PartsOf(*step.entry) : std::vector<Part>()) {
    if (part.number < step.from.parts) continue;
    AddPartWrites(model, traveller.placement, part, ids, writes);
    if (ids != nullptr)
      traveller.outcomes.WritePart(part, lacking, writes[topology.common][part.number].commands);
  }
  CO_RETURN_IF_ERROR(co_await follower.Apply(step, writes[follower.Server()]));
  if (step.entry) traveller.placement.Advance(step.entry->move);
  traveller.lagging.position = step.to;
  co_return OkStatus();
}

CellSet CellsLacking(const Stores& stores, const std::vector<Lagging>& followers) {
  CellSet cells = stores.CellsOut();
  for (const Lagging& one : followers)
    cells |= one.lost ? stores.config.topology.CellsOn(one.follower->Server()) : 0;
  return cells;
}

}  // namespace

Task<Status> CatchUp(Stores& stores, const Model& model, std::vector<Lagging>& followers,
                     int64_t last) {
  const Topology& topology = stores.config.topology;
  std::map<size_t, Traveller> travellers;
  for (Lagging& lagging : followers)
    CO_RETURN_IF_ERROR(co_await Join(stores, model, lagging, travellers));
  CO_ASSIGN_OR_RETURN(const int64_t start, co_await JournalStart(stores));
  int64_t first = last + 1;
  for (Lagging& lagging : followers) {
    lagging.lost = lagging.lost || lagging.position.offset < start;
    if (!lagging.lost && lagging.position.offset < last)
      first = std::min(first, lagging.position.offset);
  }
  for (JournalReader reader(stores, first, last); !reader.Done();) {
    CO_ASSIGN_OR_RETURN(const JournalRecord record, co_await reader.Next());
    std::shared_ptr<const Entry> entry;
    for (auto& item : travellers) {
      CO_RETURN_IF_ERROR(Feed(topology, record, item.second));
      if (item.second.step) entry = item.second.step->entry;
    }
    for (const auto& phase : topology.Phases(entry ? entry->move : std::nullopt)) {
      for (const size_t server : phase) {
        const auto found = travellers.find(server);
        if (found != travellers.end() && found->second.step)
          CO_RETURN_IF_ERROR(
              co_await TakeStep(model, CellsLacking(stores, followers), found->second));
      }
    }
  }
  co_return OkStatus();
}

Commands ReadyWrites(const Stores& stores, const Installation& installation, size_t server) {
  // A cell's address can change at any start.
  const Placement placement(stores.config.topology, installation.stored.buckets);
  Writer writer(installation.model, placement);
  writer.WriteDescription(SchemaToJson(installation.stored.schema));
  Commands writes = writer.Finish()[server];
  const Keys keys(installation.model);
  const bool is_partly = installation.stored.schema.withholds_ready();
  writes.Add({"DEL", is_partly ? keys.Ready() : keys.PartlyReady()});
  writes.Add({"SET", is_partly ? keys.PartlyReady() : keys.Ready(), "1"});
  writes.Add({"PUBLISH", keys.Ready(), "1"});
  return writes;
}

Task<Status> MarkReady(Stores& stores, const Installation& installation, Follower& follower,
                       Position position) {
  const Commands writes = ReadyWrites(stores, installation, follower.Server());
  for (;;) {
    const std::string text = follower.PositionText(position);
    const Status marked = co_await follower.Swap(text, text, writes);
    if (!IsSurprise(marked)) co_return marked;
    CO_ASSIGN_OR_RETURN(const Standing standing, co_await follower.Look());
    if (!standing.position || standing.position->epoch != position.epoch ||
        standing.position->Reached() <= position.Reached())
      co_return marked;
    if (standing.ready) co_return OkStatus();
    position = *standing.position;
  }
}

std::vector<Follower*> InOrderOfApplying(const Stores& stores) {
  std::vector<Follower*> followers;
  for (const auto& phase : stores.config.topology.Phases()) {
    for (const size_t server : phase) {
      if (!stores.out.contains(server)) followers.push_back(stores.followers[server].get());
    }
  }
  return followers;
}

}  // namespace cellsync

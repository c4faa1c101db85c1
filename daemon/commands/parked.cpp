#include <fmt/ranges.h>

#include <utility>

#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parking.h"
#include "connectors/postgres/statements.h"
#include "connectors/postgres/turn_table.h"
#include "core/keyspace/row_format.h"
#include "core/values/value.h"
#include "daemon/commands/commands.h"
#include "daemon/progress/sync.h"
#include "daemon/publishing/publisher.h"
#include "daemon/takeover/epoch.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// The fields of an op that gives a row what `stored` has. In `set`, JSON's null would mean NULL.
std::string Assignments(const Table& table, const PackedRow& wanted, const PackedRow& stored) {
  Columns plain;
  std::vector<std::string> literals;
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const Type& type = table.columns[column].type;
    const ValueView value = stored[column];
    if (wanted && (table.IsKey(column) || SameValue(type, value, wanted[column]))) continue;
    if (value && type.Element().IsJson()) {
      literals.push_back(JsonString(table.columns[column].name) + ": " +
                         JsonString(SqlText(type, *value)));
    } else {
      plain.push_back(column);
    }
  }
  return fmt::format(R"("set": {}, "literal": {{{}}})", RowJson(table, stored, plain),
                     fmt::join(literals, ", "));
}

// The event that makes the cached row what the table has.
std::string UndoingEvent(const Table& table, const PackedRow& wanted, const PackedRow& stored) {
  const std::string start = fmt::format(R"({{"table": {}, "op": )", JsonString(table.name));
  if (!wanted) return fmt::format(R"({}"insert", {}}})", start, Assignments(table, wanted, stored));
  const std::string key = RowJson(table, wanted, table.key);
  if (!stored) return fmt::format(R"({}"delete", "key": {}, "optional": true}})", start, key);
  return fmt::format(R"({}"update", "key": {}, {}}})", start, key,
                     Assignments(table, wanted, stored));
}

class ParkedTool {
 public:
  ParkedTool(Context& context, const Installation& installation, const ParkedOptions& options)
      : context_(context),
        installation_(installation),
        model_(installation.model),
        options_(options),
        filter_{.table = options.table, .key = options.key} {}

  Task<Status> List() {
    TablePrinter printer(
        {{.name = "table"}, {.name = "key"}, {.name = "write"}, {.name = "message"}});
    for (int64_t after_id = 0;;) {
      CO_ASSIGN_OR_RETURN(const ParkedRows page, co_await NextPage(after_id));
      if (page.empty()) break;
      for (const auto& [key, row] : page) Print(key, row, printer);
    }
    if (!context_.json) printer.Finish();
    co_return OkStatus();
  }

  Task<Status> Retry() {
    if (options_.overwrite) {
      CO_ASSIGN_OR_RETURN(const int64_t count, co_await Count());
      CO_RETURN_IF_ERROR(
          NeedYes(options_.yes, fmt::format("this would overwrite what PostgreSQL has for {}",
                                            Counted(count, "parked row"))));
    }
    CO_ASSIGN_OR_RETURN(const int64_t left, co_await Offer(options_.overwrite));
    CO_RETURN_IF_ERROR(NoneParked(left));
    Say("PostgreSQL has taken them all.");
    co_return OkStatus();
  }

  // Through events, so that indexes, counters and constraints are kept as for any other change.
  Task<Status> Discard() {
    CO_ASSIGN_OR_RETURN(const int64_t count, co_await Count());
    if (count > 0 && !options_.yes) {
      CO_RETURN_IF_ERROR(co_await List());
      co_return NeedYes(
          false, fmt::format("this would discard the changes to {}, and cache what PostgreSQL has",
                             Counted(count, "parked row")));
    }
    CO_RETURN_IF_ERROR(co_await context_.WithSql([this](Sql& sql) { return DropUncached(sql); }));
    CO_ASSIGN_OR_RETURN(int64_t left, co_await Count());
    // A row may have to wait for another to be put back first.
    while (left > 0) {
      CO_RETURN_IF_ERROR(co_await Undo());
      CO_ASSIGN_OR_RETURN(const int64_t now, co_await Offer(false));
      if (now >= left) co_return NoneParked(now);
      left = now;
    }
    Say("Discarded the changes to {}.", Counted(count, "row"));
    co_return OkStatus();
  }

 private:
  // Labels, and the events that put those rows back.
  using Undoings = std::vector<std::pair<std::string, std::string>>;

  void Print(const ParkedKey& key, const ParkedRow& row, TablePrinter& printer) const {
    const Table& table = model_.tables[key.first];
    if (!context_.json)
      return printer.Add({table.name, key.second,
                          !row.wanted  ? "delete"
                          : row.stored ? "update"
                                       : "insert",
                          row.message});
    const auto json = [&](const PackedRow& state) {
      return state ? StoredRowJson(table, state) : "null";
    };
    Say(R"({{"table": {}, "key": {}, "stored": {}, "wanted": {}, "message": {}}})",
        JsonString(table.name), JsonString(key.second), json(row.stored), json(row.wanted),
        JsonString(row.message));
  }

  Task<StatusOr<ParkedRows>> NextPage(int64_t& after_id) {
    return context_.WithSql(
        [this, &after_id](Sql& sql) { return ReadParkedPage(sql, model_, filter_, after_id); });
  }

  // Redis has nothing of a log to put back, and a table that is held up will be loaded anew.
  Status DropUncached(Sql& sql) const {
    for (const Table& table : model_.tables) {
      const auto& held_up = installation_.stored.schema.held_up();
      const bool is_held_up = std::ranges::count(held_up, table.name, &schema::Table::name) > 0;
      if ((table.is_only_in_postgres || is_held_up) &&
          (filter_.table.empty() || filter_.table == table.name))
        RETURN_IF_ERROR(DeleteParked(sql, {.table = table.name, .key = filter_.key}));
    }
    return OkStatus();
  }

  Task<StatusOr<int64_t>> Count() {
    return context_.WithSql([this](Sql& sql) { return CountParkedMatching(sql, filter_); });
  }

  // Changes nothing that is cached, so it needs no daemon. Returns how many of the chosen are left.
  Task<StatusOr<int64_t>> Offer(bool overwrite) {
    return context_.WithSql([this, overwrite](Sql& sql) -> StatusOr<int64_t> {
      // A row may wait for one on a later page.
      for (size_t taken = 1; taken > 0;) {
        ASSIGN_OR_RETURN(taken, OfferEachOnce(sql, overwrite));
      }
      return CountParkedMatching(sql, filter_);
    });
  }

  // A transaction for each page, so that flushes get their turn. Returns how many were taken.
  StatusOr<size_t> OfferEachOnce(Sql& sql, bool overwrite) const {
    size_t taken = 0;
    for (int64_t after_id = 0;;) {
      ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
      if (position.epoch != installation_.stored.position.epoch)
        return Surprise("a `migrate` or `reset` has run meanwhile");
      ASSIGN_OR_RETURN(const bool is_in_turn, HasInboxRows(sql));
      if (is_in_turn)
        return Unavailable(
            "a turn has changed rows that no daemon has taken up yet; run `cellsync sync`, and try "
            "again");
      ASSIGN_OR_RETURN(ParkedRows page, ReadParkedPage(sql, model_, filter_, after_id));
      const bool is_past_end = page.empty();
      Parking parking(sql, model_);
      RETURN_IF_ERROR(parking.Retry(std::move(page), overwrite));
      RETURN_IF_ERROR(parking.Save());
      RETURN_IF_ERROR(sql.Commit());
      taken += parking.Released();
      if (is_past_end) return taken;
    }
  }

  StatusOr<Undoings> UndoingEvents(Sql& sql, const ParkedRows& page) const {
    Undoings events;
    RETURN_IF_ERROR(sql.Begin());
    for (const auto& [key, row] : page) {
      const Table& table = model_.tables[key.first];
      ASSIGN_OR_RETURN(const PackedRow stored, ReadRow(sql, table, key.second));
      if (stored || row.wanted)
        events.emplace_back(table.name + " " + Quoted(key.second),
                            UndoingEvent(table, row.wanted, stored));
    }
    RETURN_IF_ERROR(sql.Commit());
    return events;
  }

  Task<Status> UndoPage(Publisher& publisher, const ParkedRows& page) {
    CO_ASSIGN_OR_RETURN(const Undoings events, co_await context_.WithSql([&](Sql& sql) {
      return UndoingEvents(sql, page);
    }));
    for (const auto& [label, event] : events) publisher.Send(label, event, true);
    CO_ASSIGN_OR_RETURN(std::vector<Sent> sent, co_await publisher.Flush());
    CO_RETURN_IF_ERROR(co_await publisher.AwaitOutcomes(sent, options_.timeout));
    for (const Sent& one : sent) {
      if (!IsApplied(one.outcome.value_or("")))
        PrintNote(fmt::format("{} cannot be put back: {}", one.label, one.outcome.value_or("")));
    }
    co_return OkStatus();
  }

  Task<Status> Undo() {
    const std::string topic = context_.config.topics.front();
    CO_ASSIGN_OR_RETURN(const auto publisher,
                        co_await Publisher::Open(context_, topic, kDefaultKafkaKey));
    for (int64_t after_id = 0;;) {
      CO_ASSIGN_OR_RETURN(const ParkedRows page, co_await NextPage(after_id));
      if (page.empty()) break;
      CO_RETURN_IF_ERROR(co_await UndoPage(*publisher, page));
    }
    CO_ASSIGN_OR_RETURN(Stores* const stores, context_.OpenStores());
    const Status status =
        co_await AwaitSync(*stores, options_.timeout + context_.config.flush_interval);
    co_return status;
  }

  Context& context_;
  const Installation& installation_;
  const Model& model_;
  const ParkedOptions& options_;
  const ParkedFilter filter_;
};

}  // namespace

Task<Status> ParkedCommand(Context& context, const ParkedOptions& options) {
  // Dropping the trigger or constraint that parked a row is one way to let it in.
  CO_ASSIGN_OR_RETURN(const Installation installation,
                      co_await ReadInstallationAsStored(context, true));
  if (!options.table.empty() && installation.model.FindTable(options.table) == nullptr)
    co_return Invalid("{}", installation.model.NoSuchTable(options.table));
  ParkedTool tool(context, installation, options);
  Task<Status> action = options.action == "list"    ? tool.List()
                        : options.action == "retry" ? tool.Retry()
                                                    : tool.Discard();
  const Status status = co_await action;
  co_return status;
}

}  // namespace cellsync

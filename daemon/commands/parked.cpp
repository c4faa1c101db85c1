#include <utility>

#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parking.h"
#include "connectors/postgres/statements.h"
#include "core/model/row_keys.h"
#include "core/redis/row_format.h"
#include "daemon/admin/lease.h"
#include "daemon/admin/publisher.h"
#include "daemon/admin/sync.h"
#include "daemon/commands/commands.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

using ParkedKeys = std::vector<ParkedRows::key_type>;

// The event that makes the cached row what the table has.
std::string UndoingEvent(const Table& table, const ParkedRow& parked, const PackedRow& stored) {
  const std::string start = fmt::format(R"({{"table": {}, "op": )", JsonString(table.name));
  if (!parked.wanted)
    return fmt::format(R"({}"insert", "set": {}}})", start, RowJson(table, stored));
  const std::string key = RowJson(table, parked.wanted, table.key);
  if (!stored) return fmt::format(R"({}"delete", "key": {}, "optional": true}})", start, key);
  return fmt::format(R"({}"update", "key": {}, "set": {}}})", start, key,
                     RowJson(table, stored, table.others));
}

class ParkedTool {
 public:
  ParkedTool(Context& context, const Installation& installation, const ParkedOptions& options)
      : context_(context),
        installation_(installation),
        model_(installation.model),
        options_(options) {}

  Task<Status> List() {
    CO_ASSIGN_OR_RETURN(const ParkedRows parked, co_await context_.WithSql([&](Sql& sql) {
      return ReadParked(sql, model_);
    }));
    TablePrinter printer(
        {{.name = "table"}, {.name = "key"}, {.name = "write"}, {.name = "message"}});
    for (const auto& key : Choose(parked)) {
      const Table& table = model_.tables[key.first];
      const ParkedRow& row = parked.at(key);
      const auto json = [&](const PackedRow& state) {
        return state ? RowJson(table, state) : "null";
      };
      if (context_.json) {
        Say(R"({{"table": {}, "key": {}, "stored": {}, "wanted": {}, "message": {}}})",
            JsonString(table.name), JsonString(key.second), json(row.stored), json(row.wanted),
            JsonString(row.message));
      } else {
        printer.Add({table.name, key.second,
                     !row.wanted  ? "delete"
                     : row.stored ? "update"
                                  : "insert",
                     row.message});
      }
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
    // A row may have to wait for another to be put back first.
    for (int64_t left = count; left > 0;) {
      CO_RETURN_IF_ERROR(co_await Undo());
      CO_ASSIGN_OR_RETURN(const int64_t now, co_await Offer(false));
      if (now >= std::exchange(left, now)) co_return NoneParked(now);
    }
    Say("Discarded the changes to {}.", Counted(count, "row"));
    co_return OkStatus();
  }

 private:
  ParkedKeys Choose(const ParkedRows& parked) const {
    ParkedKeys keys;
    for (const auto& [key, row] : parked) {
      if ((options_.table.empty() || options_.table == model_.tables[key.first].name) &&
          (options_.key.empty() || options_.key == key.second))
        keys.push_back(key);
    }
    return keys;
  }

  Task<StatusOr<int64_t>> Count() {
    return context_.WithSql([this](Sql& sql) -> StatusOr<int64_t> {
      ASSIGN_OR_RETURN(const ParkedRows parked, ReadParked(sql, model_));
      return std::ssize(Choose(parked));
    });
  }

  // Changes nothing that is cached, so it needs no daemon. Returns how many of the chosen are left.
  Task<StatusOr<int64_t>> Offer(bool overwrite) {
    return context_.WithSql([this, overwrite](Sql& sql) -> StatusOr<int64_t> {
      ASSIGN_OR_RETURN(const Position position, BeginWriting(sql));
      if (position.epoch != installation_.stored.position.epoch)
        return Surprise("a `migrate` or `reset` has run meanwhile");
      ASSIGN_OR_RETURN(ParkedRows parked, ReadParked(sql, model_));
      Parking parking(sql, model_, std::move(parked));
      RETURN_IF_ERROR(parking.Retry(Choose(parking.Rows()), overwrite));
      RETURN_IF_ERROR(parking.Save());
      RETURN_IF_ERROR(sql.Do("COMMIT"));
      return std::ssize(Choose(parking.Rows()));
    });
  }

  StatusOr<std::vector<std::pair<std::string, std::string>>> UndoingEvents(Sql& sql) const {
    ASSIGN_OR_RETURN(const ParkedRows parked, ReadParked(sql, model_));
    std::vector<std::pair<std::string, std::string>> events;
    for (const auto& key : Choose(parked)) {
      const Table& table = model_.tables[key.first];
      ASSIGN_OR_RETURN(
          const PackedRow stored,
          ReadRow(sql, table, KeyColumns(table, key.second).value_or(Row(table.columns.size()))));
      if (stored || parked.at(key).wanted)
        events.emplace_back(table.name + " " + Quoted(key.second),
                            UndoingEvent(table, parked.at(key), stored));
    }
    return events;
  }

  Task<Status> Undo() {
    CO_ASSIGN_OR_RETURN(const auto events,
                        co_await context_.WithSql([this](Sql& sql) { return UndoingEvents(sql); }));
    const std::string topic = context_.config.topics.front();
    CO_ASSIGN_OR_RETURN(const auto publisher,
                        co_await Publisher::Open(context_, topic, kDefaultKafkaKey));
    for (const auto& [label, event] : events) publisher->Send(label, event, true);
    CO_ASSIGN_OR_RETURN(std::vector<Sent> sent, co_await publisher->Flush());
    CO_RETURN_IF_ERROR(co_await AwaitOutcomes(context_, sent, options_.timeout));
    for (const Sent& one : sent) {
      if (!IsApplied(one.outcome.value_or("")))
        PrintNote(fmt::format("{} cannot be put back: {}", one.label, one.outcome.value_or("")));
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
};

}  // namespace

Task<Status> ParkedCommand(Context& context, const ParkedOptions& options) {
  // Dropping the trigger or constraint that parked a row is one way to let it in.
  CO_ASSIGN_OR_RETURN(const Installation installation, co_await ReadInstallationAsStored(context));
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

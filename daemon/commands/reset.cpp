#include <functional>

#include "connectors/postgres/parked_rows.h"
#include "core/model/fingerprint.h"
#include "core/values/datetime.h"
#include "daemon/commands/commands.h"
#include "daemon/progress/journal_tail.h"
#include "daemon/progress/sync.h"
#include "daemon/recovery/recovery.h"
#include "daemon/takeover/epoch.h"
#include "daemon/takeover/lease.h"
#include "daemon/takeover/preflight.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

Task<StatusOr<Cursors>> CursorsFrom(Stores& stores, const Cursors& stored,
                                    const std::string& from) {
  const auto time = ParseMicros({.kind = Kind::kTimestamptz}, from);
  if (from != "stored" && from != "latest" && (!time.ok() || IsInfinite(*time))) {
    co_return Invalid("--from takes stored, latest, or a time such as 2026-07-01T03:30:00Z");
  }
  Cursors cursors = stored;
  for (const std::string& topic : stores.config.topics) {
    CO_ASSIGN_OR_RETURN(const auto starts, co_await stores.cluster->Starts(topic));
    CO_ASSIGN_OR_RETURN(auto offsets, co_await stores.cluster->Ends(topic));
    if (time.ok()) {
      CO_ASSIGN_OR_RETURN(offsets, co_await stores.cluster->OffsetsAt(
                                       topic, absl::FromUnixMicros(static_cast<int64_t>(*time))));
    }
    if (from != "stored")
      std::erase_if(cursors, [&](const auto& item) { return item.first.topic == topic; });
    for (int32_t number = 0; number < std::min(std::ssize(starts), std::ssize(offsets)); ++number) {
      Cursor& cursor = cursors[{.topic = topic, .number = number}];
      if (from != "stored") cursor.next = offsets[number];
      if (cursor.next >= starts[number] && cursor.next <= offsets[number]) continue;
      co_return Unsafe(
          "topic {} partition {} no longer has the stored offset {}; use --from latest or --from "
          "TIME",
          topic, number, cursor.next);
    }
  }
  co_return cursors;
}

}  // namespace

Task<Status> ResetCommand(Context& context, const std::string& from, bool yes) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  CO_ASSIGN_OR_RETURN(Installation installation, co_await ReadInstallationAsStored(context));
  Stored& stored = installation.stored;
  const Position before = stored.position;
  stored.cursors = stored.CursorsPastTurn();
  CO_RETURN_IF_ERROR(co_await CreateTopics(context));
  CO_ASSIGN_OR_RETURN(Cursors cursors, co_await CursorsFrom(*stores, stored.cursors, from));
  CO_ASSIGN_OR_RETURN(const JournalTail tail, co_await ReadJournalTail(*stores, installation));
  CO_ASSIGN_OR_RETURN(const int64_t parked, co_await context.WithSql(&CountParked));
  const std::string loss = fmt::format(
      "discard all that PostgreSQL lacks (the outcomes of {} that the journal continues it with, "
      "and {}), skip {}, and read {} a second time",
      Counted(static_cast<int64_t>(tail.seq - stored.seq), "event"), Counted(parked, "parked row"),
      Counted(OffsetsBetween(stored.cursors, cursors), "event"),
      Counted(OffsetsBetween(cursors, stored.cursors), "event"));
  CO_RETURN_IF_ERROR(NeedYes(yes, "this would " + loss));

  CO_ASSIGN_OR_RETURN(const auto journal, co_await TakeLease(context));
  CO_ASSIGN_OR_RETURN(stored.position, co_await AppendClaim(*stores, *journal, before));
  stored.cursors = std::move(cursors);
  stored.seq = tail.seq;
  const std::function<Status(Sql&)> drop_parked = &DeleteAllParked;
  CO_RETURN_IF_ERROR(co_await StoreNewEpoch(context, before, stored, drop_parked));
  for (const auto& follower : stores->followers)
    CO_RETURN_IF_ERROR(co_await follower->Seize(std::nullopt));

  const auto current = co_await stores->database->Describe(context.config.wanted);
  if (!current.ok() || !Differences(stored.schema, *current).empty() ||
      stored.schema.stage() != schema::Schema::WHOLE) {
    Say("Reset. The tables or the configuration have changed, so `cellsync migrate` has to load "
        "Redis.");
    co_return OkStatus();
  }
  CO_ASSIGN_OR_RETURN(const int64_t rows, co_await LoadRedis(context, installation));
  CO_RETURN_IF_ERROR(co_await OpenIdleTurn(context, installation));
  Say("Reset; loaded {} into Redis.", Counted(rows, "row"));
  co_return OkStatus();
}

}  // namespace cellsync

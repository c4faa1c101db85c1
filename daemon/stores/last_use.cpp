#include "daemon/stores/last_use.h"

namespace cellsync {
namespace {

// The field of the notes that says from when until when `verify` ran. No key has this name.
constexpr std::string_view kSpan = "";
constexpr int64_t kSlack = 2;

int64_t ServerSeconds(const Reply& info) {
  return ToNumber(InfoField(info.text, "server_time_usec")).value_or(0) / 1'000'000;
}

}  // namespace

Task<StatusOr<IdleTimes>> ReadIdleTimes(Redis& redis, const OwnKeys& keys,
                                        const std::vector<std::string>& names) {
  Commands ask{"INFO", "server"};
  ask.Add({"HMGET", keys.IdleNotes(), kSpan}, names);
  for (const std::string& name : names) ask.Add({"OBJECT", "IDLETIME", name});
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await redis.Send(ask));
  IdleTimes times{.now = ServerSeconds(replies[0]), .seconds = {}};
  Replies notes = replies[1].elements;
  notes.resize(1 + names.size());
  const std::vector<std::string_view> span = Split(notes[0].text, ' ');
  const int64_t from = ToNumber(span.front()).value_or(0) - kSlack;
  const int64_t until = ToNumber(span.back()).value_or(0) + kSlack;
  for (size_t i = 0; i < names.size(); ++i) {
    std::optional<int64_t>& idle = times.seconds.emplace_back();
    if (replies[2 + i].IsNil()) continue;
    int64_t used = times.now - replies[2 + i].integer;
    if (used >= from && used <= until) used = ToNumber(notes[1 + i].text).value_or(used);
    idle = times.now - used;
  }
  co_return times;
}

Task<Status> IdleNotes::Add(const std::vector<std::string>& names) {
  if (names.empty()) co_return OkStatus();
  CO_ASSIGN_OR_RETURN(const IdleTimes times, co_await ReadIdleTimes(redis_, keys_, names));
  if (!began_) began_ = times.now;
  Commands notes;
  for (size_t i = 0; i < names.size(); ++i) {
    // A map that comes up again has been read by now.
    if (const std::optional<int64_t> idle = times.seconds[i])
      notes.Add({"HSETNX", draft_, names[i], std::to_string(times.now - *idle)});
  }
  notes.Add({"EXPIRE", draft_, "86400"});
  (co_await redis_.Send(notes)).IgnoreError();
  co_return OkStatus();
}

Task<Status> IdleNotes::Finish() {
  Commands replace{"UNLINK", keys_.IdleNotes()};
  if (began_) {
    const std::vector<std::string> none;
    CO_ASSIGN_OR_RETURN(const IdleTimes times, co_await ReadIdleTimes(redis_, keys_, none));
    replace.Add({"HSET", draft_, kSpan, fmt::format("{} {}", *began_, times.now)});
    replace.Add({"RENAME", draft_, keys_.IdleNotes()});
    replace.Add({"PERSIST", keys_.IdleNotes()});
  }
  (co_await redis_.Send(replace)).IgnoreError();
  co_return OkStatus();
}

}  // namespace cellsync

#include <fmt/format.h>

#include <algorithm>

#include "daemon/checking/checkup.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// HRANDFIELD and ZRANGE BYSCORE came with 6.2.
Status CheckVersion(const Follower& follower, const std::string& version) {
  const auto parts = Split(version, '.');
  const std::pair found(ToNumber(parts[0]).value_or(0),
                        ToNumber(parts.size() > 1 ? parts[1] : "").value_or(0));
  return found >= std::pair<int64_t, int64_t>(6, 2)
             ? OkStatus()
             : Unsafe("{} is version {}; upgrade it to 6.2 or later", follower.Name(), version);
}

// Redis tests the ACL, and whether it is full, as it queues a command. None of these runs.
Task<Status> CheckPermissions(Checkup& checkup, Follower& follower) {
  const Config& config = checkup.context.config;
  const OwnKeys own(config.wanted.prefix());
  const std::string key = own.Position();
  Commands trial{"WATCH", key};
  trial.Add({"UNWATCH"});
  trial.Add({"MULTI"});
  for (const char* name : {"DEL", "GET", "HGETALL", "HLEN", "MGET", "SCARD", "SRANDMEMBER",
                           "HRANDFIELD", "TYPE", "UNLINK"})
    trial.Add({name, key});
  for (const char* name : {"HDEL", "HGET", "HMGET", "HSCAN", "INCRBY", "MSET", "SADD", "SET",
                           "SISMEMBER", "SREM", "SSCAN", "ZREM", "ZSCAN", "ZSCORE"})
    trial.Add({name, key, "0"});
  for (const char* name :
       {"HINCRBY", "HSET", "ZADD", "ZRANGE", "ZRANGEBYSCORE", "ZREMRANGEBYSCORE"})
    trial.Add({name, key, "0", "0"});
  trial.Add({"ZRANGESTORE", key, key, "0", "0"});
  trial.Add({"ZUNIONSTORE", key, "1", key});
  trial.Add({"SMOVE", key, key, "0"});
  trial.Add({"SCAN", "0"});
  trial.Add({"DBSIZE"});
  if (!config.evict_after.empty()) {
    for (const char* name : {"EXISTS", "SPOP", "TOUCH"}) trial.Add({name, key});
    trial.Add({"EXPIRE", key, "0"});
    trial.Add({"OBJECT", "IDLETIME", key});
  }
  if (follower.Server() == config.topology.common) trial.Add({"PUBLISH", own.Outcome("id"), "0"});
  for (const schema::Table& table : config.wanted.tables())
    trial.Add({"DEL", fmt::format("{}{}::keys", config.wanted.prefix(), table.name())});
  trial.Add({"DISCARD"});
  // If MULTI itself were refused, the rest would run.
  Commands begin{"MULTI"};
  begin.Add({"DISCARD"});
  auto replies = co_await follower.Reader().Send(begin);
  if (replies.ok()) replies = co_await follower.Reader().Continue(trial);
  if (replies.ok()) co_return OkStatus();
  co_return Unsafe("{}; give it memory, or its user the ACL of docs/security.md",
                   Message(replies.status()));
}

void CheckMemory(Checkup& checkup, const Follower& follower, const std::string& info,
                 bool is_loaded) {
  if (checkup.bytes_needed.empty()) return;
  const auto field = [&](std::string_view name) {
    return ToNumber<double>(InfoField(info, name)).value_or(0);
  };
  const double rows = checkup.bytes_needed[follower.Server()];
  const double needed =
      is_loaded ? std::max(rows, field("used_memory")) : rows + field("used_memory");
  const double limit = field("maxmemory") > 0 ? field("maxmemory") : field("total_system_memory");
  const std::string text =
      fmt::format("Redis ({}) needs about {} for its rows; it uses {} of {}",
                  checkup.context.config.topology.RolesOf(follower.Server()), ByteSize(rows),
                  ByteSize(field("used_memory")), ByteSize(limit));
  const std::string mend = "; raise maxmemory, or add a cell";
  if (limit > 0 && needed > limit) return checkup.Fail("memory", AnswerIsNo("{}{}", text, mend));
  if (limit > 0 && needed > 0.75 * limit) return checkup.Warn("memory", text + mend);
  checkup.Pass("memory", text);
}

}  // namespace

Task<Status> CheckRedis(Checkup& checkup, Follower& follower) {
  // Connecting tests the role and the eviction policy.
  CO_ASSIGN_OR_RETURN(const Standing standing, co_await follower.Look());
  const Commands ask{"INFO"};
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await follower.Reader().Send(ask));
  const std::string& info = replies[0].text;
  const std::string version = InfoField(info, "redis_version");
  CO_RETURN_IF_ERROR(CheckVersion(follower, version));
  const Status permitted = co_await CheckPermissions(checkup, follower);
  checkup.Judge(
      "Redis", permitted,
      fmt::format("{}: version {}, noeviction, every command allowed", follower.Name(), version));
  if (checkup.installation && !standing.ready)
    checkup.Warn("Redis",
                 follower.Name() + " is not ready; an active daemon or `cellsync replay` loads it");
  CheckMemory(checkup, follower, info, standing.ready);
  co_return OkStatus();
}

}  // namespace cellsync

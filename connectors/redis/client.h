#pragma once

#include <memory>
#include <string>

#include "connectors/loop/scope.h"
#include "connectors/redis/link.h"
#include "connectors/redis/redis.h"
#include "core/resp/address.h"

namespace cellsync {

// It must outlive its scope's tasks.
class RedisClient final : public Redis {
 public:
  // `name` is for messages.
  RedisClient(Loop& loop, Scope& scope, RedisAddress address, TlsFiles tls_files, std::string name);

  Task<StatusOr<Replies>> Send(const Commands& commands) override;
  Task<StatusOr<Replies>> Continue(const Commands& commands) override;
  const std::string& Name() const { return name_; }
  // Connects anew, for a caller that subscribes. The link closes at a failover.
  Task<StatusOr<std::shared_ptr<Link>>> TakeLink();
  std::string Identity() const override { return identity_; }

 private:
  Task<Status> Connect();
  Task<StatusOr<std::shared_ptr<Link>>> Open(const RedisAddress& server, absl::Duration timeout);
  Task<StatusOr<RedisAddress>> AskSentinels();
  Task<Status> FollowFailovers();
  void CloseLinks();

  Loop& loop_;
  Scope& scope_;
  const RedisAddress address_;
  const TlsFiles tls_files_;
  const std::string name_;
  TlsContext tls_;
  std::shared_ptr<Link> link_;
  std::vector<std::weak_ptr<Link>> opened_;
  std::string master_;
  std::string identity_;
  bool connecting_ = false;
  Signal connected_;
  std::shared_ptr<void> on_end_;
};

}  // namespace cellsync

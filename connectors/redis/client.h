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
  // What its keys and channels start with in a Cluster. Send and Continue see to that.
  const std::string& Tag() const { return address_.tag; }
  std::string Identity() const override { return identity_; }

 private:
  Task<Status> Connect();
  Task<StatusOr<std::shared_ptr<Link>>> Open(const RedisAddress& server, absl::Duration timeout);
  bool IsInCluster() const { return !address_.seeds.empty(); }
  Task<StatusOr<Replies>> SendAsGiven(const Commands& commands);
  Task<StatusOr<RedisAddress>> FindMaster();
  Task<StatusOr<RedisAddress>> AskSentinels();
  Task<StatusOr<RedisAddress>> AskCluster();
  // The node that `node` takes for the master of the role's slot.
  Task<StatusOr<RedisAddress>> AskNode(const RedisAddress& node);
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
  std::vector<RedisAddress> nodes_;  // The one that answered last comes first.
  bool follows_failovers_ = false;
  bool connecting_ = false;
  Signal connected_;
  std::shared_ptr<void> on_end_;
};

}  // namespace cellsync

// The pipeline's one seam to the outside: the real servers, or the simulator's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/config.h"
#include "connectors/kafka/kafka.h"
#include "connectors/postgres/database.h"
#include "connectors/redis/redis.h"
#include "daemon/stores/metrics.h"

namespace cellsync {

class Connectors : public Pinned {
 public:
  virtual std::unique_ptr<Redis> NewRedis(Scope& scope, const Config& config, size_t server) = 0;
  virtual StatusOr<std::unique_ptr<Database>> NewDatabase(Scope& scope) = 0;
  virtual StatusOr<std::unique_ptr<Cluster>> NewCluster(Scope& scope) = 0;
  virtual StatusOr<std::unique_ptr<Producer>> NewJournalProducer(Scope& scope) = 0;
  virtual StatusOr<std::unique_ptr<Consumer>> NewConsumer(std::vector<std::string> topics) = 0;
  virtual StatusOr<std::unique_ptr<Membership>> JoinGroup() = 0;
  virtual std::string DaemonName() const = 0;

  Metrics metrics;
};

}  // namespace cellsync

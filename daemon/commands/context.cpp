#include "daemon/commands/context.h"

namespace cellsync {

StatusOr<Stores*> Context::OpenStores() {
  if (!stores_) {
    ASSIGN_OR_RETURN(stores_, Stores::Open(connectors, scope, config));
  }
  return stores_.get();
}

StatusOr<PostgresDatabase*> Context::Postgres() {
  if (!postgres_) {
    ASSIGN_OR_RETURN(postgres_, connectors.NewPostgres(scope));
  }
  return postgres_.get();
}

StatusOr<KafkaAdmin*> Context::Kafka() {
  if (!kafka_) {
    ASSIGN_OR_RETURN(kafka_, connectors.NewAdmin(scope));
  }
  return kafka_.get();
}

Followers& Context::RedisServers() {
  if (followers_.empty()) followers_ = NewFollowers(connectors, scope, config);
  return followers_;
}

}  // namespace cellsync

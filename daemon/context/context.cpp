#include "daemon/context/context.h"

#include <algorithm>

#include "connectors/postgres/blockers.h"
#include "connectors/postgres/own_tables.h"
#include "core/model/build.h"
#include "core/model/following.h"
#include "daemon/terminal/output.h"

namespace cellsync {

StatusOr<Stores*> Context::OpenStores() {
  if (!stores_) {
    ASSIGN_OR_RETURN(stores_, Stores::Open(connectors, scope, config));
    if (!connectors.database_patience) scope.Spawn(WarnOfBlocks());
  }
  return stores_.get();
}

StatusOr<PostgresDatabase*> Context::Postgres() {
  if (!postgres_) {
    ASSIGN_OR_RETURN(postgres_, connectors.NewPostgres(scope, connectors.database_patience));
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

Task<StatusOr<Model>> Context::ModelInCatalog() {
  CO_ASSIGN_OR_RETURN(PostgresDatabase* const postgres, Postgres());
  CO_ASSIGN_OR_RETURN(const std::optional<Stored> stored, co_await WithSql(&FindStored));
  const bool is_stored = stored && !stored->schema.tables().empty();
  const schema::Schema wanted =
      is_stored ? WantedAsStored(stored->schema, config.wanted) : config.wanted;
  auto describing =
      is_stored ? DescribeAsStored(*postgres, stored->schema, wanted) : postgres->Describe(wanted);
  CO_ASSIGN_OR_RETURN(const schema::Schema schema, co_await describing);
  co_return BuildModel(schema);
}

Task<StatusOr<Value>> Context::FindBlock() {
  if (!onlooker_) {
    CO_ASSIGN_OR_RETURN(onlooker_, connectors.NewPostgres(scope, kPatience));
  }
  Task<StatusOr<Value>> asking = onlooker_->Run<StatusOr<Value>>(DescribeBlock);
  auto block = co_await asking;
  co_return block;
}

Task<Status> Context::WarnOfBlocks() {
  for (;;) {
    CO_RETURN_IF_ERROR(co_await scope.Sleep(kPatience));
    const auto block = co_await FindBlock();
    if (block.ok() && *block) WarnRarely(**block);
  }
}

Status NeedYes(bool yes, std::string_view loss) {
  return yes ? OkStatus() : Invalid("{}; add --yes to do so", loss);
}

Status NoneParked(int64_t parked) {
  return parked == 0
             ? OkStatus()
             : AnswerIsNo(
                   "{} parked, since PostgreSQL refused the write; see `cellsync parked list`",
                   Counted(parked, "row"));
}

Status Gravest(const std::vector<Status>& problems) {
  if (problems.empty()) return OkStatus();
  return std::ranges::min(problems, {}, [](const Status& problem) {
    return std::pair(!IsInvalid(problem), IsAnswerNo(problem));
  });
}

}  // namespace cellsync

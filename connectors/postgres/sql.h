// Blocking SQL for worker threads, and the connection that runs it off the loop.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "connectors/loop/loop.h"
#include "connectors/loop/scope.h"
#include "connectors/postgres/session.h"
#include "core/sql/expression.h"

namespace cellsync {

struct PostgresSettings {
  ConnectionInfo connection;
  std::string own_schema;
};

// PostgreSQL would not take the data, and would say the same again.
inline bool IsRefusal(const Status& status) { return absl::IsOutOfRange(status); }

class Sql {
 public:
  using Parameters = std::vector<std::string>;

  explicit Sql(PostgresSettings settings) : settings_(std::move(settings)) {}

  // Errors are Unavailable if they may pass, Unsafe if they concern the schema or a privilege, and
  // otherwise refusals.
  StatusOr<SqlResult> Execute(const std::string& sql, const Parameters& parameters = {});
  StatusOr<std::vector<Row>> Rows(const std::string& sql, const Parameters& parameters = {});
  // The first column of the first row; NULL if there is no row.
  StatusOr<Value> One(const std::string& sql, const Parameters& parameters = {});
  Status Do(const std::string& sql, const Parameters& parameters = {}) {
    return Execute(sql, parameters).status();
  }

  // One of cellsync's own tables or functions, qualified.
  std::string Own(std::string_view name) const;
  const std::string& OwnSchema() const { return settings_.own_schema; }
  std::string Name() const { return "PostgreSQL at " + settings_.connection.name; }
  bool TimedOutOnLock() const { return last_state_ == "55P03"; }

 private:
  friend class PostgresConnection;
  Status Connect();

  const PostgresSettings settings_;
  Session session_;
  std::string last_state_;
};

int64_t IntegerOf(const Value& value);

class PostgresConnection : public Pinned {
 public:
  PostgresConnection(Loop& loop, Scope& scope, PostgresSettings settings)
      : loop_(loop),
        scope_(scope),
        sql_(std::move(settings)),
        on_end_(scope.OnEnd([this] { sql_.session_.Interrupt(); })) {}

  // Runs `work` on a worker, one call at a time. T is Status or a StatusOr. After an error the
  // connection is dropped, and its transaction with it.
  template <typename T>
  Task<T> Run(std::function<T(Sql&)> work) {
    while (busy_) CO_RETURN_IF_ERROR(co_await scope_.Wait(free_));
    CO_RETURN_IF_ERROR(scope_.Alive());
    busy_ = true;
    std::function<T()> job = [this, &work]() -> T {
      RETURN_IF_ERROR(Prepare());
      T outcome = work(sql_);
      if (!outcome.ok()) sql_.session_.Disconnect();
      return outcome;
    };
    T result = co_await loop_.Offload(std::move(job));
    busy_ = false;
    free_.Notify();
    CO_RETURN_IF_ERROR(scope_.Alive());
    co_return result;
  }

  // From now on a lost connection stays lost: later calls belong to its transaction.
  void NeverReconnect() { reconnects_ = false; }

 private:
  Status Prepare();

  Loop& loop_;
  Scope& scope_;
  Sql sql_;
  bool busy_ = false;
  bool reconnects_ = true;
  Signal free_;
  std::shared_ptr<void> on_end_;
};

}  // namespace cellsync

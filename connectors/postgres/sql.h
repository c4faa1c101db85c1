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
  // For whoever has to answer in any case: how long to wait for a lock. A call that takes several
  // times that long fails too.
  std::optional<absl::Duration> patience{};
};

// Every statement runs in a transaction that makes cellsync's settings for itself alone. So the
// role's and the database's settings change no result, and none is left on a pooler's connection.
class Sql {
 public:
  using Parameters = std::vector<std::string>;

  explicit Sql(PostgresSettings settings) : settings_(std::move(settings)) {}

  enum class Isolation : uint8_t { kReadCommitted, kSnapshot };

  // A statement outside these is a transaction of its own.
  // `tables` are locked against TRUNCATE and rewrites first, which no snapshot is proof against.
  // `settings` are statements that share the round trip.
  Status Begin(Isolation isolation = Isolation::kReadCommitted,
               const std::vector<std::string>& tables = {}, std::string_view settings = "");
  Status Commit() { return End("COMMIT"); }
  Status RollBack() { return End("ROLLBACK"); }
  // The next transaction gets a new session, and so the settings that one has now.
  void Disconnect();

  // Errors are Unavailable if they may pass, Unsafe if they concern the schema or a privilege, and
  // otherwise refusals.
  StatusOr<SqlResult> Execute(const std::string& sql, const Parameters& parameters = {});
  StatusOr<std::vector<Row>> Rows(const std::string& sql, const Parameters& parameters = {});
  // The first column of the first row; NULL if there is no row.
  StatusOr<Value> One(const std::string& sql, const Parameters& parameters = {});
  Status Do(const std::string& sql, const Parameters& parameters = {}) {
    return Execute(sql, parameters).status();
  }

  // Outside a transaction, in one round trip. For a query that none of the settings matter to.
  StatusOr<std::vector<Row>> Glance(const std::string& query);
  // Inside a transaction, which can do nothing else until NextRows has given none. It gives a few
  // megabytes at a time, however the rows' sizes vary.
  Status Stream(const std::string& query);
  StatusOr<std::vector<Row>> NextRows();

  // One of cellsync's own tables or functions, qualified.
  std::string Own(std::string_view name) const;
  const std::string& OwnSchema() const { return settings_.own_schema; }
  std::string Name() const { return "PostgreSQL at " + settings_.connection.name; }
  // Of the last statement.
  struct Failure {
    std::string state{};
    std::string message{};
    bool has_context = false;  // It came from a trigger, or from something else that a row set off.
  };
  const Failure& LastFailure() const { return failure_; }
  bool TimedOutOnLock() const { return failure_.state == "55P03"; }

 private:
  friend class PostgresConnection;
  Status Connect();
  StatusOr<SqlResult> ExecuteOnLiveConnection(const std::string& sql);
  Status End(const std::string& how);
  StatusOr<SqlResult> Judge(SqlResult result);

  const PostgresSettings settings_;
  Session session_;
  bool in_transaction_ = false;
  bool reconnects_ = true;
  Failure failure_;
};

int64_t IntegerOf(const Value& value);

// A query for the first rows of `from`, which may have a WHERE: `most_rows` of them, or fewer once
// the `bytes` of those before add up to a few megabytes.
struct Page {
  std::string_view columns;
  std::string from;
  std::string_view order;
  std::string_view bytes;
  size_t most_rows = 0;

  std::string Query() const;
};

class PostgresConnection : public Pinned {
 public:
  PostgresConnection(Loop& loop, Scope& scope, PostgresSettings settings)
      : loop_(loop),
        scope_(scope),
        is_impatient_(settings.patience.has_value()),
        sql_(std::move(settings)),
        on_end_(scope.OnEnd([this] { sql_.session_.Interrupt(); })) {}

  // Runs `work` on a worker, one call at a time. T is Status or a StatusOr. After an error the
  // connection is dropped, and its transaction with it.
  template <typename T>
  Task<T> Run(std::function<T(Sql&)> work) {
    const uint64_t outages = outages_;
    while (busy_) CO_RETURN_IF_ERROR(co_await scope_.Wait(free_));
    // Those who have to answer in any case must not each wait out a silent server in turn.
    if (is_impatient_ && outages_ > outages) co_return last_outage_;
    CO_RETURN_IF_ERROR(scope_.Alive());
    busy_ = true;
    std::function<T()> job = [this, &work]() -> T {
      T outcome = work(sql_);
      if (!outcome.ok()) sql_.Disconnect();
      return outcome;
    };
    const Timer deadline = StartDeadline();
    T result = co_await loop_.Offload(std::move(job));
    NoteEnd(StatusOf(result));
    CO_RETURN_IF_ERROR(scope_.Alive());
    co_return result;
  }

  // From now on a lost connection stays lost: later calls belong to its transaction.
  void NeverReconnect() { sql_.reconnects_ = false; }

 private:
  Timer StartDeadline();
  void NoteEnd(const Status& status) {
    if (absl::IsUnavailable(status)) {
      ++outages_;
      last_outage_ = status;
    }
    busy_ = false;
    free_.Notify();
  }

  Loop& loop_;
  Scope& scope_;
  const bool is_impatient_;
  uint64_t outages_ = 0;
  Status last_outage_;
  Sql sql_;
  bool busy_ = false;
  Signal free_;
  std::shared_ptr<void> on_end_;
};

}  // namespace cellsync

// Runs users' functions against the planner's facts.
#pragma once

#include "core/plan/defaults.h"
#include "core/plan/transaction.h"
#include "core/routines/random_stream.h"
#include "core/routines/routine.h"

namespace cellsync::routine {

// What all the calls of one event share.
struct Workbench {
  const Model& model;
  Facts& facts;
  Ledger& ledger;
  Circumstances& circumstances;
  Defaults& defaults;
  Transaction& transaction;
  uint64_t misses_before;
  size_t work_before;
  RandomStream random;
  // Why the error that is on its way up ends the event. Unset: PostgreSQL has to say.
  Fault fault{};

  // After a miss it runs on only to find the reads that come next.
  bool IsGuessing() const { return facts.Misses() > misses_before; }
  Status Fail(Fault cause);
  // Fails once the event has had its share of the loop's time.
  Status Spend(size_t work);
};

// `json` becomes the result, as to_jsonb gives it.
Fault RunCall(Workbench& bench, const Routine& routine, const Op& call, std::string& json);

// The row key that these values give, if they can be one.
std::optional<std::string> KeyFor(const TableAccess& access, const Row& values);

// One run of one routine. Its work is in three files: steps, queries and writes.
class Frame : public Surroundings {
 public:
  using Arguments = absl::InlinedVector<std::optional<Value>, 6>;  // Unset: the default.

  // Both are null for the routine that an event calls.
  Frame(Workbench& bench, const Routine& routine, const Frame* caller, const CallSite* site);
  ~Frame() override;
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  StatusOr<Rows> Run(Arguments arguments);
  StatusOr<Value> EvaluateOutside(const Expression& node) override;

 private:
  // How a step ends.
  enum class Flow : uint8_t { kOn, kJumps, kReturns };
  // Called with a row in the slots. False: no more are wanted.
  using Visit = absl::FunctionRef<StatusOr<bool>()>;

  StatusOr<Value> Evaluate(const Expression& expression) {
    return expression.Evaluate(slots_, &bench_.circumstances);
  }
  StatusOr<Row> EvaluateAll(const std::vector<Expression>& expressions);
  StatusOr<bool> Holds(const Expression& condition);
  StatusOr<bool> AllHold(const std::vector<Expression>& conditions);
  StatusOr<Rows> Call(const CallSite& site);

  // frame_steps.cpp
  StatusOr<Flow> RunSteps(const std::vector<Step>& steps);
  StatusOr<Flow> RunStep(const Step& step);
  StatusOr<Flow> Do(const Step& step, const LeaveToPostgres& action);
  StatusOr<Flow> Do(const Step& step, const Assign& assign);
  StatusOr<Flow> Do(const Step& step, const If& branch);
  StatusOr<Flow> Do(const Step& step, const Block& block);
  StatusOr<Flow> Do(const Step& step, const Loop& loop);
  StatusOr<Flow> Do(const Step& step, const CountedLoop& loop);
  StatusOr<Flow> Do(const Step& step, const RowLoop& loop);
  StatusOr<Flow> Do(const Step& step, const Jump& jump);
  StatusOr<Flow> Do(const Step& step, const RunSql& sql);
  StatusOr<Flow> Do(const Step& step, const Raise& raise);
  StatusOr<Flow> Do(const Step& step, const Return& result);
  // Runs the loop's body for as long as `next` says so.
  StatusOr<Flow> Repeat(const Step& loop, Visit next);
  Status Store(const Targets& targets, Row row);
  Status AddResult(Row row);
  StatusOr<std::string> TextOf(const Expression& expression);
  void SetFound(bool found) { slots_[routine_.FoundSlot()] = found ? "true" : "false"; }

  // frame_queries.cpp
  StatusOr<Rows> Select(const Query& query, size_t most = SIZE_MAX);
  Status ForEachMatch(const Query& query, Visit visit);
  Status ForEachGroup(const Query& query, Visit visit);
  StatusOr<bool> Join(const Query& query, size_t next, Visit visit);
  StatusOr<bool> ForEachRow(const Source& source, Visit visit);
  StatusOr<Rows> RowsOf(const Source& source);
  StatusOr<std::vector<PackedRow>> Find(const TableAccess& access);
  Status FindBy(const TableAccess& access, const Row& values, std::vector<PackedRow>& rows);
  Status Load(const Table& table, size_t first_slot, RowView row);
  StatusOr<Row> Keyed(const std::vector<Expression>& values, const std::vector<SortKey>& order);
  StatusOr<size_t> CountOf(const std::optional<Expression>& count, size_t otherwise);

  // frame_writes.cpp
  struct Written {
    size_t count = 0;
    Rows returned{};
  };
  StatusOr<Written> Execute(const Statement& statement, size_t most);
  Status Apply(const Write& write, const Insert& insert, Written& written);
  Status Apply(const Write& write, const Alteration& alteration, Written& written);
  Status InsertRow(const Write& write, const Insert& insert, const Columns& given, Row values,
                   std::set<std::string>& keys, Written& written);
  StatusOr<PackedRow> ConflictingRow(const Table& table, const Conflict& conflict,
                                     const PackedRow& row);
  StatusOr<PackedRow> Updated(const Table& table, const Assignments& assignments,
                              const PackedRow& before);
  Status NoteWritten(const Write& write, const PackedRow& row, Written& written);
  Status Change(const Table& table, const Assignments* assignments, PackedRow before,
                PackedRow after);

  Workbench& bench_;
  const Routine& routine_;
  Surroundings* const outer_;
  const int depth_;
  const Reach passed_on_;  // The most that a volatile routine below this may do.
  const Reach reach_;
  Row slots_;
  Rows results_;
  size_t result_bytes_ = 0;
  Jump jump_;
  PackedRow target_;  // The row of an UPDATE or a DELETE that is in the slots.
};

}  // namespace cellsync::routine

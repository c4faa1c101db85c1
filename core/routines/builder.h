// What the parts of the compiler share while they work on one routine.
#pragma once

#include "core/routines/names.h"
#include "core/sql/compile.h"

namespace cellsync::routine {

class Builder {
 public:
  Builder(Linker& its_linker, const Linker::Pending& pending);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // An expression that reads a new slot. Text has the database's collation, unless one is given.
  Expression NewSlot(const Type& type, std::optional<Collation> collation = std::nullopt);
  // New slots, one after the other, for each of the table's columns.
  Fields SlotsFor(const Table& table);
  // The same for a copy of these.
  Fields SlotsLike(const Fields& fields);
  size_t NextSlot() const { return routine.is_read.size(); }
  // For an expression that was not made by Compile.
  void MarkRead(const Expression& expression);

  StatusOr<Expression> Compile(const SqlNode& node);
  StatusOr<Expression> Condition(const SqlNode& node);
  StatusOr<Type> TypeNamed(const std::string& sql);
  // Nullopt if the name is not that of a user's function.
  StatusOr<std::optional<CallSite>> CompileCall(const PgQuery__FuncCall& call);
  // Nullopt unless it is a user's function that returns one row. The first field makes the call, so
  // they must be evaluated in their order.
  StatusOr<std::optional<Fields>> CompileCallForRow(const PgQuery__FuncCall& call);
  size_t AddOutside(Outside outside);

  // Everything that a step evaluates itself is compiled between these two.
  void BeginStep();
  Step EndStep(int line, StatusOr<Action> action);
  // The step has rows of its own, and its calls can have no more than this.
  void LimitReach(Reach reach);

  Linker& linker;
  Routine& routine;
  const schema::Function& source;
  const Session session;
  Names names;
  // The query that an aggregate would belong to, with its first slot. Null where none is allowed.
  Query* aggregating = nullptr;
  size_t first_aggregated_slot = 0;

 private:
  using Special = StatusOr<std::optional<Expression>>;

  Special CompileSpecial(const SqlNode& node);
  Special Function(const PgQuery__FuncCall& call);
  Special WholeRowTest(const PgQuery__NullTest& test);
  Special WholeRowJson(const SqlNode& argument);
  Special FieldOfValue(const PgQuery__AIndirection& node);
  StatusOr<Expression> CallOf(CallSite site);
  Expression ResultOf(CallSite site, const Type& type);
  StatusOr<Expression> SubqueryOf(const PgQuery__SubLink& link);
  StatusOr<Expression> Column(const Name& name);

  Vocabulary words_;
  size_t first_outside_of_step_ = 0;
  Reach reach_of_step_ = Reach::kWrites;
};

std::optional<Name> ColumnNameOf(const SqlNode& node);

}  // namespace cellsync::routine

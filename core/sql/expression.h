// The SQL expressions that cellsync can evaluate, in CHECKs, defaults, indexes, queries and users'
// functions.
#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/base/errors.h"
#include "core/values/operators.h"
#include "core/values/row.h"

namespace re2 {
class RE2;
}

namespace cellsync {

struct Expression;
struct Function;

// Evaluates the nodes that only a running function can: subqueries, calls and random().
class Surroundings {
 public:
  virtual ~Surroundings() = default;
  virtual StatusOr<Value> EvaluateOutside(const Expression& node) = 0;
};

// What expressions take from outside.
struct Circumstances {
  SessionRules session{};
  absl::Time now{};
  std::function<uint64_t()> random{};  // It must be unpredictable: defaults make tokens of it.
  // The defaults that have been worked out for this `now`.
  std::map<const Expression*, Value> settled{};
  Surroundings* surroundings = nullptr;
  // A measure of the time that evaluating has taken, in simple nodes.
  mutable size_t work = 0;
};

struct Collation {
  bool byte_order = false;
  CaseRules case_rules = CaseRules::kUnknown;

  bool operator==(const Collation&) const = default;
};

struct Expression {
  enum class Op : uint8_t {
    kConstant,
    kColumn,
    kNow,
    kOutside,  // `column` says which, to the Surroundings. Its operands name all that it reads.
    kRandomUuid,
    kAnd,
    kOr,
    kCoalesce,
    kCase,  // Conditions and results in turn, then the ELSE.
    kArray,
    kIsNull,
    kCountNulls,
    kExtreme,  // GREATEST or LEAST, by `comparison`.
    kDistinct,
    kAny,  // `comparison` between a value and the elements of an array.
    kAll,
    // The rest are NULL when an operand is.
    kNot,
    kCast,
    kCastInUtc,
    kCompare,
    kArithmetic,
    kLike,
    kRegex,
    kCall,
  };

  Op op = Op::kConstant;
  Type type{};
  std::vector<Expression> operands{};
  Value constant{};  // Also a pattern.
  // A quoted literal or NULL takes its type from what it meets.
  bool untyped = false;
  bool is_volatile = false;  // For kOutside.
  bool is_collated = false;  // Text that has `collation`, though it is no column.
  size_t column = 0;
  Collation collation{};
  Comparison comparison = Comparison::kEq;
  Arithmetic arithmetic = Arithmetic::kAdd;
  const Function* function = nullptr;
  std::shared_ptr<const re2::RE2> pattern{};

  // The elements of a constant array that kAny or kAll looks a value up in: NULL first, then
  // sorted.
  std::shared_ptr<const std::vector<Value>> sorted{};

  // Fails where PostgreSQL raises an error, such as an overflow. Without circumstances it is in
  // UTC.
  StatusOr<Value> Evaluate(RowView row, const Circumstances* circumstances = nullptr) const;
  // As in WHERE: NULL is not true.
  StatusOr<bool> IsTrueOf(RowView row) const;

  // Whether evaluating it twice can differ from doing so once.
  bool IsRandom() const;
  // Whether evaluating it can end in Unsure.
  bool CanDoubt() const;
  bool DependsOnZone() const;
  void CollectColumns(std::vector<size_t>& columns) const;
};

// Whether the two do the same with their operands. Columns are left to the caller.
bool IsSameNode(const Expression& left, const Expression& right);
// Adds what `condition` joins with AND.
void AddConjuncts(Expression condition, std::vector<Expression>& conjuncts);

}  // namespace cellsync

// The constants that a column is compared with cut its values into pieces, in each of which every
// comparison is settled. A piece of one value that leaves the conditions open is cut again by the
// next column.
#include "core/query/rank_ranges.h"

#include <algorithm>
#include <set>

#include "core/keyspace/ranking.h"
#include "core/values/array.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Op = Expression::Op;

// Past this many steps, the rest of the pieces are read and filtered.
constexpr size_t kMostSteps = 1'000'000;

struct Test {
  enum class Is : uint8_t { kUnknown, kAnd, kOr, kNot, kCompare, kAmong, kNull };

  Is is = Is::kUnknown;
  std::vector<Test> parts{};
  size_t level = 0;  // Which of the index's columns.
  Comparison comparison = Comparison::kEq;
  std::vector<std::string> fields{};  // Sorted.
};

// The value with this field, or else all between it and the next.
struct Piece {
  std::string_view field;
  bool is_gap = false;
  bool is_null = false;
};

enum class Verdict : uint8_t { kNever, kMaybe, kAlways };

Verdict AlwaysIf(bool holds) { return holds ? Verdict::kAlways : Verdict::kNever; }

class TestReader {
 public:
  TestReader(const Select::From& from, const Grouping& index) : from_(from), index_(index) {}

  Test Read(const Expression& condition) const {
    const std::vector<Expression>& operands = condition.operands;
    switch (condition.op) {
      case Op::kAnd: return Joined(Test::Is::kAnd, operands);
      case Op::kOr: return Joined(Test::Is::kOr, operands);
      case Op::kNot: return Joined(Test::Is::kNot, operands);
      case Op::kColumn: return OfValues(Test::Is::kAmong, condition, condition.type, {"true"});
      case Op::kIsNull: return OfValues(Test::Is::kNull, operands[0], {}, {});
      case Op::kLike: return OfPrefix(operands[0], condition.constant.value_or(""));
      case Op::kCompare:
        return operands[0].op == Op::kConstant
                   ? OfComparison(operands[1], Mirrored(condition.comparison), operands[0])
                   : OfComparison(operands[0], condition.comparison, operands[1]);
      case Op::kAny: return condition.comparison == Comparison::kEq ? OfList(operands) : Test();
      default: return {};
    }
  }

 private:
  Test Joined(Test::Is is, const std::vector<Expression>& operands) const {
    Test test{.is = is};
    for (const Expression& operand : operands) test.parts.push_back(Read(operand));
    return test;
  }

  std::optional<size_t> LevelOf(const Expression& subject) const {
    const Expression* column = UnderlyingColumn(subject);
    for (size_t level = 0; column != nullptr && level < index_.ranking.size(); ++level) {
      const bool is_it = from_.first_column + index_.ranking[level].column == column->column;
      if (is_it && CanOrderIndex(TypeAt(level))) return level;
    }
    return std::nullopt;
  }

  const Type& TypeAt(size_t level) const {
    return from_.table->columns[index_.ranking[level].column].type;
  }

  std::string FieldAt(size_t level, const std::string& value) const {
    return RankField(TypeAt(level), index_.ranking[level], value);
  }

  Test OfValues(Test::Is is, const Expression& subject, const Type& type,
                const std::vector<Value>& values) const {
    const auto level = LevelOf(subject);
    if (!level) return {};
    Test test{.is = is, .level = *level};
    for (const Value& value : values) {
      const Value exact = value ? Exactly(TypeAt(*level).Unlimited(), type, *value) : std::nullopt;
      if (!exact) return {};
      test.fields.push_back(FieldAt(*level, *exact));
    }
    std::ranges::sort(test.fields);
    return test;
  }

  Test OfComparison(const Expression& subject, Comparison comparison,
                    const Expression& other) const {
    if (other.op != Op::kConstant) return {};
    Test test = OfValues(Test::Is::kCompare, subject, other.type, {other.constant});
    test.comparison = comparison;
    return test;
  }

  Test OfList(const std::vector<Expression>& operands) const {
    const Expression& list = operands[1];
    if (list.op != Op::kConstant || !list.constant) return {};
    const std::vector<Value> values = Elements(list.type, *list.constant);
    if (values.empty()) return {};
    return OfValues(Test::Is::kAmong, operands[0], list.type.Element(), values);
  }

  Test OfPrefix(const Expression& subject, const std::string& pattern) const {
    const auto level = LevelOf(subject);
    if (!level || !TypeAt(*level).IsText()) return {};
    const std::string start = KeyText(TypeAt(*level).Unlimited(), LikePrefix(pattern));
    const auto bound = [&](Comparison comparison, const std::string& text) {
      return Test{.is = Test::Is::kCompare,
                  .level = *level,
                  .comparison = comparison,
                  .fields = {FieldAt(*level, text)}};
    };
    return {.is = Test::Is::kAnd,
            .parts = {bound(Comparison::kGte, start), bound(Comparison::kLt, start + '\xFF'), {}}};
  }

  const Select::From& from_;
  const Grouping& index_;
};

class Cutter {
 public:
  Cutter(const Table& table, const Grouping& index, Test test)
      : table_(table), index_(index), test_(std::move(test)), cuts_(index.ranking.size()) {
    CollectCuts(test_);
  }

  RankRanges Run() {
    Take("", {kPastMembers});
    const bool is_whole = ranges_.size() == 1 && ranges_[0].low->place.text.empty() &&
                          ranges_[0].high->place.text.size() == 1;
    return {.ranges = is_whole ? std::nullopt : std::optional(ranges_), .is_exact = is_exact_};
  }

 private:
  void CollectCuts(const Test& test) {
    cuts_[test.level].insert(test.fields.begin(), test.fields.end());
    deepest_ = std::max(deepest_, test.level);
    for (const Test& part : test.parts) CollectCuts(part);
  }

  // Whether `test` gives `wanted`, rather than the other answer or NULL.
  Verdict Judge(const Test& test, bool wanted) {
    ++steps_;
    if (test.is == Test::Is::kNot) return Judge(test.parts[0], !wanted);
    if (test.is == Test::Is::kAnd || test.is == Test::Is::kOr) {
      const bool needs_all = (test.is == Test::Is::kAnd) == wanted;
      Verdict verdict = AlwaysIf(needs_all);
      for (const Test& part : test.parts) {
        const Verdict one = Judge(part, wanted);
        verdict = needs_all ? std::min(verdict, one) : std::max(verdict, one);
      }
      return verdict;
    }
    if (test.is == Test::Is::kUnknown || test.level >= pieces_.size()) return Verdict::kMaybe;
    const Piece& piece = pieces_[test.level];
    if (test.is == Test::Is::kNull) return AlwaysIf(piece.is_null == wanted);
    return AlwaysIf(!piece.is_null && IsTrueOf(test, piece) == wanted);
  }

  bool IsTrueOf(const Test& test, const Piece& piece) const {
    if (test.is == Test::Is::kAmong)
      return !piece.is_gap && std::ranges::binary_search(test.fields, std::string(piece.field));
    int order = piece.field.compare(test.fields[0]);
    if (order == 0 && piece.is_gap) order = 1;
    return Holds(test.comparison, index_.ranking[test.level].descending ? -order : order);
  }

  // The members from `low` up to `high` are those of `pieces_`.
  void Take(const std::string& low, const std::string& high) {
    const Verdict verdict = steps_ < kMostSteps ? Judge(test_, true) : Verdict::kMaybe;
    if (verdict == Verdict::kNever) return;
    const bool is_one_value = pieces_.empty() || !pieces_.back().is_gap;
    if (verdict == Verdict::kMaybe && is_one_value && pieces_.size() <= deepest_ &&
        steps_ < kMostSteps)
      return Cut(low);
    is_exact_ = is_exact_ && verdict == Verdict::kAlways;
    Add(low, high);
  }

  void Add(const std::string& low, const std::string& high) {
    if (ranges_.empty() || ranges_.back().high->place.text != low)
      ranges_.push_back({.low = Range::End{.place = {.text = low}}});
    ranges_.back().high = {.place = {.text = high}, .included = false};
  }

  void Cut(const std::string& prefix) {
    const SortKey& key = index_.ranking[pieces_.size()];
    const Column& column = table_.columns[key.column];
    const std::string null = RankField(column.type, key, std::nullopt);
    std::set<std::string> cuts = cuts_[pieces_.size()];
    if (!column.not_null) cuts.insert(null);
    const auto take = [&](Piece piece, const std::string& low, const std::string& high) {
      pieces_.push_back(piece);
      Take(low, high);
      pieces_.pop_back();
    };
    std::string_view last;
    std::string low = prefix;
    for (const std::string& cut : cuts) {
      const std::string start = prefix + cut;
      take({.field = last, .is_gap = true}, low, start);
      low = start + kPastMembers;
      take({.field = cut, .is_null = cut == null}, start, low);
      last = cut;
    }
    take({.field = last, .is_gap = true}, low, prefix + kPastMembers);
  }

  const Table& table_;
  const Grouping& index_;
  const Test test_;
  std::vector<std::set<std::string>> cuts_;  // By level.
  size_t deepest_ = 0;
  std::vector<Piece> pieces_;  // Of the first levels.
  size_t steps_ = 0;
  std::vector<Range> ranges_;
  bool is_exact_ = true;
};

}  // namespace

RankRanges RangesOfRanking(const Select::From& from, const Grouping& index,
                           const std::vector<const Expression*>& conditions) {
  Test all{.is = Test::Is::kAnd};
  for (const Expression* condition : conditions)
    all.parts.push_back(TestReader(from, index).Read(*condition));
  return Cutter(*from.table, index, std::move(all)).Run();
}

}  // namespace cellsync

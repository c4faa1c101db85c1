// What a query's conditions say of one table's columns, in a form that an index can use.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/query/select.h"

namespace cellsync {

// A place in a sorted index.
struct Place {
  double score = 0;
  std::string text{};                              // Where the index is ordered by member.
  auto operator<=>(const Place&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Takes in every row that meets its conditions, and perhaps some more.
struct Range {
  struct End {
    Place place;
    bool included = true;
  };
  std::optional<End> low{};
  std::optional<End> high{};
};

// Whether all values with this score are equal.
bool IsExactScore(const Type& type, double score);

// The value of the column's type that equals `value`, if there is one.
std::optional<std::string> Exactly(const Type& column, const Type& type, const std::string& value);
// What all text that matches a LIKE pattern starts with.
std::string LikePrefix(const std::string& pattern);

// The column under casts that keep values apart and in order. Null if it is anything else.
const Expression* UnderlyingColumn(const Expression& expression);

// Every combination of the values that some columns can have.
class Combinations {
 public:
  using Choices = std::vector<std::pair<size_t, const std::vector<std::string>*>>;

  Combinations(size_t width, Choices choices) : width_(width), choices_(std::move(choices)) {}

  // So many that reading the whole table is the cheaper way.
  bool AreTooMany() const;
  // It stops counting once they are too many.
  size_t Count() const;
  // As a row with only those columns.
  Row At(size_t index) const;

 private:
  size_t width_;
  Choices choices_;
};

class Restrictions {
 public:
  Restrictions(const Select& select, const Select::From& from);

  // For an array with `by_element`, a value is the array of one element that it must hold. Unset if
  // one of the columns is free. The result points into this.
  std::optional<Combinations> Pinned(const Columns& columns, bool by_element) const;
  std::optional<Combinations> Pinned(const Unique& unique) const;
  // Unset if the column is free.
  std::optional<std::vector<Range>> Ranges(size_t column) const;
  // How many conditions its range stands for exactly.
  size_t SharpBounds(size_t column) const;
  bool IsFixed(size_t column) const;
  bool Requires(const Expression& predicate) const;
  // The conditions that a row could still fail, if it is in one of these groups of the index.
  std::vector<const Expression*> Beyond(const Grouping& index, const Combinations& groups) const;

  // A setting for an index that would serve, such as `indexes.by_gold = { order = "gold" }`.
  std::optional<std::string> IndexToAdd() const;

 private:
  using Pins = std::map<size_t, std::vector<std::string>>;

  std::optional<size_t> OwnColumn(const Expression& expression) const;
  bool Implies(const Expression& predicate, const Expression& condition) const;
  bool HoldsInGroups(const Expression& condition, const Columns& by,
                     const Combinations& groups) const;
  void Note(const Expression& condition);
  void NoteComparison(const Expression& subject, Comparison comparison, const Expression& constant);
  void NoteAny(const Expression& left, const Expression& right);
  void NoteValues(const Expression& subject, const Type& type, const std::vector<Value>& values);
  void NotePrefix(size_t column, const std::string& pattern);
  void Narrow(size_t column, bool low, const Range::End& end);
  std::vector<std::string> OrderToSuggest(std::optional<size_t> by) const;
  std::optional<Combinations> Combine(
      const std::vector<std::pair<size_t, const Pins*>>& columns) const;

  const Select& select_;
  const Table& table_;
  const size_t first_column_;
  Pins values_;
  Pins lowered_;   // lower(column) is one of these.
  Pins elements_;  // The array holds this.
  std::map<size_t, Range> ranges_;
  std::multiset<size_t> sharp_bounds_;
};

}  // namespace cellsync

#include "core/model/trigger_writes.h"

#include <algorithm>
#include <utility>

#include "core/sql/syntax.h"

namespace cellsync {
namespace {

bool IsCached(const schema::Table& table, const std::string& column) {
  return std::ranges::count(table.columns(), column, &schema::Column::name) > 0 &&
         std::ranges::count(table.settings().exclude(), column) == 0;
}

class BodyReader {
 public:
  BodyReader(const schema::Schema& schema, const schema::Table& table, const TriggerSource& trigger)
      : schema_(schema), table_(table), trigger_(trigger), words_(SqlWords(trigger.body)) {}

  bool MayWrite(const TextSet& far_reaching) const {
    for (size_t at = 1; at < words_.size(); ++at) {
      if (IsAny(at, {"execute", "truncate", "merge", "copy"}) || far_reaching.contains(words_[at]))
        return true;
      if (trigger_.before_each_row && ChangesOwnRow(at)) return true;
      if (words_[at] == "update" && !IsAny(at - 1, {"for", "key", "do"}) && UpdatesCache(at + 1))
        return true;
      const bool inserts = words_[at] == "into" && words_[at - 1] == "insert";
      const bool deletes = words_[at] == "from" && words_[at - 1] == "delete";
      if (size_t name = at + 1; (inserts || deletes) && TakeTable(name) != nullptr) return true;
    }
    return words_.empty();
  }

 private:
  std::string Word(size_t at) const { return at < words_.size() ? words_[at] : ";"; }
  bool IsAny(size_t at, std::initializer_list<std::string_view> choices) const {
    return std::ranges::count(choices, Word(at)) > 0;
  }

  bool ChangesOwnRow(size_t at) const {
    if (Word(at) == "return") {
      const bool is_as_given =
          Word(at + 1) == "new" || (Word(at + 1) == "old" && !trigger_.on_update);
      return !is_as_given || Word(at + 2) != ";";
    }
    if (Word(at) != "new") return false;
    const bool is_field = Word(at + 1) == ".";
    const bool is_assigned =
        IsAny(at - 1, {";", "begin", "then", "else", "loop", "alias", "for"}) || FollowsInto(at);
    return is_assigned && (!is_field || IsCached(table_, Word(at + 2)));
  }

  // In `INTO a, NEW.b, c`.
  bool FollowsInto(size_t at) const {
    while (at > 2 && IsAny(at - 1, {",", "."})) at -= 2;
    return IsAny(at - 1, {"into", "strict"});
  }

  bool UpdatesCache(size_t at) const {
    const schema::Table* table = TakeTable(at);
    if (table == nullptr) return false;
    // Its own triggers may write more.
    if (!table->obstacles().empty() && table != &table_) return true;
    while (!IsAny(at, {"set", ";"})) ++at;
    // In `SET (a, b) = ...` the names stand in brackets, before the `=`.
    bool before_equals = true;
    int depth = 0;
    for (++at; Word(at) != ";" && (depth > 0 || !IsAny(at, {"where", "returning", ")"})); ++at) {
      depth += IsAny(at, {"(", "["}) ? 1 : 0;
      depth -= IsAny(at, {")", "]"}) ? 1 : 0;
      if (depth == 0 && IsAny(at, {"=", ","})) before_equals = Word(at) == ",";
      if (before_equals && IsCached(*table, Word(at))) return true;
    }
    return false;
  }

  // Reads a table's name, and moves past it. Null if it is not cached.
  const schema::Table* TakeTable(size_t& at) const {
    if (Word(at) == "only") ++at;
    std::string space;
    if (Word(at + 1) == ".") {
      space = Word(at);
      at += 2;
    }
    const std::string name = Word(at++);
    const auto is_named = [&](const std::string& sql_name) {
      const std::vector<std::string> parts = SqlWords(sql_name);
      return parts.back() == name && (space.empty() || parts.front() == space);
    };
    for (const schema::Table& table : schema_.tables()) {
      if (is_named(table.sql_name()) || std::ranges::any_of(table.partitions(), is_named))
        return &table;
    }
    return nullptr;
  }

  const schema::Schema& schema_;
  const schema::Table& table_;
  const TriggerSource& trigger_;
  const std::vector<std::string> words_;
};

}  // namespace

bool MayWriteCache(const schema::Schema& schema, const schema::Table& table,
                   const TriggerSource& trigger, const TextSet& far_reaching) {
  if (!trigger.is_compiled) return BodyReader(schema, table, trigger).MayWrite(far_reaching);
  return !trigger.before_each_row ||
         std::ranges::count(table.settings().exclude(), trigger.first_argument) == 0;
}

}  // namespace cellsync

#include "core/adopt/triggers.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "core/model/table_problems.h"
#include "core/sql/syntax.h"

namespace cellsync {
namespace {

using How = TriggerWrite::How;

class BodyReader {
 public:
  BodyReader(const schema::Schema& schema, const TriggerSource& trigger, int own_table,
             std::vector<TriggerWrite>& writes)
      : schema_(schema),
        trigger_(trigger),
        own_table_(own_table),
        writes_(writes),
        words_(SqlWords(trigger.body)) {}

  void Read() {
    if (trigger_.before_each_row && trigger_.body.empty())
      Note(How::kFills, own_table_, trigger_.first_argument);
    for (size_t at = 1; at < words_.size(); ++at) {
      if (trigger_.before_each_row && IsNewField(at)) ReadAssignment(at);
      if (words_[at] == "update" && !IsAny(at - 1, {"for", "key", "do"})) ReadUpdate(at + 1);
      const bool inserts = words_[at] == "into" && IsAny(at - 1, {"insert", "merge"});
      if (size_t name = at + 1; inserts || (words_[at] == "from" && words_[at - 1] == "delete"))
        Note(How::kAddsOrDrops, TakeTable(name), "");
    }
  }

 private:
  std::string Word(size_t at) const { return at < words_.size() ? words_[at] : ";"; }
  bool IsAny(size_t at, std::initializer_list<std::string_view> choices) const {
    return std::ranges::count(choices, Word(at)) > 0;
  }
  bool IsNewField(size_t at) const { return Word(at) == "new" && Word(at + 1) == "."; }

  void ReadAssignment(size_t at) {
    if (IsAny(at - 1, {"into", "strict"})) {
      for (; IsNewField(at); at += 4) {
        Note(How::kFills, own_table_, Word(at + 2));
        if (Word(at + 3) != ",") break;
      }
    } else if (IsAny(at - 1, {";", "begin", "then", "else", "loop"}) &&
               IsAny(at + 3, {":=", "="})) {
      bool reads_itself = false;
      for (size_t next = at + 4; Word(next) != ";"; ++next)
        reads_itself = reads_itself || (IsNewField(next) && Word(next + 2) == Word(at + 2));
      Note(reads_itself ? How::kRewrites : How::kFills, own_table_, Word(at + 2));
    }
  }

  void ReadUpdate(size_t at) {
    const int table = TakeTable(at);
    while (!IsAny(at, {"set", ";"})) ++at;
    // In `SET (a, b) = ...` the names stand in brackets, before the `=`.
    bool before_equals = true;
    for (int depth = 0;
         !IsAny(++at, {";"}) && (depth > 0 || !IsAny(at, {"where", "from", "returning", ")"}));) {
      depth += IsAny(at, {"(", "["}) ? 1 : 0;
      depth -= IsAny(at, {")", "]"}) ? 1 : 0;
      if (depth == 0 && IsAny(at, {"=", ","})) before_equals = Word(at) == ",";
      if (before_equals) Note(How::kUpdates, table, Word(at));
    }
  }

  // Reads a table's name, and moves past it. -1 if the schema lacks it.
  int TakeTable(size_t& at) const {
    if (Word(at) == "only") ++at;
    const std::string space = Word(at + 1) == "." ? Word(std::exchange(at, at + 2)) : "";
    const std::string name = Word(at++);
    for (int i = 0; i < schema_.tables_size(); ++i) {
      const std::vector<std::string> parts = SqlWords(schema_.tables(i).sql_name());
      if (parts.back() == name && (space.empty() || parts.front() == space)) return i;
    }
    return -1;
  }

  void Note(How how, int table, const std::string& column) {
    if (table < 0) return;
    const schema::Table& target = schema_.tables(table);
    const bool is_cached =
        std::ranges::count(target.columns(), column, &schema::Column::name) > 0 &&
        std::ranges::count(target.settings().exclude(), column) == 0;
    if (is_cached || how == How::kAddsOrDrops)
      writes_.push_back({.how = how, .trigger = trigger_.name, .table = table, .column = column});
  }

  const schema::Schema& schema_;
  const TriggerSource& trigger_;
  const int own_table_;
  std::vector<TriggerWrite>& writes_;
  const std::vector<std::string> words_;
};

}  // namespace

std::vector<TriggerWrite> FindTriggerWrites(const schema::Schema& schema,
                                            const std::vector<TriggerSource>& triggers) {
  std::vector<TriggerWrite> writes;
  for (int table = 0; table < schema.tables_size(); ++table) {
    for (const TriggerSource& trigger : triggers) {
      if (trigger.table == schema.tables(table).sql_name())
        BodyReader(schema, trigger, table, writes).Read();
    }
  }
  return writes;
}

Status RefuseTriggerWrites(const schema::Schema& schema,
                           const std::vector<TriggerSource>& triggers) {
  std::set<std::pair<std::string, std::string>> found;
  for (const TriggerWrite& write : FindTriggerWrites(schema, triggers)) {
    const std::string& table = schema.tables(write.table).name();
    if (write.how == How::kUpdates)
      found.emplace(
          table,
          fmt::format(
              "trigger {} updates its column {}, which Redis would miss; add that to `exclude`",
              Quoted(write.trigger), Quoted(write.column)));
    if (write.how == How::kAddsOrDrops)
      found.emplace(table, fmt::format("trigger {} inserts or deletes its rows, which Redis would "
                                       "miss; do not cache the table, or drop the trigger",
                                       Quoted(write.trigger)));
  }
  TableProblems problems;
  for (const auto& [table, problem] : found) problems.Add(table, problem);
  return problems.ToStatus();
}

}  // namespace cellsync

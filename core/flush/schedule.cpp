#include "core/flush/schedule.h"

#include <absl/container/node_hash_map.h>
#include <absl/numeric/int128.h>

#include <algorithm>
#include <map>
#include <span>

#include "core/flush/dependencies.h"
#include "core/model/prefetch.h"

namespace cellsync {
namespace {

using Verb = Statement::Verb;

// A place in the order. PostgreSQL tests foreign keys at a statement's end, so inserts into one
// table, or deletes from it, can share a statement even where they refer to each other.
struct Turn {
  size_t wave = 0;  // 0: none yet.
  std::optional<std::pair<size_t, Verb>> shareable{};

  void Include(const Turn& other) {
    if (other.wave > wave) *this = other;
    if (other.wave == wave && other.shareable != shareable) shareable.reset();
  }
};

// The last writes to add or remove a resource, and to refer to it.
struct LastUses {
  Turn changed;
  Turn referred;
};

class Scheduler {
 public:
  Scheduler(const Model& model, const std::vector<RowWrite>& writes)
      : model_(model), writes_(writes), waves_(writes.size()) {}

  // Places a write with all that it cascades to, and returns its wave.
  size_t Place(size_t first, size_t end) {
    const RowWrite& root = writes_[first];
    if (root.dropped) return waves_[first] = root.previous ? waves_[*root.previous] : 0;
    Turn turn{.wave = 1};
    if (end == first + 1 && (!root.before || !root.after))
      turn.shareable = {root.table, root.after ? Verb::kInsert : Verb::kDelete};
    uses_.clear();
    for (const RowWrite& write : std::span(writes_).subspan(first, end - first)) {
      if (write.previous) turn.wave = std::max(turn.wave, waves_[*write.previous] + 1);
      AddUses(model_, write, uses_);
    }
    const auto follow = [&](const Turn& earlier) {
      const bool shares = turn.shareable && turn.shareable == earlier.shareable;
      turn.wave = std::max(turn.wave, earlier.wave + (shares ? 0 : 1));
    };
    found_.clear();
    for (Use& use : uses_) found_.emplace_back(&resources_[std::move(use.resource)], use.changes);
    for (const auto& [last, changes] : found_) {
      follow(last->changed);
      if (changes) follow(last->referred);
    }
    for (const auto& [last, changes] : found_)
      (changes ? last->changed : last->referred).Include(turn);
    std::fill(waves_.begin() + static_cast<ptrdiff_t>(first),
              waves_.begin() + static_cast<ptrdiff_t>(end), turn.wave);
    return turn.wave;
  }

 private:
  const Model& model_;
  const std::vector<RowWrite>& writes_;
  std::vector<size_t> waves_;
  absl::node_hash_map<Resource, LastUses> resources_;
  std::vector<Use> uses_;
  std::vector<std::pair<LastUses*, bool>> found_;
};

Verb VerbOf(const RowWrite& write) {
  if (!write.after) return Verb::kDelete;
  return write.before ? Verb::kUpdate : Verb::kInsert;
}

void FindUpdatedColumns(const RowWrite& write, Columns& columns) {
  columns.clear();
  for (size_t column = 0; write.before && write.after && column < write.after.Size(); ++column) {
    if (!SameText(write.before[column], write.after[column])) columns.push_back(column);
  }
}

// Near the order of the key's index, which keeps its pages hot: by length, and then by the first
// bytes, which are compared as one number.
void SortByKey(std::vector<const RowWrite*>& rows) {
  std::vector<std::pair<absl::uint128, const RowWrite*>> ranked;
  ranked.reserve(rows.size());
  for (const RowWrite* write : rows) {
    absl::uint128 rank = std::min<size_t>(write->key.size(), UINT8_MAX);
    for (size_t i = 0; i + 1 < sizeof(rank); ++i)
      rank = (rank << 8) | static_cast<uint8_t>(i < write->key.size() ? write->key[i] : 0);
    ranked.emplace_back(rank, write);
  }
  std::ranges::sort(ranked, [](const auto& one, const auto& other) {
    return one.first != other.first ? one.first < other.first : one.second->key < other.second->key;
  });
  std::ranges::transform(ranked, rows.begin(), [](const auto& item) { return item.second; });
}

}  // namespace

Statement StatementFor(const RowWrite& write) {
  Statement statement{.verb = VerbOf(write), .table = write.table, .rows = {&write}};
  FindUpdatedColumns(write, statement.columns);
  return statement;
}

std::vector<Statement> Schedule(const Model& model, const std::vector<RowWrite>& writes) {
  Scheduler scheduler(model, writes);
  std::map<std::tuple<size_t, Verb, size_t, Columns>, Statement> grouped;
  decltype(grouped)::key_type group;
  auto& [wave, verb, table, columns] = group;
  for (size_t first = 0, end = 0; first < writes.size(); first = end) {
    PrefetchAhead(first, writes);
    end = GroupEnd(writes, first);
    const RowWrite& write = writes[first];
    wave = scheduler.Place(first, end);
    verb = VerbOf(write);
    table = write.table;
    FindUpdatedColumns(write, columns);
    if (write.dropped || (verb == Verb::kUpdate && columns.empty())) continue;
    const auto [place, added] = grouped.try_emplace(group);
    if (added) place->second = {.verb = verb, .table = table, .columns = columns};
    place->second.rows.push_back(&write);
  }
  std::vector<Statement> statements;
  for (auto& [unused, statement] : grouped) {
    // Inserts and deletes stay in journal order, so that any first part of them can be run alone.
    if (statement.verb == Verb::kUpdate) SortByKey(statement.rows);
    statements.push_back(std::move(statement));
  }
  return statements;
}

}  // namespace cellsync

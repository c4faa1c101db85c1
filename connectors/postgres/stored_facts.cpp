#include "connectors/postgres/stored_facts.h"

#include <map>

#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/parked_rows.h"
#include "connectors/postgres/residents.h"
#include "connectors/postgres/row_search.h"
#include "core/model/row_keys.h"

namespace cellsync {
namespace {

using FactKind = FactId::Kind;

// More than any event may touch.
constexpr size_t kMostCounted = 200'000;
// One step of a walk is one EXEC on each server.
constexpr SearchLimits kStepOfWalk{.rows = 1000, .bytes = size_t{1} << 20U};

// The wanted states of a table's parked rows, by key. It is no row for a delete.
StatusOr<TextMap<PackedRow>> ReadParkedOf(Sql& sql, const Model& model, const Table& table) {
  TextMap<PackedRow> wanted;
  for (int64_t after = 0;;) {
    ASSIGN_OR_RETURN(const ParkedRows page,
                     ReadParkedPage(sql, model, {.table = table.name}, after));
    if (page.empty()) return wanted;
    for (const auto& [key, row] : page) wanted[key.second] = row.wanted;
  }
}

// Answers the reads of one kind in one table.
class AlikeReads {
 public:
  AlikeReads(Sql& sql, const Model& model, const FactId& like)
      : sql_(sql), model_(model), like_(like), table_(model.tables[like.table]) {}

  void Add(const Read& read, StoredFact& answer) {
    asked_.push_back({.read = &read, .answer = &answer});
  }

  Status Run() {
    ASSIGN_OR_RETURN(parked_, ReadParkedOf(sql_, model_, table_));
    RETURN_IF_ERROR(sql_.Do("SAVEPOINT search"));
    RETURN_IF_ERROR(Search(asked_));
    for (const Asked& one : asked_) AddParked(one);
    return table_.family && like_.kind != FactKind::kMembers ? DropCold() : OkStatus();
  }

 private:
  struct Asked {
    const Read* read;
    StoredFact* answer;
  };

  bool IsOfRows() const { return like_.kind == FactKind::kRow; }

  Status Search(std::span<const Asked> some) {
    std::vector<std::string> texts;
    size_t most = 1;
    for (const Asked& one : some) {
      texts.push_back(one.read->id.key);
      if (like_.ListsRows())
        most = std::max(most, one.read->limit > 0 ? one.read->limit : kMostCounted);
    }
    RowSearch search = RowSearch::Like(model_, like_);
    if (like_.kind == FactKind::kReferrers || like_.kind == FactKind::kUniqueOwner)
      search = search.ForKeys();
    auto rows = sql_.Rows(search.Query(texts, {.rows_of_each = most}));
    if (IsRefusal(rows.status())) return SearchHalves(some);
    RETURN_IF_ERROR(rows.status());
    std::vector<size_t> found(some.size());
    for (Row& row : *rows) {
      const size_t place = TakePlace(row);
      some[place].answer->is_complete = ++found[place] < most;
      Take(some[place], row);
    }
    return OkStatus();
  }

  // PostgreSQL cannot read one of the values, and does not say which. No row has that one.
  Status SearchHalves(std::span<const Asked> some) {
    RETURN_IF_ERROR(sql_.Do("ROLLBACK TO search"));
    if (some.size() == 1) return OkStatus();
    RETURN_IF_ERROR(Search(some.first(some.size() / 2)));
    return Search(some.subspan(some.size() / 2));
  }

  void Take(const Asked& one, const Row& row) const {
    std::string key = RowKey(table_, row);
    if (parked_.contains(key)) return;
    if (IsOfRows()) {
      if (key == one.read->id.key) one.answer->row = PackedRow(row);
    } else if (like_.kind != FactKind::kMembers || Answers(model_, one.read->id, row)) {
      one.answer->keys.push_back(std::move(key));
    }
  }

  void AddParked(const Asked& one) const {
    if (IsOfRows()) {
      const auto parked = parked_.find(one.read->id.key);
      if (parked != parked_.end()) one.answer->row = parked->second;
      return;
    }
    for (const auto& [key, row] : parked_) {
      if (row && Answers(model_, one.read->id, row)) one.answer->keys.push_back(key);
    }
  }

  Status DropCold() {
    std::vector<Value> families;
    for (const auto& [read, answer] : asked_) {
      if (IsOfRows()) families.emplace_back(FamilyKey(table_, read->id.key));
      for (const std::string& key : answer->keys) families.emplace_back(FamilyKey(table_, key));
    }
    const Table& head = model_.tables[table_.family.value_or(0)];
    ASSIGN_OR_RETURN(const TextSet resident, ReadResidentsAmong(sql_, head, families));
    const auto is_cold = [&](const std::string& key) {
      return !resident.contains(FamilyKey(table_, key));
    };
    for (const auto& [read, answer] : asked_) {
      std::erase_if(answer->keys, is_cold);
      if (!IsOfRows()) continue;
      if (is_cold(read->id.key)) answer->row = {};
      answer->has_tombstone = !answer->row && !is_cold(read->id.key);
    }
    return OkStatus();
  }

  Sql& sql_;
  const Model& model_;
  const FactId like_;
  const Table& table_;
  std::vector<Asked> asked_;
  TextMap<PackedRow> parked_;
};

Status WalkParked(Sql& sql, const Model& model, int64_t after, WalkedRows& walked) {
  const ParkedFilter filter{.table = model.tables[walked.next.table].name};
  ASSIGN_OR_RETURN(const ParkedRows page, ReadParkedPage(sql, model, filter, after));
  walked.next.after_parked = page.empty() ? std::nullopt : std::optional(after);
  for (const auto& [key, row] : page) {
    if (row.wanted) walked.rows.push_back(row.wanted);
  }
  return OkStatus();
}

Status WalkTable(Sql& sql, const Model& model, WalkedRows& walked) {
  const Table& table = model.tables[walked.next.table];
  ASSIGN_OR_RETURN(const auto parked, ReadParkedOf(sql, model, table));
  ASSIGN_OR_RETURN(std::vector<Row> rows,
                   sql.Rows(RowSearch::After(table, walked.next.last, kStepOfWalk)));
  for (Row& row : rows) {
    TakePlace(row);
    const auto other = parked.empty() ? parked.end() : parked.find(RowKey(table, row));
    if (other == parked.end() || other->second)
      walked.rows.push_back(other == parked.end() ? PackedRow(row) : other->second);
  }
  walked.next.is_over = rows.empty();
  if (!rows.empty()) walked.next.last = std::move(rows.back());
  return OkStatus();
}

}  // namespace

StatusOr<StoredFacts> ReadStoredFacts(Sql& sql, const Model& model,
                                      const std::vector<Read>& reads) {
  RETURN_IF_ERROR(BeginSearching(sql));
  StoredFacts stored{.facts = std::vector<StoredFact>(reads.size())};
  ASSIGN_OR_RETURN(stored.position, ReadStoredPosition(sql));
  std::map<std::tuple<FactKind, uint32_t, uint32_t>, AlikeReads> groups;
  for (size_t i = 0; i < reads.size(); ++i) {
    const FactId& id = reads[i].id;
    const FactId like = FactId::Of(id.kind == FactKind::kTombstone ? FactKind::kRow : id.kind,
                                   id.table, id.part, "");
    groups.try_emplace({like.kind, like.table, like.part}, sql, model, like)
        .first->second.Add(reads[i], stored.facts[i]);
  }
  for (auto& [like, group] : groups) RETURN_IF_ERROR(group.Run());
  RETURN_IF_ERROR(sql.RollBack());
  return stored;
}

StatusOr<WalkedRows> WalkRows(Sql& sql, const Model& model, const RowWalk& walk) {
  RETURN_IF_ERROR(BeginSearching(sql));
  WalkedRows walked{.next = walk};
  ASSIGN_OR_RETURN(walked.position, ReadStoredPosition(sql));
  RETURN_IF_ERROR(walk.after_parked ? WalkParked(sql, model, *walk.after_parked, walked)
                                    : WalkTable(sql, model, walked));
  RETURN_IF_ERROR(sql.RollBack());
  return walked;
}

}  // namespace cellsync

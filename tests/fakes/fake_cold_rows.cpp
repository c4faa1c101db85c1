#include "tests/fakes/fake_cold_rows.h"

#include "core/model/row_keys.h"

namespace cellsync {
namespace {

using Purpose = ColdQuestion::Purpose;
using FamilyIds = std::set<std::pair<size_t, std::string>>;

void AddFamiliesOf(const Model& model, const FakeData& data, const FactId& id, FamilyIds& ids) {
  if (id.kind == FactId::Kind::kRow) {
    ids.emplace(id.table, id.key);
    return;
  }
  const Table& table = model.tables[id.table];
  for (const auto& [key, row] : data.tables[id.table]) {
    const Value value = id.kind == FactId::Kind::kUniqueOwner
                            ? UniqueValue(table, table.uniques[id.part], row)
                            : Reference(model, model.foreign_keys[id.part], row);
    if (value == id.key) ids.emplace(table.family.value(), FamilyKey(table, key));
  }
}

}  // namespace

ColdAnswer AnswerFromFake(World& world, const Model& model, const FakeData& data,
                          const ColdQuestion& question) {
  ColdAnswer answer{.position = data.stored.position, .is_in_turn = data.stored.turn.has_value()};
  FamilyIds ids;
  for (const FactId& id : question.lookups) {
    if (question.purpose != Purpose::kMove && world.Below(50) == 0) {
      answer.beyond_reach.push_back(id);
      continue;
    }
    AddFamiliesOf(model, data, id, ids);
    answer.answered.push_back(id);
    if (world.Below(10) == 0) break;
  }
  for (const auto& [head, key] : ids) {
    Family& family = answer.families.emplace_back(Family{.table = head, .key = key});
    const auto found = data.tables[head].find(key);
    if (found != data.tables[head].end())
      family.rows.push_back({.table = head, .key = key, .after = PackedRow(found->second)});
    for (const size_t owned :
         question.purpose == Purpose::kMove ? Columns() : model.tables[head].owned) {
      for (const auto& [row_key, row] : data.tables[owned]) {
        if (OwnerKey(row_key) == key)
          family.rows.push_back({.table = owned, .key = row_key, .after = PackedRow(row)});
      }
    }
  }
  return answer;
}

StoredFacts FactsFromFake(const Model& model, const FakeData& data,
                          const std::vector<Read>& reads) {
  StoredFacts stored{.position = data.stored.position};
  for (const Read& read : reads) {
    StoredFact& fact = stored.facts.emplace_back();
    const FactId& id = read.id;
    const Table& table = model.tables[id.table];
    const bool is_of_row = id.kind == FactId::Kind::kRow || id.kind == FactId::Kind::kTombstone;
    for (const auto& [key, row] : data.tables[id.table]) {
      if (id.kind != FactId::Kind::kMembers && !data.IsInRedis(table, key)) continue;
      if (is_of_row && key == id.key) fact.row = PackedRow(row);
      if (!is_of_row && Answers(model, id, row)) fact.keys.push_back(key);
    }
    fact.has_tombstone = is_of_row && !fact.row && data.IsInRedis(table, id.key);
  }
  return stored;
}

}  // namespace cellsync

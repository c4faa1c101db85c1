// The facts that Redis lacks because their rows may be cold.
#include "core/model/row_keys.h"
#include "core/plan/facts.h"

namespace cellsync {
namespace {

using FactKind = FactId::Kind;

constexpr size_t kMostWantedBytes = size_t{2} << 20U;

// The key of the only family that could have this row or unique value, if the id shows it.
std::optional<std::string_view> OnlyFamily(const Table& table, const FactId& id) {
  if (id.kind == FactKind::kRow) return FamilyKey(table, id.key);
  const bool starts_with_family =
      table.uniques[id.part].parts[0] == Unique::Part{.column = table.key[0]} &&
      (table.owner || table.key.size() == 1);
  return starts_with_family ? std::optional(OwnerKey(id.key)) : std::nullopt;
}

}  // namespace

// If this is no miss, the fact is absent. That is not noted, since it may follow from a change that
// is still to be rolled back.
void Facts::AskBeyondRedis(const FactId& id, Fact& fact) {
  const Table& table = model_.tables[id.table];
  const std::optional<std::string_view> family = OnlyFamily(table, id);
  if (!family) return Want(id, fact);
  if (id.kind != FactKind::kRow || !table.HeadsFamily())
    return Ask(FactRef::OfRow(model_.tables[table.family.value_or(0)], *family));
  const uint64_t misses = misses_;
  const bool has_tombstone = static_cast<bool>(Get(FactRef::OfTombstone(table.id, id.key)));
  if (!has_tombstone && misses_ == misses) Want(id, fact);
}

void Facts::AskForColdReferrers(const FactId& id) {
  const std::optional<size_t>& family = model_.tables[id.table].family;
  if (!family || id.kind != FactKind::kReferrers) return;
  if (model_.foreign_keys[id.part].is_ownership)
    return Ask(FactRef::OfRow(model_.tables[*family], id.key));
  const FactId cold = FactId::Of(FactKind::kColdReferrers, id.table, id.part, id.key);
  if (Fact& fact = table_[table_.Find(cold)]; !fact.known) Want(cold, fact);
}

// An event whose miss finds no room here is tried again with the others.
void Facts::Want(const FactId& id, Fact& fact) {
  ++misses_;
  if (!beyond_reach_.empty() && beyond_reach_.contains(id)) {
    met_beyond_reach_ = &model_.tables[id.table];
  } else if (!fact.asked && wanted_bytes_ < kMostWantedBytes) {
    fact.asked = true;
    wanted_bytes_ += sizeof(FactId) + id.key.size();
    wanted_.push_back(id);
  }
}

void Facts::WantLacking() {
  for (const FactId& id : std::exchange(lacking_, {})) Ask(id);
}

std::vector<FactId> Facts::TakeWanted() {
  for (const FactId& id : wanted_) table_[table_.Find(id)].asked = false;
  wanted_bytes_ = 0;
  return std::exchange(wanted_, {});
}

void Facts::KnowNoneCold(const FactId& id) {
  if (id.kind == FactKind::kColdReferrers || table_[table_.Find(id)].cold) KnowAbsent(id);
}

PackedRow Facts::GetResident(const FactRef& ref) {
  const uint32_t place = table_.Find(ref);
  if (!table_[place].cold) AskIfUnknown(ref, place);
  return table_[place].value;
}

bool Facts::IsResident(const Table& table, std::string_view row_key) {
  const Table& head = model_.tables[table.family.value_or(0)];
  const std::string_view key = FamilyKey(table, row_key);
  const uint64_t misses = misses_;
  if (GetResident(FactRef::OfRow(head, key))) return true;
  return misses_ == misses && Get(FactRef::OfTombstone(head.id, key));
}

void Facts::Chill(const FactRef& ref) {
  Put(ref, {});
  Fact& fact = *puts_.back().fact;
  fact.known = false;
  fact.cold = true;
}

bool Facts::TakeWasRead(const FactRef& ref) {
  Fact* fact = table_.Peek(ref);
  if (fact == nullptr || !fact->was_read) return false;
  fact->was_read = false;
  return true;
}

}  // namespace cellsync

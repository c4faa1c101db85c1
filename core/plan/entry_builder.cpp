#include "core/plan/entry_builder.h"

#include <algorithm>
#include <functional>

#include "core/model/row_keys.h"
#include "core/values/kinds.h"

namespace cellsync {
namespace {

// Beside a change of one row's values, which weighs 1.
constexpr size_t kIndexWeight = 2;
constexpr size_t kExistenceWeight = 2;
constexpr size_t kOutcomeWeight = 4;
constexpr size_t kForgettingWeight = 4;
// Redis takes no longer over a row that comes and goes, but a flush can end only between entries.
constexpr size_t kChurnWeight = 4;
constexpr size_t kBytesOfOneWeight = 512;

// Unlike Abseil's hash, it is the same in every run.
uint64_t TokenOf(size_t table, std::string_view text) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15U;
  return std::hash<std::string_view>()(text) + (kOdd * (table + 1));
}

std::optional<Ties::Rank> RankOf(const Table& table, const Change& change) {
  for (const Grouping& index : table.indexes) {
    if (!index.column || !change.after) continue;
    const Type& type = table.columns[*index.column].type;
    const auto score = RulesOf(type.kind).score;
    const ValueView value = change.after[*index.column];
    const bool stays = change.before && SameText(change.before[*index.column], value);
    if (score == nullptr || !value || stays) continue;
    const size_t number = (table.id << 8U) + (&index - table.indexes.data());
    return Ties::Rank{.index = static_cast<uint32_t>(number + 1),
                      .score = static_cast<float>(score(type, *value))};
  }
  return std::nullopt;
}

size_t WeightOf(const Model& model, const Family& family) {
  size_t weight = kExistenceWeight;
  for (const Change& row : family.rows) {
    const Table& table = model.tables[row.table];
    weight += 1 + table.uniques.size() + table.foreign_keys.size() +
              (row.after.Bytes() / kBytesOfOneWeight);
  }
  return weight;
}

}  // namespace

void EntryBuilder::AddEvent(uint64_t key_hash, Ledger& ledger) {
  event_ = ties_.AddEvent();
  if (key_hash != 0) ties_.Share(key_hash);
  facts_.Settle(event_, [this](uint32_t earlier) { ties_.TieTo(earlier); });
  ledger.HandOver([this](Change& change, Facts::Note note) { AddChange(std::move(change), note); },
                  [this](const FactId& id, Facts::Note note) { AddTally(id, note); });
}

// The fact's note is the place of the row's last change in the entry.
void EntryBuilder::AddChange(Change change, Facts::Note note) {
  const Table& table = model_.tables[change.table];
  change.part = event_;
  if (table.is_only_in_postgres) {
    bytes_ += sizeof(Change) + change.after.Bytes();
    return entry_.changes.push_back(std::move(change));
  }
  // The key set lists an owner for as long as any of its rows is there.
  if (table.IsCollection() && table.owner && (!change.before || !change.after))
    ties_.Share(TokenOf(table.id, OwnerKey(change.key)));
  if (note.is_first) {
    bytes_ += change.before.Bytes();
    Weigh(change);
  } else if (Change& last = entry_.changes[*note.place];
             last.cascaded || IsStructural(model_, change)) {
    change.previous = *note.place;
    ties_.AddWeight(kChurnWeight + (change.after.BytesBeyond(change.before) / kBytesOfOneWeight));
  } else {
    const size_t new_bytes = change.after.BytesBeyond(last.before);
    const size_t growth = new_bytes - std::min(new_bytes, last.after.BytesBeyond(last.before));
    bytes_ += growth;
    ties_.AddWeight(growth / kBytesOfOneWeight);
    last.after = std::move(change.after);
    ++entry_.merged;
    return;
  }
  bytes_ += change.after.BytesBeyond(change.before);
  *note.place = static_cast<uint32_t>(entry_.changes.size());
  entry_.changes.push_back(std::move(change));
}

void EntryBuilder::Weigh(const Change& change) {
  const Table& table = model_.tables[change.table];
  size_t weight = 1 + (kIndexWeight * table.indexes.size());
  if (!change.before || !change.after)
    weight += kExistenceWeight + table.uniques.size() + table.foreign_keys.size();
  if (table.notifies) ++weight;
  const bool is_written_whole = table.layout != Layout::kHash || table.notifies;
  const size_t bytes =
      is_written_whole ? change.after.Bytes() : change.after.BytesBeyond(change.before);
  ties_.AddWeight(weight + (bytes / kBytesOfOneWeight));
  if (const auto rank = RankOf(table, change)) ties_.SetRank(*rank);
}

void EntryBuilder::AddTally(const FactId& id, Facts::Note note) {
  if (note.is_first) {
    *note.place = static_cast<uint32_t>(entry_.tallies.size());
    entry_.tallies.push_back(
        {.table = id.table, .counter = id.part, .group = id.key, .total = "", .part = event_});
    bytes_ += sizeof(Tally) + id.key.size();
    ties_.AddWeight(1);
  }
  entry_.tallies[*note.place].total = facts_.GetText(id).value_or("0");
}

void EntryBuilder::AddOutcome(Remembered outcome) {
  AddPublished(std::move(outcome), entry_.outcomes);
}

void EntryBuilder::AddRepeated(Remembered outcome) {
  AddPublished(std::move(outcome), entry_.repeated);
}

void EntryBuilder::AddPublished(Remembered outcome, std::vector<Remembered>& list) {
  const size_t bytes = outcome.id.size() + outcome.outcome.size();
  bytes_ += bytes;
  ties_.AddWeight(kOutcomeWeight + (bytes / kBytesOfOneWeight));
  ties_.NoteOutcome();
  outcome.part = event_;
  list.push_back(std::move(outcome));
}

Entry EntryBuilder::Finish(size_t part_weight) {
  std::vector<size_t> weights = {0};
  const auto add_to_part = [&](size_t weight) {
    if (weights.back() >= part_weight) weights.push_back(0);
    weights.back() += weight;
    return static_cast<uint32_t>(weights.size() - 1);
  };
  for (Remembered& id : entry_.forgotten) id.part = add_to_part(kForgettingWeight);
  for (auto* families : {&entry_.loaded, &entry_.evicted}) {
    for (Family& family : *families) family.part = add_to_part(WeightOf(model_, family));
  }
  const std::vector<uint32_t> parts = ties_.Deal(part_weight, weights);
  for (Change& change : entry_.changes) change.part = parts[change.part];
  for (Tally& tally : entry_.tallies) tally.part = parts[tally.part];
  for (Remembered& outcome : entry_.outcomes) outcome.part = parts[outcome.part];
  for (Remembered& outcome : entry_.repeated) outcome.part = parts[outcome.part];
  // Its room may have been reserved for a far larger one.
  if (entry_.changes.capacity() > 4 * entry_.changes.size()) entry_.changes.shrink_to_fit();
  entry_.parts = static_cast<uint32_t>(weights.size());
  entry_.part_weights = std::move(weights);
  ties_.Clear();
  bytes_ = 0;
  Entry finished = std::exchange(entry_, {});
  // The next is likely to be as large.
  entry_.changes.reserve(finished.changes.size() + (finished.changes.size() / 8));
  entry_.outcomes.reserve(finished.outcomes.size());
  return finished;
}

}  // namespace cellsync

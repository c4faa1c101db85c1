#include "daemon/verifying/suspects.h"

#include <utility>

#include "core/journal/omitted.h"
#include "core/keyspace/row_format.h"
#include "core/redis/writer.h"
#include "daemon/stores/journal_reader.h"

namespace cellsync {
namespace {

constexpr size_t kMostBytes = size_t{128} << 20U;

size_t BytesOf(const Difference& suspect) {
  const auto size = [](const Value& value) { return value ? value->size() : 0; };
  return sizeof(Atom) + sizeof(Difference) +
         (2 * (suspect.atom.key.size() + suspect.atom.member.size())) + size(suspect.expected) +
         size(suspect.found);
}

}  // namespace

void Suspects::Add(Difference suspect) {
  if (excused_.contains(suspect.atom.key)) return;
  const Atom atom = suspect.atom;
  const size_t server = suspect.server;
  const size_t bytes = BytesOf(suspect);
  if (by_server_[server].try_emplace(atom, std::move(suspect)).second) bytes_ += bytes;
}

bool Suspects::Many() const { return bytes_ >= kMostBytes; }

// No row unless it is a suspect, since then its value does not matter.
PackedRow Suspects::ExpectedRow(const Placement& placement, const Change& change) const {
  const Table& table = model_.tables[change.table];
  Atom atom{.key = Keys(model_).Row(table, change.key)};
  if (table.IsCollection()) {
    atom.shape = Atom::Shape::kHash;
    atom.member = Keys::Field(table, change.key);
  }
  const auto& suspects = by_server_[placement.ServerOf(table, change.key)];
  const auto found = suspects.find(atom);
  if (found == suspects.end() || !found->second.expected) return {};
  return DecodeRow(table, change.key,
                   {.shape = Reply::Shape::kText, .text = *found->second.expected})
      .value_or(PackedRow());
}

void Suspects::Apply(size_t server, const Effect& effect, Position::Reach reach) {
  std::map<Atom, Difference>& suspects = by_server_[server];
  const bool whole_key = effect.verb == Effect::Verb::kDeleteKey;
  for (auto next = suspects.lower_bound(effect.atom); next != suspects.end(); ++next) {
    Difference& suspect = next->second;
    if (whole_key ? suspect.atom.key != effect.atom.key : suspect.atom != effect.atom) break;
    if (suspect.from_sequence) {
      suspect.expected = suspect.found;
    } else if (reach <= suspect.read_at) {
      suspect.expected = effect.On(suspect.expected);
    }
  }
}

void Suspects::ApplyStep(const Step& step, const Placement& placement) {
  const auto expected = [&](const Change& change) { return ExpectedRow(placement, change); };
  const Entry entry = Filled(model_, *step.entry, expected);
  for (const Part& part : PartsOf(entry)) {
    Writer writer(model_, placement);
    writer.WritePart(part);
    const std::vector<Commands> writes = writer.Finish();
    const Position::Reach reach = step.After(part.number + 1).Reached();
    for (size_t server = 0; server < writes.size(); ++server) {
      if (by_server_[server].empty()) continue;
      ForEachEffect(writes[server], [&](const Effect& effect) { Apply(server, effect, reach); });
    }
  }
}

Task<Status> Suspects::Judge() {
  if (std::exchange(bytes_, 0) == 0) co_return OkStatus();
  CO_ASSIGN_OR_RETURN(const int64_t end, co_await JournalEnd(stores_));
  Chain chain(model_, snapshot_.position);
  Placement placement(stores_.config.topology, snapshot_.buckets);
  for (JournalReader reader(stores_, snapshot_.position.offset, end - 1); !reader.Done();) {
    CO_ASSIGN_OR_RETURN(const JournalRecord record, co_await reader.Next());
    const auto step = chain.Feed(record);
    CO_RETURN_IF_ERROR(
        Within("the journal does not continue PostgreSQL's position", step.status()));
    if (!*step || !(*step)->entry) continue;
    ApplyStep(**step, placement);
    placement.Advance((*step)->entry->move);
  }
  for (auto& suspects : by_server_) {
    for (const auto& [atom, suspect] : std::exchange(suspects, {})) {
      if (suspect.expected != suspect.found) report_(suspect);
    }
  }
  co_return OkStatus();
}

}  // namespace cellsync

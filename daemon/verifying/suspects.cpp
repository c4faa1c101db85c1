#include "daemon/verifying/suspects.h"

#include <utility>

#include "core/redis/writer.h"
#include "daemon/pipeline/journal_reader.h"

namespace cellsync {
namespace {

constexpr size_t kMaxHeld = 500'000;

}  // namespace

void Suspects::Add(Difference suspect) {
  const Atom atom = suspect.atom;
  const size_t server = suspect.server;
  if (by_server_[server].try_emplace(atom, std::move(suspect)).second) ++count_;
}

bool Suspects::Many() const { return count_ >= kMaxHeld; }

void Suspects::Apply(size_t server, const Effect& effect, int64_t offset) {
  std::map<Atom, Difference>& suspects = by_server_[server];
  const bool whole_key = effect.verb == Effect::Verb::kDeleteKey;
  for (auto next = suspects.lower_bound(effect.atom); next != suspects.end(); ++next) {
    Difference& suspect = next->second;
    if (whole_key ? suspect.atom.key != effect.atom.key : suspect.atom != effect.atom) break;
    if (suspect.from_sequence) {
      suspect.expected = suspect.found;
    } else if (offset <= suspect.read_at) {
      suspect.expected = effect.On(suspect.expected);
    }
  }
}

Task<Status> Suspects::Judge() {
  if (std::exchange(count_, 0) == 0) co_return OkStatus();
  CO_ASSIGN_OR_RETURN(const int64_t end, co_await JournalEnd(stores_));
  Chain chain(model_, snapshot_.position);
  Placement placement(stores_.config.topology, snapshot_.buckets);
  for (JournalReader reader(stores_, snapshot_.position.offset, end - 1); !reader.Done();) {
    CO_ASSIGN_OR_RETURN(const JournalRecord record, co_await reader.Next());
    const auto step = chain.Feed(record);
    CO_RETURN_IF_ERROR(
        Within("the journal does not continue PostgreSQL's position", step.status()));
    if (!*step || !(*step)->entry) continue;
    Writer writer(model_, placement);
    writer.WriteEntry(*(*step)->entry);
    const std::vector<Commands> writes = writer.Finish();
    placement.Advance(*(*step)->entry);
    for (size_t server = 0; server < writes.size(); ++server) {
      if (!by_server_[server].empty())
        ForEachEffect(writes[server],
                      [&](const Effect& effect) { Apply(server, effect, record.offset); });
    }
  }
  for (auto& suspects : by_server_) {
    for (const auto& [atom, suspect] : std::exchange(suspects, {})) {
      if (suspect.expected != suspect.found) report_(suspect);
    }
  }
  co_return OkStatus();
}

}  // namespace cellsync

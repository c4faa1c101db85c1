#include "daemon/pipeline/catch_up.h"

#include <algorithm>

#include "core/model/fingerprint.h"
#include "core/redis/writer.h"
#include "daemon/pipeline/journal_reader.h"

namespace cellsync {

Task<Status> CatchUp(Stores& stores, const Installation& installation,
                     std::vector<Lagging>& followers, int64_t last) {
  CO_ASSIGN_OR_RETURN(const int64_t start, co_await JournalStart(stores));
  const Placement placement(stores.config.topology, installation.stored.buckets);
  std::vector<Chain> chains;
  int64_t first = last + 1;
  for (Lagging& lagging : followers) {
    chains.emplace_back(installation.model, lagging.position);
    lagging.lost = lagging.position.offset < start;
    if (!lagging.lost && lagging.position.offset < last)
      first = std::min(first, lagging.position.offset);
  }
  for (JournalReader reader(stores, first, last); !reader.Done();) {
    CO_ASSIGN_OR_RETURN(const JournalRecord record, co_await reader.Next());
    for (size_t i = 0; i < followers.size(); ++i) {
      Lagging& lagging = followers[i];
      if (lagging.lost || record.offset < lagging.position.offset) continue;
      const auto fed = chains[i].Feed(record);
      lagging.lost = absl::IsDataLoss(fed.status());
      if (lagging.lost) continue;
      CO_ASSIGN_OR_RETURN(const std::optional<Step> step, fed);
      if (!step) continue;
      Writer writer(installation.model, placement);
      if (step->entry) writer.WriteEntry(*step->entry);
      const std::vector<Commands> writes = writer.Finish();
      CO_RETURN_IF_ERROR(
          co_await lagging.follower->Apply(*step, writes[lagging.follower->Server()]));
      lagging.position = step->to;
    }
  }
  co_return OkStatus();
}

Task<Status> MarkReady(Stores& stores, const Installation& installation, Follower& follower,
                       Position position) {
  // A cell's address can change at any start.
  const Placement placement(stores.config.topology, installation.stored.buckets);
  Writer writer(installation.model, placement);
  writer.WriteDescription(SchemaToJson(installation.stored.schema));
  Commands writes = writer.Finish()[follower.Server()];
  writes.Add({"SET", Keys(installation.model).Ready(), "1"});
  for (;;) {
    const std::string text = follower.PositionText(position);
    const Status marked = co_await follower.Swap(text, text, writes);
    if (!IsSurprise(marked)) co_return marked;
    CO_ASSIGN_OR_RETURN(const Standing standing, co_await follower.Look());
    if (!standing.position || standing.position->epoch != position.epoch ||
        standing.position->offset <= position.offset)
      co_return marked;
    if (standing.ready) co_return OkStatus();
    position = *standing.position;
  }
}

std::vector<Follower*> InOrderOfApplying(const Stores& stores) {
  std::vector<Follower*> followers;
  for (const auto& phase : stores.config.topology.Phases()) {
    for (const size_t server : phase) followers.push_back(stores.followers[server].get());
  }
  return followers;
}

}  // namespace cellsync

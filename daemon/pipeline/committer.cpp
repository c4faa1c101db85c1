#include "daemon/pipeline/committer.h"

#include "core/journal/chain.h"
#include "core/redis/writer.h"

namespace cellsync {
namespace {

// One being appended and one being applied, and one to spare. While these are out, the next batch
// grows.
constexpr size_t kEntriesInFlight = 3;

}  // namespace

bool Committer::HasRoom() const {
  return !closed_ && appending_.size() + committed_.size() < kEntriesInFlight;
}

void Committer::Submit(Entry entry) {
  if (closed_) return;
  const Framed framed =
      FrameEntry(entry, stores_.scope.Clock().Random(), head_, stores_.config.record_bytes);
  InFlight appending{.step = {.from = head_,
                              .to = framed.to,
                              .entry = std::make_shared<const Entry>(std::move(entry))},
                     .submitted = stores_.scope.Clock().Elapsed(),
                     .reports = {}};
  for (const std::string& record : framed.records)
    appending.reports.push_back(journal_.Send(record));
  head_ = framed.to;
  appending_.push_back(std::move(appending));
  submitted_.Notify();
}

// A record counts if it and all before it landed right behind the claim. Any other report, a
// success included, leaves it open.
Task<Status> Committer::AwaitReports() {
  for (;;) {
    while (appending_.empty()) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(submitted_));
    InFlight& oldest = appending_.front();
    int64_t expected = oldest.step.from.offset;
    for (const auto& report : oldest.reports) {
      const auto offset = co_await report;
      CO_RETURN_IF_ERROR(stores_.scope.Alive());
      if (!offset.ok())
        co_return Surprise("appending to the journal: {}", Message(offset.status()));
      if (*offset != ++expected) co_return Surprise("another daemon has written to the journal");
    }
    flusher_.Add(oldest.step);
    const Entry& entry = *oldest.step.entry;
    stores_.connectors.metrics.CountEvents(entry, std::exchange(committed_seq_, entry.seq));
    committed_.push_back(std::move(oldest));
    appending_.pop_front();
    progress_.Notify();
  }
}

Task<Status> Committer::ApplyToRedis() {
  for (;;) {
    while (committed_.empty()) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
    const InFlight& oldest = committed_.front();
    CO_RETURN_IF_ERROR(co_await Apply(oldest.step));
    placement_.Advance(*oldest.step.entry);
    applied_ = oldest.step.to;
    stores_.connectors.metrics.apply_seconds.Observe(
        absl::ToDoubleSeconds(stores_.scope.Clock().Elapsed() - oldest.submitted));
    ++applied_entries_;
    committed_.pop_front();
    progress_.Notify();
  }
}

// In phases, so that once an outcome can be read, its rows can too.
Task<Status> Committer::Apply(const Step& step) {
  Writer writer(model_, placement_);
  writer.WriteEntry(*step.entry);
  const std::vector<Commands> writes = writer.Finish();
  for (const auto& phase : stores_.config.topology.Phases(step.entry.get())) {
    std::vector<Task<Status>> applies;
    applies.reserve(phase.size());
    for (const size_t server : phase)
      applies.push_back(stores_.followers[server]->Apply(step, writes[server]));
    CO_RETURN_IF_ERROR(co_await stores_.scope.All(std::move(applies)));
  }
  co_return OkStatus();
}

}  // namespace cellsync

#include "daemon/pipeline/committer.h"

#include "core/journal/chain.h"
#include "core/redis/writer.h"

namespace cellsync {

void Committer::Submit(Entry entry) {
  if (closed_) return;
  Framed framed =
      FrameEntry(entry, stores_.scope.Clock().Random(), head_, stores_.config.record_bytes);
  const Step step{.from = std::exchange(head_, framed.to),
                  .to = framed.to,
                  .entry = std::make_shared<const Entry>(std::move(entry))};
  appending_.push_back(
      {.step = step, .at = stores_.scope.Clock().Elapsed(), .records = std::move(framed.records)});
  submitted_.Notify();
}

// This runs once the planner has had its turn, so its entries share a request and the broker's
// sync.
Task<Status> Committer::Append() {
  for (;;) {
    for (Submitted& entry : appending_) {
      for (const std::string& record : std::exchange(entry.records, {}))
        entry.reports.push_back(journal_.Send(record));
    }
    sent_.Notify();
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(submitted_));
  }
}

// A record counts if it and all before it landed right behind the claim. Any other report, a
// success included, leaves it open.
Task<Status> Committer::AwaitReports() {
  for (;;) {
    while (appending_.empty() || appending_.front().reports.empty())
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(sent_));
    Submitted& oldest = appending_.front();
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
    const Submitted& oldest = committed_.front();
    CO_RETURN_IF_ERROR(co_await Apply(oldest.step));
    placement_.Advance(*oldest.step.entry);
    applied_ = oldest.step.to;
    stores_.connectors.metrics.apply_seconds.Observe(
        absl::ToDoubleSeconds(stores_.scope.Clock().Elapsed() - oldest.at));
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
  // A server that gets only its new position need not wait for its turn.
  std::vector<std::vector<Task<Status>>> phases(1);
  for (const auto& phase : stores_.config.topology.Phases(step.entry.get())) {
    for (const size_t server : phase) {
      (writes[server].Count() == 0 ? phases.front() : phases.back())
          .push_back(stores_.followers[server]->Apply(step, writes[server]));
    }
    phases.emplace_back();
  }
  for (auto& applies : phases) CO_RETURN_IF_ERROR(co_await stores_.scope.All(std::move(applies)));
  co_return OkStatus();
}

}  // namespace cellsync

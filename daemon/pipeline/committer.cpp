#include "daemon/pipeline/committer.h"

#include <algorithm>
#include <utility>

#include "core/journal/chain.h"
#include "core/redis/writer.h"

namespace cellsync {

Committer::Committer(Stores& stores, const Installation& installation, Placement& placement,
                     Producer& journal, Flusher& flusher, Signal& progress)
    : stores_(stores),
      model_(installation.model),
      placement_(placement),
      journal_(journal),
      flusher_(flusher),
      progress_(progress),
      head_(installation.stored.position),
      applied_(head_),
      committed_seq_(installation.stored.seq),
      entries_on_(stores.followers.size()) {}

void Committer::Start() {
  stores_.scope.Spawn(AwaitReports());
  for (size_t server = 0; server < entries_on_.size(); ++server)
    stores_.scope.Spawn(ApplyTo(server));
}

bool Committer::IsFull() const {
  // Their records and commands take about as much again.
  constexpr size_t kMostInFlightBytes = size_t{32} << 20U;
  return in_flight_bytes_ >= kMostInFlightBytes ||
         flusher_.Bytes() + coming_bytes_ >= stores_.config.dirty_bytes;
}

// The commands are made now, while the rows are in the processor's cache.
void Committer::Submit(Entry entry) {
  if (closed_) return;
  Framed framed = FrameEntry(model_, entry, stores_.scope.Clock().Random(), head_,
                             stores_.config.journal_sizes);
  const Step step{.from = std::exchange(head_, framed.to),
                  .to = framed.to,
                  .entry = std::make_shared<const Entry>(std::move(entry))};
  Writer writer(model_, placement_);
  writer.WriteEntry(*step.entry);
  in_flight_.push_back({.step = step,
                        .at = stores_.scope.Clock().Elapsed(),
                        .dirty_bytes = Dirty::MostBytesFor(*step.entry),
                        .records = std::move(framed.records),
                        .writes = writer.Finish(),
                        .phases = stores_.config.topology.Phases(step.entry->move)});
  coming_bytes_ += in_flight_.back().dirty_bytes;
  in_flight_bytes_ += in_flight_.back().dirty_bytes;
}

void Committer::Append() {
  for (; sent_entries_ < applied_entries_ + in_flight_.size(); ++sent_entries_) {
    Submitted& entry = Numbered(sent_entries_);
    for (const std::string& record : std::exchange(entry.records, {}))
      entry.reports.push_back(journal_.Send(record));
  }
  sent_.Notify();
}

void Committer::Close() {
  closed_ = true;
  Append();
}

int64_t Committer::OffsetOf(size_t server) const {
  const uint64_t ahead = entries_on_[server] - applied_entries_;
  return ahead == 0 ? applied_.offset : in_flight_[ahead - 1].step.to.offset;
}

// A record counts if it and all before it landed right behind the claim. Any other report, a
// success included, leaves it open.
Task<Status> Committer::AwaitReports() {
  for (;;) {
    while (committed_entries_ == sent_entries_)
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(sent_));
    const Submitted& oldest = Numbered(committed_entries_);
    int64_t expected = oldest.step.from.offset;
    for (const auto& report : oldest.reports) {
      const auto offset = co_await report;
      CO_RETURN_IF_ERROR(stores_.scope.Alive());
      if (!offset.ok())
        co_return Surprise("appending to the journal: {}", Message(offset.status()));
      if (*offset != ++expected) co_return Surprise("another daemon has written to the journal");
    }
    flusher_.Add(oldest.step);
    coming_bytes_ -= oldest.dirty_bytes;
    const Entry& entry = *oldest.step.entry;
    stores_.connectors.metrics.CountEvents(entry, std::exchange(committed_seq_, entry.seq));
    ++committed_entries_;
    turn_changed_.Notify();
    progress_.Notify();
  }
}

// Each server goes at its own pace, so a cell can be several entries ahead of common.
Task<Status> Committer::ApplyTo(size_t server) {
  for (;;) {
    while (!IsTurnOf(server)) CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(turn_changed_));
    const Submitted& next = Numbered(entries_on_[server]);
    CO_RETURN_IF_ERROR(co_await stores_.followers[server]->Apply(next.step, next.writes[server]));
    ++entries_on_[server];
    turn_changed_.Notify();
    RetireApplied();
  }
}

// An entry goes through its phases in order, so that once an outcome can be read, its rows can too.
// A server that gets only its new position need not wait for that.
bool Committer::IsTurnOf(size_t server) {
  const uint64_t number = entries_on_[server];
  if (number == committed_entries_) return false;
  const Submitted& next = Numbered(number);
  for (const std::vector<size_t>& phase : next.phases) {
    if (next.writes[server].Count() == 0 || std::ranges::count(phase, server) > 0) break;
    if (std::ranges::any_of(phase, [&](size_t earlier) { return entries_on_[earlier] <= number; }))
      return false;
  }
  return true;
}

void Committer::RetireApplied() {
  for (; applied_entries_ < std::ranges::min(entries_on_); ++applied_entries_) {
    const Submitted& oldest = in_flight_.front();
    placement_.Advance(oldest.step.entry->move);
    applied_ = oldest.step.to;
    stores_.connectors.metrics.apply_seconds.Observe(
        absl::ToDoubleSeconds(stores_.scope.Clock().Elapsed() - oldest.at));
    in_flight_bytes_ -= oldest.dirty_bytes;
    in_flight_.pop_front();
    progress_.Notify();
  }
}

}  // namespace cellsync

#include "daemon/pipeline/committer.h"

#include <algorithm>
#include <utility>

#include "core/journal/chain.h"

namespace cellsync {

namespace {

// Timing costs Redis about as much as twenty rows.
constexpr uint64_t kPartsForOneTimed = 3;
constexpr size_t kPartsInOneTurn = 8;

bool HasCommands(const Follower::PartWrites& part) { return part.commands.Count() > 0; }

}  // namespace

Committer::Committer(Stores& stores, const Installation& installation, Placement& placement,
                     const IdState& ids, Producer& journal, Flusher& flusher, Signal& progress)
    : stores_(stores),
      model_(installation.model),
      placement_(placement),
      journal_(journal),
      flusher_(flusher),
      progress_(progress),
      ids_(model_, ids.count),
      outcomes_(model_, stores.config.keep_outcome, ids.withheld),
      applied_id_count_(ids.count),
      part_size_(stores.followers.size(), stores.config.exec_time),
      head_(installation.stored.position),
      applied_(head_),
      committed_seq_(installation.stored.seq),
      servers_(stores.followers.size()) {}

void Committer::Start() {
  stores_.scope.Spawn(AwaitReports());
  for (size_t server = 0; server < servers_.size(); ++server) stores_.scope.Spawn(ApplyTo(server));
}

bool Committer::IsFull() const {
  // Their records and commands take about as much again.
  constexpr size_t kMostInFlightBytes = size_t{32} << 20U;
  return in_flight_bytes_ >= kMostInFlightBytes ||
         flusher_.Bytes() + coming_bytes_ >= stores_.config.dirty_bytes;
}

IdCounts Committer::PossibleIdCounts() const {
  IdCounts counts{.least = applied_id_count_, .most = applied_id_count_};
  for (const Submitted& submitted : in_flight_) {
    const Entry& entry = *submitted.step.entry;
    counts.least -= std::min<uint64_t>(counts.least, entry.forgotten.size());
    counts.most += entry.outcomes.size();
  }
  return counts;
}

Task<Status> Committer::Submit(const std::shared_ptr<const Entry>& entry) {
  std::vector<Part> parts = PartsOf(*entry);
  CO_ASSIGN_OR_RETURN(EntryWrites writes, co_await MakeWrites(parts));
  if (closed_) co_return OkStatus();
  Framed framed = FrameEntry(model_, *entry, stores_.scope.Clock().Random(), head_,
                             stores_.config.journal_sizes);
  const Step step{.from = head_, .to = framed.to, .entry = entry};
  head_ = step.to;
  in_flight_.push_back({.step = step,
                        .at = stores_.scope.Clock().Elapsed(),
                        .dirty_bytes = Dirty::MostBytesFor(*step.entry),
                        .id_count = ids_.Count(),
                        .records = std::move(framed.records),
                        .parts = std::move(parts),
                        .writes = std::make_shared<EntryWrites>(std::move(writes)),
                        .phases = stores_.config.topology.Phases(step.entry->move)});
  coming_bytes_ += in_flight_.back().dirty_bytes;
  in_flight_bytes_ += in_flight_.back().dirty_bytes;
  co_return OkStatus();
}

Task<StatusOr<EntryWrites>> Committer::MakeWrites(const std::vector<Part>& parts) {
  EntryWrites writes(servers_.size(), std::vector<Follower::PartWrites>(parts.size()));
  for (const Part& part : parts) {
    AddPartWrites(model_, placement_, part, &ids_, writes);
    if (part_size_.IsWorthTiming(part.entry->part_weights[part.number])) {
      const bool is_timed = parts_worth_timing_++ % kPartsForOneTimed == 0;
      for (auto& of_server : writes) of_server[part.number].is_timed = is_timed;
    }
    if ((part.number + 1) % kPartsInOneTurn == 0)
      CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(absl::ZeroDuration()));
  }
  co_return writes;
}

void Committer::NoteTimes(size_t server, const Entry& entry,
                          std::span<const Follower::PartWrites> parts) {
  const std::vector<size_t>& weights = entry.part_weights;
  for (size_t number = 0; number < weights.size(); ++number) {
    const Follower::PartWrites& part = parts[number];
    // It is negative if someone has reset the server's statistics.
    if (part.is_timed && part.took >= absl::ZeroDuration())
      part_size_.Saw(server, weights[number], part.took);
  }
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
  if (!IsAwaited(server)) return servers_[server].offset_when_out;
  const uint64_t ahead = servers_[server].entries - applied_entries_;
  return ahead == 0 ? applied_.offset : in_flight_[ahead - 1].step.to.offset;
}

bool Committer::PutOut(size_t server) {
  for (uint64_t number = servers_[server].entries; number < applied_entries_ + in_flight_.size();
       ++number) {
    const Submitted& submitted = Numbered(number);
    // Otherwise the finder would send readers to a cell that lacks the rows.
    if (submitted.step.entry->move && submitted.phases[0][0] == server) return false;
  }
  servers_[server].offset_when_out = OffsetOf(server);
  servers_[server].is_returning = false;
  ++servers_[server].outages;
  ++outages_;
  stores_.out.insert(server);
  settles_withheld_ = false;
  turn_changed_.Notify();
  RetireApplied();
  progress_.Notify();
  return true;
}

Position Committer::AwaitReturn(size_t server) {
  servers_[server].is_returning = true;
  servers_[server].entries = applied_entries_;
  return applied_;
}

bool Committer::TakeBack(size_t server) {
  if (!std::exchange(servers_[server].is_returning, false)) return false;
  stores_.out.erase(server);
  turn_changed_.Notify();
  progress_.Notify();
  return true;
}

void Committer::SettleWithheld() {
  settles_withheld_ = true;
  turn_changed_.Notify();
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
    if (settles_withheld_ && server == placement_.Servers().common) {
      CO_RETURN_IF_ERROR(co_await WriteSettled());
    } else if (IsTurnOf(server)) {
      CO_RETURN_IF_ERROR(co_await ApplyNext(server));
    } else {
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(turn_changed_));
    }
  }
}

// It keeps what it needs, since the entry is retired if the server is put out meanwhile.
Task<Status> Committer::ApplyNext(size_t server) {
  Server& own = servers_[server];
  const Submitted& next = Numbered(own.entries);
  const Step step = next.step;
  const std::shared_ptr<EntryWrites> of_all = next.writes;
  std::vector<Follower::PartWrites>& writes = (*of_all)[server];
  if (server == placement_.Servers().common) {
    const CellSet lacking = CellsLacking(own.entries);
    for (const Part& part : next.parts)
      outcomes_.WritePart(part, lacking, writes[part.number].commands);
  }
  const uint64_t outages = own.outages;
  const Status status = co_await stores_.followers[server]->Apply(step, writes);
  if (own.outages != outages) co_return stores_.scope.Alive();
  CO_RETURN_IF_ERROR(status);
  NoteTimes(server, *step.entry, writes);
  ++own.entries;
  turn_changed_.Notify();
  RetireApplied();
  co_return OkStatus();
}

Task<Status> Committer::WriteSettled() {
  settles_withheld_ = false;
  Follower& common = *stores_.followers[placement_.Servers().common];
  const uint64_t ahead = servers_[common.Server()].entries - applied_entries_;
  const std::string position =
      common.PositionText(ahead == 0 ? applied_ : in_flight_[ahead - 1].step.to);
  Commands writes;
  outcomes_.Settle(writes);
  const Status status = co_await common.Swap(position, position, writes);
  co_return status;
}

CellSet Committer::CellsLacking(uint64_t number) const {
  CellSet cells = 0;
  for (const size_t server : stores_.out) {
    if (servers_[server].entries <= number) cells |= placement_.Servers().CellsOn(server);
  }
  return cells;
}

// An entry goes through its phases in order, so that once an outcome can be read, its rows can too.
// A server that gets only its new position need not wait for that.
bool Committer::IsTurnOf(size_t server) {
  const uint64_t number = servers_[server].entries;
  if (number == committed_entries_ || stores_.out.contains(server)) return false;
  const Submitted& next = Numbered(number);
  const bool shows_outcomes =
      server == placement_.Servers().common && !next.step.entry->repeated.empty();
  if (!shows_outcomes && std::ranges::none_of((*next.writes)[server], HasCommands)) return true;
  const auto lacks_it = [&](size_t other) {
    return servers_[other].entries <= number && !stores_.out.contains(other);
  };
  for (const std::vector<size_t>& phase : next.phases) {
    if (std::ranges::count(phase, server) > 0) break;
    if (std::ranges::any_of(phase, lacks_it)) return false;
  }
  return true;
}

void Committer::RetireApplied() {
  uint64_t least = committed_entries_;
  for (size_t server = 0; server < servers_.size(); ++server) {
    if (IsAwaited(server)) least = std::min(least, servers_[server].entries);
  }
  for (; applied_entries_ < least; ++applied_entries_) {
    const Submitted& oldest = in_flight_.front();
    placement_.Advance(oldest.step.entry->move);
    applied_ = oldest.step.to;
    applied_id_count_ = oldest.id_count;
    stores_.connectors.metrics.apply_seconds.Observe(
        absl::ToDoubleSeconds(stores_.scope.Clock().Elapsed() - oldest.at));
    in_flight_bytes_ -= oldest.dirty_bytes;
    in_flight_.pop_front();
    progress_.Notify();
  }
}

}  // namespace cellsync

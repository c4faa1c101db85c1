#include "core/plan/planner.h"

#include <utility>

#include "core/plan/event_runner.h"

namespace cellsync {
namespace {

using FactKind = FactId::Kind;

constexpr size_t kBatchBytes = size_t{8} << 20U;
// Past this many rounds of fetching, what is decided goes out rather than wait for the rest.
constexpr int kPatientRounds = 6;

constexpr size_t kEntriesInWindow = 4;
constexpr size_t kEventsWantedAtOnce = 16;
constexpr size_t kLeastForgotten = 2000;

// Redis takes about twice as long over an index as over the row.
size_t OpsOf(const Event& event) {
  size_t ops = event.id || event.ops.empty() ? 1 : 0;
  for (const Op& op : event.ops) ops += 1 + (2 * op.table->indexes.size());
  return ops;
}

// The `seq` in an id's stamp.
std::optional<uint64_t> SeqOf(const Value& stamp) {
  return stamp ? ToNumber<uint64_t>(Split(*stamp, ' ').back()) : std::nullopt;
}

}  // namespace

std::string IdStamp(const Remembered& remembered) {
  return fmt::format("{} {}", remembered.published_ms, remembered.seq);
}

Planner::Planner(const Model& model, Settings settings, Progress progress)
    : model_(model),
      settings_(std::move(settings)),
      facts_(model, settings_.cache_bytes),
      ledger_(model, facts_, std::move(progress.sequences)),
      circumstances_{.session = settings_.session, .random = settings_.random},
      seq_(progress.seq),
      cursors_(std::move(progress.cursors)),
      lookahead_(kEntriesInWindow * settings_.batch_ops) {}

void Planner::Forget(std::vector<Remembered> expired) {
  std::ranges::move(expired, std::back_inserter(to_forget_));
}

void Planner::Add(Event event) {
  waiting_ops_ += OpsOf(event);
  waiting_bytes_ += event.bytes;
  waiting_.push_back(std::move(event));
}

bool Planner::Full() const {
  return waiting_ops_ >= kEntriesInWindow * settings_.batch_ops || waiting_bytes_ >= kBatchBytes;
}

void Planner::Begin(absl::Time now, uint64_t applied) {
  facts_.BeginEntry(applied);
  circumstances_.now = now;
  circumstances_.settled.clear();
  rounds_ = 0;
  entry_events_ = 0;
  outcome_bytes_ = 0;
  entry_ops_ = 0;
  has_forgotten_ = false;
}

std::vector<Read> Planner::Advance() {
  work_before_round_ = ledger_.Work();
  has_forgotten_ = has_forgotten_ || ForgetExpired();
  // Most reads can be told from the events alone, which saves running them twice.
  while (wanted_ < waiting_.size()) wanted_ = WantAddressed(wanted_);
  if (scout_ && !scout_->Explore()) scout_.reset();
  ++rounds_;
  if (std::vector<Read> reads = facts_.TakeReads(); !reads.empty()) return reads;

  while (!waiting_.empty() && entry_ops_ < settings_.batch_ops && !BatchIsFull()) {
    if (entry_events_ % kEventsWantedAtOnce == 0) {
      // Only to bring the facts into the processor's cache: the first event's reads must come
      // first.
      WantAddressed(0);
      facts_.ForgetReads();
    }
    if (Decide(waiting_.front()) == Verdict::kNeedsFacts) {
      if (rounds_ > kPatientRounds && entry_events_ > 0) break;
      AskForLaterEvents();
      return facts_.TakeReads();
    }
    ConsumeFirst();
  }
  return {};
}

std::vector<Read> Planner::Gather(std::vector<Change>& rows) {
  for (Change& row : rows) row.after = facts_.Get(FactId::OfRow(model_.tables[row.table], row.key));
  std::vector<Read> reads = facts_.TakeReads();
  if (reads.empty()) std::erase_if(rows, [](const Change& row) { return !row.after; });
  return reads;
}

Entry Planner::Finish() {
  ledger_.MoveInto(entry_);
  entry_.seq = seq_;
  for (const auto& [source, consumption] : std::exchange(consumed_, {})) {
    const Partition partition{.topic = settings_.topics[source.first], .number = source.second};
    Cursor& cursor = cursors_[partition];
    cursor.next = consumption.next;
    if (consumption.last) cursor.SetLast(*consumption.last);
    entry_.cursors[partition] = cursor;
  }
  const bool was_cut_short = !waiting_.empty() && entry_ops_ < settings_.batch_ops;
  lookahead_ = std::min(2 * (was_cut_short ? entry_events_ + 1 : lookahead_),
                        kEntriesInWindow * settings_.batch_ops);
  scout_.reset();
  return std::exchange(entry_, {});
}

size_t Planner::WantAddressed(size_t first) {
  const size_t end = std::min(first + kEventsWantedAtOnce, waiting_.size());
  std::vector<FactId> wanted;
  wanted.reserve(4 * kEventsWantedAtOnce);
  for (size_t i = first; i < end; ++i) {
    const Event& event = waiting_[i];
    if (event.id) wanted.push_back(FactId::OfEvent(FactKind::kIdStamp, *event.id));
    for (const Op& op : event.ops) {
      if (op.verb == Op::Verb::kInsert) continue;
      const FactKind kind = op.address.unique ? FactKind::kUniqueOwner : FactKind::kRow;
      wanted.push_back(
          FactId::Of(kind, op.table->id, op.address.unique.value_or(0), op.address.text));
    }
  }
  facts_.Want(wanted);
  return end;
}

bool Planner::ForgetExpired() {
  const size_t count = std::min(to_forget_.size(), std::max(kLeastForgotten, settings_.batch_ops));
  const uint64_t misses = facts_.Misses();
  for (size_t i = 0; i < count; ++i)
    facts_.Get(FactId::OfEvent(FactKind::kIdStamp, to_forget_[i].id));
  if (facts_.Misses() > misses) return false;
  for (size_t i = 0; i < count; ++i, to_forget_.pop_front()) {
    Remembered& expired = to_forget_.front();
    entry_.forgotten_through = expired.seq;
    const FactId stamp = FactId::OfEvent(FactKind::kIdStamp, expired.id);
    // The id may have been used again since.
    if (SeqOf(facts_.GetText(stamp)) != expired.seq) continue;
    facts_.Put(stamp, {});
    entry_.forgotten.push_back(std::move(expired.id));
  }
  return true;
}

// Work counts too, since a rejected event can take long and leave nothing.
bool Planner::BatchIsFull() const {
  constexpr size_t kWorkPerOp = 10;
  return ledger_.Changes().size() >= 2 * settings_.batch_ops ||
         ledger_.Bytes() + outcome_bytes_ >= kBatchBytes ||
         ledger_.Work() - work_before_round_ >= kWorkPerOp * settings_.batch_ops;
}

Planner::Verdict Planner::Decide(Event& event) {
  if (event.record.marks_end) return Verdict::kDecided;
  const uint64_t misses = facts_.Misses();
  if (event.id && IsRepeat(event)) {
    const Value outcome = facts_.GetText(FactId::OfEvent(FactKind::kOutcome, *event.id));
    if (facts_.Misses() > misses) return Verdict::kNeedsFacts;
    outcome_bytes_ += outcome ? outcome->size() : 0;
    entry_.repeated.push_back({.id = *event.id, .outcome = outcome.value_or("")});
    return Verdict::kDecided;
  }
  const Ledger::Mark start = ledger_.Here();
  EventRunner runner(model_, facts_, ledger_, circumstances_, event);
  Fault fault = event.fault ? event.fault : runner.Run();
  if (fault || facts_.Misses() > misses) ledger_.RollBack(start);
  if (facts_.Misses() > misses) {
    if (rounds_ > kPatientRounds) scout_.emplace(model_, facts_, runner.TakeLeads());
    return Verdict::kNeedsFacts;
  }
  const std::string keys = event.id && !fault ? runner.KeysJson() : "";
  Conclude(event, std::move(fault), keys);
  return Verdict::kDecided;
}

// An id guards until it is forgotten. Records' timestamps play no part: producers' clocks can be
// anywhere.
bool Planner::IsRepeat(const Event& event) {
  return static_cast<bool>(facts_.Get(FactId::OfEvent(FactKind::kIdStamp, event.id.value_or(""))));
}

void Planner::Conclude(const Event& event, Fault fault, const std::string& keys) {
  ++seq_;
  const EventRecord& record = event.record;
  const int64_t now_ms = absl::ToUnixMillis(circumstances_.now);
  if (event.id) {
    Remembered remembered{
        .id = *event.id,
        .seq = seq_,
        .published_ms = std::min(record.published_ms, now_ms),
        .decided_ms = now_ms,
        .outcome = fault ? RejectedOutcome(seq_, *fault) : AppliedOutcome(seq_, keys)};
    facts_.Put(FactId::OfEvent(FactKind::kIdStamp, *event.id), TextFact(IdStamp(remembered)));
    facts_.Put(FactId::OfEvent(FactKind::kOutcome, *event.id), TextFact(remembered.outcome));
    outcome_bytes_ += remembered.outcome.size();
    entry_.outcomes.push_back(std::move(remembered));
  }
  if (fault) {
    entry_.rejected.push_back(
        {.partition = {.topic = settings_.topics[record.topic], .number = record.partition},
         .offset = record.offset,
         .seq = seq_,
         .decided_ms = now_ms,
         .code = std::string(CodeName(fault->code)),
         .message = std::move(fault->message),
         .payload = record.payload});
  }
}

// Runs the rest of the batch on guesses, only to see what it reads.
void Planner::AskForLaterEvents() {
  const Ledger::Mark start = ledger_.Here();
  for (size_t i = 0; i < std::min(waiting_.size(), lookahead_) && !BatchIsFull(); ++i) {
    const Event& event = waiting_[i];
    if (event.id && IsRepeat(event)) {
      facts_.Get(FactId::OfEvent(FactKind::kOutcome, *event.id));
      continue;
    }
    const Ledger::Mark before_event = ledger_.Here();
    if (EventRunner(model_, facts_, ledger_, circumstances_, event).Run())
      ledger_.RollBack(before_event);
  }
  ledger_.RollBack(start);
}

void Planner::ConsumeFirst() {
  Event& event = waiting_.front();
  const size_t ops = OpsOf(event);
  ++entry_events_;
  entry_ops_ += ops;
  wanted_ -= std::min<size_t>(wanted_, 1);
  waiting_ops_ -= ops;
  waiting_bytes_ -= event.bytes;
  EventRecord& record = event.record;
  Consumption& consumption = consumed_[{record.topic, record.partition}];
  consumption.next = record.marks_end ? record.offset : record.offset + 1;
  if (!record.marks_end) consumption.last = std::move(record);
  waiting_.pop_front();
}

}  // namespace cellsync

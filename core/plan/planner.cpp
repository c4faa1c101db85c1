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

// Redis takes about twice as long over an index as over the row.
size_t OpsOf(const Event& event) {
  size_t ops = event.id || event.ops.empty() ? 1 : 0;
  for (const Op& op : event.ops) ops += 1 + (2 * op.table->indexes.size());
  return ops;
}

size_t BytesOf(const Event& event) {
  size_t bytes = event.record.payload ? event.record.payload->size() : 0;
  for (const Op& op : event.ops) {
    for (const Assignment& assignment : op.assignments)
      bytes += assignment.value ? assignment.value->size() : 0;
  }
  return bytes;
}

}  // namespace

std::string IdStamp(const Remembered& remembered) {
  return fmt::format("{} {}", remembered.published_ms, remembered.seq);
}

Planner::Planner(const Model& model, Settings settings, Progress progress)
    : model_(model),
      settings_(std::move(settings)),
      facts_(settings_.cache_bytes),
      ledger_(model, facts_, std::move(progress.sequences)),
      circumstances_{.now = {}, .random = std::mt19937_64(settings_.seed)},
      seq_(progress.seq),
      cursors_(std::move(progress.cursors)) {}

void Planner::Add(Event event) {
  waiting_ops_ += OpsOf(event);
  waiting_bytes_ += BytesOf(event);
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
  entry_ops_ = 0;
}

std::vector<Read> Planner::Advance() {
  if (rounds_++ == 0) {
    for (const Remembered& expired : to_forget_)
      facts_.Get(FactId::OfEvent(FactKind::kIdStamp, expired.id));
    // Most reads can be told from the events alone, which saves running them twice.
    while (wanted_ < waiting_.size()) wanted_ = WantAddressed(wanted_);
    if (std::vector<Read> reads = facts_.TakeReads(); !reads.empty()) return reads;
  }
  ForgetExpired();
  for (size_t warm = 0; !waiting_.empty() && entry_ops_ < settings_.batch_ops && !BatchIsFull();
       --warm) {
    if (warm == 0) warm = WantAddressed(0);
    Event& event = waiting_.front();
    const size_t ops = OpsOf(event);
    const size_t bytes = BytesOf(event);
    if (Decide(event) == Verdict::kNeedsFacts) {
      if (rounds_ > kPatientRounds && !entry_.cursors.empty()) break;
      AskForLaterEvents();
      return facts_.TakeReads();
    }
    Consume(event.record);
    entry_ops_ += ops;
    wanted_ -= std::min<size_t>(wanted_, 1);
    waiting_ops_ -= ops;
    waiting_bytes_ -= bytes;
    waiting_.pop_front();
  }
  return {};
}

std::vector<Read> Planner::Gather(Move& move) {
  for (Change& row : move.rows)
    row.after = facts_.Get(FactId::OfRow(model_.tables[row.table], row.key));
  std::vector<Read> reads = facts_.TakeReads();
  if (reads.empty()) std::erase_if(move.rows, [](const Change& row) { return !row.after; });
  return reads;
}

Entry Planner::Finish() {
  ledger_.MoveInto(entry_);
  entry_.seq = seq_;
  cursor_ = nullptr;
  for (const auto& [partition, cursor] : entry_.cursors) cursors_[partition] = cursor;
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

void Planner::ForgetExpired() {
  for (Remembered& expired : std::exchange(to_forget_, {})) {
    entry_.forgotten_through = expired.seq;
    const FactId stamp = FactId::OfEvent(FactKind::kIdStamp, expired.id);
    // The id may have been used again since.
    if (facts_.GetText(stamp) != IdStamp(expired)) continue;
    facts_.Put(stamp, {});
    entry_.forgotten.push_back(std::move(expired.id));
  }
}

bool Planner::BatchIsFull() const {
  return ledger_.Changes().size() >= 2 * settings_.batch_ops || ledger_.Bytes() >= kBatchBytes;
}

Planner::Verdict Planner::Decide(Event& event) {
  if (event.record.marks_end) return Verdict::kDecided;
  const uint64_t misses = facts_.Misses();
  if (event.id && IsRepeat(event)) {
    const Value outcome = facts_.GetText(FactId::OfEvent(FactKind::kOutcome, *event.id));
    if (facts_.Misses() > misses) return Verdict::kNeedsFacts;
    entry_.repeated.push_back({.id = *event.id, .outcome = outcome.value_or("")});
    return Verdict::kDecided;
  }
  const Ledger::Mark start = ledger_.Here();
  EventRunner runner(model_, facts_, ledger_, circumstances_, event);
  Fault fault = event.fault ? event.fault : runner.Run();
  if (fault || facts_.Misses() > misses) ledger_.RollBack(start);
  if (facts_.Misses() > misses) return Verdict::kNeedsFacts;
  const std::string keys = event.id && !fault ? runner.KeysJson() : "";
  Conclude(event, std::move(fault), keys);
  return Verdict::kDecided;
}

bool Planner::IsRepeat(const Event& event) {
  const Value stamp = facts_.GetText(FactId::OfEvent(FactKind::kIdStamp, event.id.value_or("")));
  if (!stamp) return false;
  const int64_t first_ms = ToNumber(Split(*stamp, ' ')[0]).value_or(0);
  return absl::Milliseconds(event.record.published_ms) - absl::Milliseconds(first_ms) <=
         settings_.remember;
}

void Planner::Conclude(Event& event, Fault fault, const std::string& keys) {
  ++seq_;
  EventRecord& record = event.record;
  const int64_t now_ms = absl::ToUnixMillis(circumstances_.now);
  if (event.id) {
    Remembered remembered{
        .id = *event.id,
        .seq = seq_,
        .published_ms = record.published_ms,
        .decided_ms = now_ms,
        .outcome = fault ? RejectedOutcome(seq_, *fault) : AppliedOutcome(seq_, keys)};
    facts_.Put(FactId::OfEvent(FactKind::kIdStamp, *event.id), TextFact(IdStamp(remembered)));
    facts_.Put(FactId::OfEvent(FactKind::kOutcome, *event.id), TextFact(remembered.outcome));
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
         .payload = std::move(record.payload)});
  }
}

// Runs the rest of the batch on guesses, only to see what it reads.
void Planner::AskForLaterEvents() {
  const Ledger::Mark start = ledger_.Here();
  for (const Event& event : waiting_) {
    if (BatchIsFull()) break;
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

void Planner::Consume(const EventRecord& record) {
  if (cursor_ == nullptr || cursor_of_ != std::pair(record.topic, record.partition)) {
    const Partition partition{.topic = settings_.topics[record.topic], .number = record.partition};
    cursor_ = &entry_.cursors.try_emplace(partition, cursors_[partition]).first->second;
    cursor_of_ = {record.topic, record.partition};
  }
  if (record.marks_end) {
    cursor_->next = record.offset;
  } else {
    *cursor_ = {
        .next = record.offset + 1, .last = record.offset, .last_published_ms = record.published_ms};
  }
}

}  // namespace cellsync

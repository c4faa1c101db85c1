#include "core/plan/planner.h"

#include <utility>

#include "core/model/row_keys.h"
#include "core/plan/absorb.h"
#include "core/plan/event_runner.h"
#include "core/plan/foresight.h"
#include "core/plan/residence.h"
#include "core/routines/library.h"
#include "core/turns/hazards.h"

namespace cellsync {
namespace {

constexpr size_t kMostWaitingOps = 12'000;
constexpr size_t kMostWaitingBytes = size_t{8} << 20U;
constexpr size_t kMostLearntBytes = size_t{32} << 20U;
// Past this many rounds of fetching, what is decided goes out rather than wait for the rest.
constexpr int kPatientRounds = 6;
// Each wait is a round of reading from PostgreSQL. Past this many, it does better to decide.
constexpr int kMostColdWaits = 20;

// However long an EXEC may be: a flush cannot end inside an entry, and so cannot limit its churn.
constexpr size_t kHeaviestGroup = 8000;
constexpr size_t kEntriesInWindow = 4;

// Such an event seldom reads more than AskAhead has asked for.
bool NamesItsRows(const Event& event) {
  return std::ranges::all_of(event.ops, [](const Op& op) {
    return (op.verb == Op::Verb::kUpdate || op.verb == Op::Verb::kUpsert) && !op.address.unique;
  });
}

// Redis takes about twice as long over an index as over the row.
size_t OpsOf(const Event& event) {
  size_t ops = event.id || event.ops.empty() ? 1 : 0;
  constexpr size_t kOpsLikeOneCall = 4;
  for (const Op& op : event.ops)
    ops += op.table != nullptr ? 1 + (2 * op.table->indexes.size()) : kOpsLikeOneCall;
  return ops;
}

}  // namespace

Planner::Planner(const Model& model, Settings settings, Progress progress)
    : model_(model),
      settings_(std::move(settings)),
      library_(routine::CompileLibrary(model)),
      facts_(model, settings_.cache_bytes),
      ledger_(model, facts_, std::move(progress.sequences)),
      builder_(model, facts_),
      ids_(facts_, ledger_, builder_),
      circumstances_{.session = settings_.session, .random = settings_.random},
      seq_(progress.seq),
      cursors_(std::move(progress.cursors)),
      window_ops_(std::min(kEntriesInWindow * settings_.batch_ops, kMostWaitingOps)),
      held_(settings_.held_limits),
      awaiting_rows_(settings_.held_limits),
      lookahead_(window_ops_) {}

void Planner::PrepareCalls(Event& event) const {
  for (Op& op : event.ops) {
    if (op.verb != Op::Verb::kCall) continue;
    const routine::Routine* called = library_->listed[op.function - model_.functions.data()];
    op.is_for_postgres = called == nullptr || called->always_hands_over;
    if (library_->uses_random && !event.seed)
      event.seed = std::ldexp(static_cast<double>(settings_.random() >> 12U), -52);
  }
}

void Planner::Add(Event event) {
  if (!model_.functions.empty()) PrepareCalls(event);
  // Earlier events of its partition may still be on their way there.
  if (waiting_.empty() && held_.Holds(event)) return held_.Hold(std::move(event));
  if (waiting_.empty() && awaiting_rows_.Holds(event)) return awaiting_rows_.Hold(std::move(event));
  CountAsWaiting(event);
  waiting_.push_back(std::move(event));
}

void Planner::CountAsWaiting(const Event& event) {
  waiting_ops_ += OpsOf(event);
  waiting_bytes_ += event.bytes;
}

bool Planner::Full() const {
  return waiting_ops_ >= window_ops_ || waiting_bytes_ >= kMostWaitingBytes || held_.IsFull() ||
         awaiting_rows_.IsFull();
}

void Planner::SetTime(absl::Time now) {
  circumstances_.now = now;
  circumstances_.settled.clear();
  now_ms_ = absl::ToUnixMillis(now);
}

void Planner::Begin(uint64_t applied, size_t part_weight, size_t most_bytes) {
  facts_.BeginEntry(applied);
  part_weight_ = part_weight;
  most_bytes_ = std::min(most_bytes, settings_.batch_bytes);
  is_loading_ = false;
  rounds_ = 0;
  entry_events_ = 0;
  entry_ops_ = 0;
  rejected_bytes_ = 0;
  is_cut_short_ = false;
  has_advanced_ = false;
}

std::vector<Read> Planner::Advance() {
  work_before_round_ = ledger_.Work();
  if (!has_advanced_) ids_.ForgetExpired();
  has_advanced_ = true;
  ids_.AnswerOwed();
  facts_.WantLacking();
  AskAhead(model_, *library_, waiting_, wanted_, facts_);
  wanted_ = waiting_.size();
  if (scout_ && !scout_->Explore()) scout_.reset();
  ++rounds_;
  if (std::vector<Read> reads = facts_.TakeReads(); !reads.empty()) return reads;
  while (!waiting_.empty() && CanGrow()) {
    WarmAhead(waiting_, facts_);
    const Result result = DecideFirst();
    if (result == Result::kDecided) ConsumeFirst();
    if (result != Result::kNeedsFacts) {
      is_cut_short_ = HasWorkedEnough();
      // Those of later events, which should share the round in PostgreSQL.
      if (result == Result::kHeld && facts_.HasReads()) return facts_.TakeReads();
    } else if (rounds_ > kPatientRounds && entry_events_ > 0) {
      is_cut_short_ = true;
    } else {
      // A wrong bet costs one more round.
      AskForLaterEvents(lookahead_, rounds_ <= 2 && !NamesItsRows(waiting_.front()));
      return facts_.TakeReads();
    }
  }
  if (waiting_.empty()) rounds_ = 0;
  return {};
}

std::vector<Read> Planner::Load(ColdAnswer& answer) {
  is_loading_ = true;
  builder_.Draft().loaded = LoadFamilies(model_, answer, facts_);
  return facts_.TakeReads();
}

std::vector<std::pair<HeldEvents::Source, Cursor>> Planner::ResumeAfterLoad() {
  // They ask again for what they still lack.
  facts_.ForgetWanted();
  HeldEvents::Released released = awaiting_rows_.ReleaseAll();
  std::vector<std::pair<HeldEvents::Source, Cursor>> rewinds;
  for (const HeldEvents::Source& source : released.shed) {
    const EventRecord& kept =
        std::ranges::find(released.events, source, HeldEvents::SourceOf)->record;
    rewinds.emplace_back(source, Cursor{.next = kept.offset + 1}).second.SetLast(kept);
  }
  Resume(std::move(released));
  return rewinds;
}

void Planner::Evict(std::vector<Family> families, int64_t flushed) {
  EvictFamilies(model_, families, facts_);
  builder_.Draft().evicted = std::move(families);
  builder_.Draft().flushed = flushed;
}

std::vector<Read> Planner::Build(const BuildStep& step) {
  const uint64_t misses = facts_.Misses();
  facts_.BeginEvent();
  std::vector<Change> rows;
  for (const PackedRow& stored : step.rows) {
    const Table& table = model_.tables[step.table];
    Change row{.table = table.id, .key = RowKey(table, stored)};
    row.is_cold = table.family && !facts_.IsResident(table, row.key);
    row.after = row.is_cold ? stored : facts_.Peek(FactRef::OfRow(table, row.key)).value_or(stored);
    if (row.after) rows.push_back(std::move(row));
  }
  for (const auto& [id, amount] : step.additions) facts_.Ask(id);
  if (facts_.Misses() > misses) return facts_.TakeReads();

  for (const auto& [id, amount] : step.additions) ledger_.AddToTotal(id, amount);
  if (step.starts_filling) {
    ledger_.StartUnbuiltCounters();
    // A new table's last id has yet to reach Redis.
    for (size_t i = 0; i < Sequences().size(); ++i) ledger_.Set(i, Sequences()[i]);
  }
  builder_.AddEvent(0, ledger_);
  Entry& entry = builder_.Draft();
  entry.swept = step.swept;
  entry.counted = step.counted;
  entry.refreshed = std::move(rows);
  return {};
}

// An op that changes nothing still tells its producer that the row can be read.
CellSet Planner::CellsOf(const std::vector<Change>& changes, std::span<const Op> ops) const {
  const Placement* placement = settings_.placement;
  if (placement == nullptr) return 0;
  CellSet cells = 0;
  for (const Change& change : changes)
    cells |= placement->CellSetOf(model_.tables[change.table], change.key);
  for (const Op& op : ops) {
    if (op.table != nullptr && !op.address.unique && !op.address.text.empty())
      cells |= placement->CellSetOf(*op.table, op.address.text);
  }
  return cells;
}

std::vector<Read> Planner::FindRepeats(std::vector<Handed>& events) {
  TextSet seen;
  for (Handed& handed : events) {
    const std::optional<std::string>& id = handed.event.id;
    handed.is_repeat = id && (ids_.FirstSeq(*id) || !seen.insert(*id).second);
  }
  return facts_.TakeReads();
}

std::vector<HeldEvents::Source> Planner::Resume(HeldEvents::Released released) {
  std::deque<Event> later = std::exchange(waiting_, {});
  waiting_ops_ = waiting_bytes_ = wanted_ = 0;
  for (Event& event : released.events) Add(std::move(event));
  for (Event& event : later) {
    if (std::ranges::count(released.shed, HeldEvents::SourceOf(event)) == 0) Add(std::move(event));
  }
  return std::move(released.shed);
}

std::vector<Read> Planner::Absorb(const Turn& turn, const InboxPage& page) {
  const uint64_t misses = facts_.Misses();
  const std::span verdicts =
      std::span(turn.events.verdicts).first(page.is_last ? turn.events.verdicts.size() : 0);
  for (const Verdict& verdict : verdicts) {
    const auto first_seq =
        verdict.is_repeat && verdict.id ? ids_.FirstSeq(*verdict.id) : std::nullopt;
    if (first_seq) ids_.AskForOutcome(*verdict.id, *first_seq);
  }
  facts_.BeginEvent();
  const Ledger::Mark start = ledger_.Here();
  Absorbed absorbed = AbsorbPage(model_, turn, page, facts_, ledger_);
  if (facts_.Misses() > misses) {
    ledger_.RollBack(start);
    return facts_.TakeReads();
  }
  builder_.AddEvent(0, ledger_);
  builder_.Draft().absorbed = std::move(absorbed);
  // Nothing says which rows belong to one transaction, so Redis takes them all together.
  part_weight_ = std::numeric_limits<size_t>::max();
  const CellSet cells =
      turn.absorbed_through == kBeforeAllPlaces ? CellsOf(page.changes) : kAllCells;
  for (const Verdict& verdict : verdicts) AbsorbVerdict(verdict, cells);
  if (!page.is_last) return {};
  builder_.Draft().cursors = turn.events.cursors;
  for (const auto& [partition, cursor] : turn.events.cursors) cursors_[partition] = cursor;
  return {};
}

void Planner::AbsorbVerdict(const Verdict& verdict, CellSet cells) {
  if (verdict.is_repeat) {
    const std::string id = verdict.id.value_or("");
    if (const auto first_seq = ids_.FirstSeq(id)) DecideRepeat(id, 0, *first_seq);
    return;
  }
  ++seq_;
  if (verdict.id) {
    Remembered outcome = verdict.AsRemembered(seq_);
    outcome.cells = verdict.fault ? 0 : cells;
    ids_.Remember(0, {}, std::move(outcome));
  }
  if (verdict.fault) builder_.Draft().rejected.push_back(verdict.AsRejected(seq_));
}

void Planner::Abandon() {
  facts_.AbandonEntry();
  scout_.reset();
}

std::optional<Entry> Planner::Finish() {
  const Entry& draft = builder_.Draft();
  const bool has_decided_nothing =
      has_advanced_ && consumed_.empty() && draft.forgotten.empty() && draft.answered.empty();
  if (has_decided_nothing || (is_loading_ && draft.loaded.empty())) {
    Abandon();
    return std::nullopt;
  }
  const bool has_left_some = !waiting_.empty() && entry_ops_ < settings_.batch_ops;
  Entry entry = builder_.Finish(part_weight_);
  entry.seq = seq_;
  entry.sequences = ledger_.TakeSequences();
  for (const auto& [source, consumption] : std::exchange(consumed_, {})) {
    const Partition partition{.topic = settings_.topics[source.first], .number = source.second};
    Cursor& cursor = cursors_[partition];
    cursor.next = consumption.next;
    if (consumption.last) cursor.SetLast(*consumption.last);
    entry.cursors[partition] = cursor;
  }
  if (has_advanced_)
    lookahead_ = std::min(2 * (has_left_some ? entry_events_ + 1 : lookahead_), window_ops_);
  scout_.reset();
  return entry;
}

// A group of tied events is one EXEC however large it is, so the entry ends when one fills a part.
bool Planner::EntryIsFull() const {
  if (entry_events_ == 0) return false;
  const Entry& entry = builder_.Draft();
  return entry_ops_ >= settings_.batch_ops ||
         builder_.HeaviestGroup() >= std::min(part_weight_, kHeaviestGroup) ||
         builder_.Bytes() + rejected_bytes_ >= most_bytes_ ||
         entry.outcomes.size() >= KnownIds::kMostInEntry ||
         facts_.BytesLearntInEntry() >= kMostLearntBytes;
}

// For one turn of the loop. A rejected event can take long and leave nothing.
bool Planner::HasWorkedEnough() const {
  return ledger_.Work() - work_before_round_ >= 2 * window_ops_;
}

Planner::Result Planner::DecideFirst() {
  Event& event = waiting_.front();
  for (HeldEvents* queues : {&held_, &awaiting_rows_}) {
    if (!queues->Holds(event)) continue;
    queues->Hold(TakeFirst());
    return Result::kHeld;
  }
  if (event.record.marks_end) return Result::kDecided;
  facts_.BeginEvent();
  const uint64_t misses = facts_.Misses();
  if (const auto first_seq = event.id ? ids_.FirstSeq(*event.id, event.id_hint) : std::nullopt)
    return DecideRepeat(*event.id, event.record.key_hash, *first_seq);
  const size_t wants = facts_.WantedCount();
  facts_.ForgetBeyondReach();
  const Ledger::Mark start = ledger_.Here();
  const bool has_call = !model_.functions.empty() && event.HasCall();
  // The library may have changed since the event came.
  if (has_call) PrepareCalls(event);
  const bool is_counted = has_call && settings_.call_counts != nullptr;
  const absl::Duration began = is_counted ? settings_.stopwatch() : absl::ZeroDuration();
  EventRunner runner(model_, *library_, facts_, ledger_, circumstances_, event);
  Fault fault = event.fault ? event.fault : event.ExpiryAt(now_ms_);
  if (!fault) fault = runner.Run();
  if (fault || facts_.Misses() > misses) ledger_.RollBack(start);
  if (facts_.Misses() > misses) {
    if (!facts_.HasReads()) return AwaitRows(facts_.WantedCount() > wants);
    ++event.attempts;
    if (rounds_ > kPatientRounds) scout_.emplace(model_, facts_, runner.TakeLeads());
    return Result::kNeedsFacts;
  }
  if (fault && fault->code == Code::kHandOver) {
    held_.Hold(TakeFirst(), std::move(fault->message));
    return Result::kHeld;
  }
  if (is_counted)
    settings_.call_counts->Add(event, fault, Decider::kCellsync, settings_.stopwatch() - began);
  const Effects effects = event.id && !fault ? runner.TakeEffects() : Effects();
  Conclude(event, std::move(fault), effects);
  return Result::kDecided;
}

Planner::Result Planner::AwaitRows(bool has_new_wants) {
  if (const Table* table = facts_.TakeBeyondReach()) {
    held_.Hold(TakeFirst(), HandOver(*table, "too many cold rows").message);
  } else if (++waiting_.front().cold_waits > kMostColdWaits) {
    held_.Hold(TakeFirst(), "(many rounds of cold rows)");
  } else {
    // If its misses were foreseen, those of the later events are likely to have been too.
    if (has_new_wants) AskForLaterEvents(waiting_.size(), false);
    awaiting_rows_.Hold(TakeFirst());
  }
  return Result::kHeld;
}

Planner::Result Planner::DecideRepeat(const std::string& id, uint64_t key_hash,
                                      uint64_t first_seq) {
  const uint64_t misses = facts_.Misses();
  Value outcome = ids_.FirstOutcome(id, first_seq);
  if (facts_.Misses() > misses) return Result::kNeedsFacts;
  ++builder_.Draft().repeats;
  if (outcome) {
    ids_.Repeat(
        key_hash,
        {.id = id, .seq = first_seq, .outcome = *std::move(outcome), .cells = ids_.FirstCells(id)});
  } else {
    builder_.Draft().owed.push_back(first_seq);
  }
  return Result::kDecided;
}

void Planner::Conclude(Event& event, Fault fault, const Effects& effects) {
  ++seq_;
  const EventRecord& record = event.record;
  if (event.id) {
    ids_.Remember(
        record.key_hash, event.id_hint,
        {.id = *std::move(event.id),
         .seq = seq_,
         .decided_ms = now_ms_,
         .outcome = WithDigest(
             fault ? RejectedOutcome(seq_, *fault) : AppliedOutcome(seq_, effects), event.digest),
         .cells = fault ? 0 : CellsOf(ledger_.Changes(), event.ops)});
  } else {
    builder_.AddEvent(record.key_hash, ledger_);
  }
  if (fault) {
    rejected_bytes_ += sizeof(Rejected) + fault->message.size() + record.Bytes();
    builder_.Draft().rejected.push_back(
        {.partition = {.topic = settings_.topics[record.topic], .number = record.partition},
         .offset = record.offset,
         .seq = seq_,
         .decided_ms = now_ms_,
         .code = std::string(CodeName(fault->code)),
         .message = std::move(fault->message),
         .payload = record.payload});
  }
}

// Runs the rest of the batch on guesses, only to see what it reads.
void Planner::AskForLaterEvents(size_t most, bool skips_most) {
  const Ledger::Mark start = ledger_.Here();
  for (size_t i = 0; i < std::min(waiting_.size(), most); ++i) {
    const bool has_seen_enough = HasWorkedEnough() || ledger_.Bytes() >= kMostBatchBytes;
    if (i > 0 && has_seen_enough) break;
    const Event& event = waiting_[i];
    if (const auto first_seq = event.id ? ids_.FirstSeq(*event.id, event.id_hint) : std::nullopt) {
      ids_.AskForOutcome(*event.id, *first_seq);
      continue;
    }
    if ((skips_most && NamesItsRows(event)) || held_.Holds(event)) continue;
    const Ledger::Mark before_event = ledger_.Here();
    if (EventRunner(model_, *library_, facts_, ledger_, circumstances_, event).Run())
      ledger_.RollBack(before_event);
  }
  ledger_.RollBack(start);
}

Event Planner::TakeFirst() {
  Event event = std::move(waiting_.front());
  waiting_.pop_front();
  wanted_ -= std::min<size_t>(wanted_, 1);
  waiting_ops_ -= OpsOf(event);
  waiting_bytes_ -= event.bytes;
  return event;
}

void Planner::ConsumeFirst() {
  held_.NoteDecidedByPlanner();
  Event& event = waiting_.front();
  const size_t ops = OpsOf(event);
  ++entry_events_;
  entry_ops_ += ops;
  wanted_ -= std::min<size_t>(wanted_, 1);
  waiting_ops_ -= ops;
  waiting_bytes_ -= event.bytes;
  EventRecord& record = event.record;
  Consumption& consumption = consumed_[{record.topic, record.partition}];
  consumption.next = record.NextOffset();
  if (!record.marks_end) consumption.last = std::move(record);
  waiting_.pop_front();
}

}  // namespace cellsync

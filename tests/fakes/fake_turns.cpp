#include "tests/fakes/fake_turns.h"

#include "core/events/parse.h"
#include "core/model/row_keys.h"
#include "core/plan/event_runner.h"
#include "core/turns/rules.h"

namespace cellsync {
namespace {

using Phase = Turn::Phase;

Status Gone() { return Surprise("PostgreSQL is no longer in that turn"); }

void Forget(FakeData& data) {
  data.stored.turn.reset();
  data.inbox.clear();
  data.turn_visits.clear();
}

}  // namespace

PackedRow FakeTurns::Look(const Tables& tables, const FactId& id) const {
  const Table& table = model_.tables[id.table];
  for (const auto& [key, row] : tables[id.table]) {
    if (id.kind == FactId::Kind::kRow && key == id.key) return PackedRow(row);
    if (id.kind == FactId::Kind::kUniqueOwner &&
        UniqueValue(table, table.uniques[id.part], row) == id.key)
      return TextFact(key);
  }
  return {};
}

Answer FakeTurns::Run(FakeData& data, const std::string& payload) const {
  JsonParser parser;
  const Event event = ParseEvent(model_, parser, {.payload = payload});
  Facts facts(model_, SIZE_MAX);
  facts.BeginEntry(0);
  Ledger ledger(model_, facts, data.sequences);
  Circumstances circumstances;
  for (const Ledger::Mark start = ledger.Here();;) {
    EventRunner runner(model_, *library_, facts, ledger, circumstances, event);
    Fault fault = runner.Run();
    const std::vector<Read> reads = facts.TakeReads();
    if (reads.empty() && fault) return {.fault = std::move(fault)};
    if (reads.empty()) {
      for (const Change& change : ledger.Changes())
        Put(data.tables, data.inbox.emplace_back(change), change.after);
      data.sequences = ledger.Sequences();
      return {.effects = runner.TakeEffects()};
    }
    ledger.RollBack(start);
    for (const Read& read : reads) {
      if (read.id.kind != FactId::Kind::kReferrers) {
        facts.Learn(read, Look(data.tables, read.id));
        continue;
      }
      std::vector<std::string> children;
      for (const auto& [key, row] : data.tables[read.id.table]) {
        if (Reference(model_, model_.foreign_keys[read.id.part], row) == read.id.key)
          children.push_back(key);
      }
      facts.LearnReferrers(read, std::move(children), true);
    }
  }
}

void FakeTurns::Begin(FakeData& data, const TurnStart& start, Phase phase) const {
  data.stored.turn = {.id = start.id, .phase = phase};
  data.turn_server = server;
  data.sequences_before_turn = data.sequences;
}

StatusOr<HandedOver> FakeTurns::HandOver(FakeData& data, HandOverRequest request) {
  RETURN_IF_ERROR(CheckMayBegin(request.start, data.stored.position, data.stored.turn));
  if (!data.stored.turn) {
    Begin(data, request.start, Phase::kClosed);
    std::vector<Answer> answers;
    std::string stall;
    for (const Handed& handed : request.events) {
      if (!request.MustRun(handed)) continue;
      if (world_.Fault()) stall = "a lock is held";
      const bool is_out_of_time = !answers.empty() && world_.Below(10) == 0;
      if (is_out_of_time || !stall.empty()) break;
      answers.push_back(Run(data, handed.event.record.payload.value()));
    }
    data.stored.turn->events = request.Conclude(std::move(answers), stall);
    data.stored.turn->digest = request.now_ms;
  }
  ASSIGN_OR_RETURN(InboxPage page, ReadInbox(data, *data.stored.turn));
  return HandedOver{.turn = *data.stored.turn, .first_page = std::move(page)};
}

bool FakeTurns::IsHere(const FakeData& data, uint64_t turn) const {
  return data.stored.turn && data.stored.turn->id == turn && data.turn_server == server;
}

Status FakeTurns::Open(FakeData& data, const TurnStart& start) const {
  RETURN_IF_ERROR(CheckMayBegin(start, data.stored.position, data.stored.turn));
  if (!data.stored.turn) Begin(data, start, Phase::kOpen);
  if (!IsHere(data, start.id) || data.stored.turn->phase >= Phase::kClosed) return Gone();
  data.stored.turn->phase = Phase::kOpen;
  return OkStatus();
}

Status FakeTurns::StopAdmitting(FakeData& data, uint64_t turn) const {
  if (!IsHere(data, turn) || data.stored.turn->phase >= Phase::kClosed) return Gone();
  data.stored.turn->phase = Phase::kDraining;
  return OkStatus();
}

StatusOr<Turn> FakeTurns::Close(FakeData& data, uint64_t turn) const {
  if (!IsHere(data, turn)) return Gone();
  data.stored.turn->phase = std::max(data.stored.turn->phase, Phase::kClosed);
  return *data.stored.turn;
}

StatusOr<InboxPage> FakeTurns::ReadInbox(const FakeData& data, const Turn& turn) {
  RETURN_IF_ERROR(CheckStillClosed(turn, data.stored.turn));
  std::set<int64_t> places;
  for (const Change& change : data.inbox) {
    if (PlaceOf(change) > turn.absorbed_through) places.insert(PlaceOf(change));
  }
  const size_t taken = world_.Below(2) == 0 ? 1 : 10;
  InboxPage page{.through = INT64_MAX, .is_last = places.size() <= taken};
  if (!page.is_last) page.through = *std::next(places.begin(), static_cast<ptrdiff_t>(taken) - 1);
  page.changes = data.NetInbox(model_, turn.absorbed_through, page.through);
  for (size_t i = 0; page.is_last && i < data.sequences.size(); ++i)
    page.sequences[i] = data.sequences[i];
  return page;
}

uint64_t FakeTurns::Admitting(const FakeData& data) const {
  const std::optional<Turn>& turn = data.stored.turn;
  return turn && turn->phase == Phase::kOpen && IsHere(data, turn->id) ? turn->id : 0;
}

bool FakeTurns::CommitVisit(FakeData& data, uint64_t turn, const std::string& event) {
  if (!IsHere(data, turn) || data.stored.turn->phase >= Phase::kClosed || Run(data, event).fault)
    return false;
  data.turn_visits.push_back({.after_seq = data.stored.seq, .event = event});
  data.stored.turn->digest = static_cast<int64_t>(world_.Random() >> 1U);
  visits_by_digest_[data.stored.turn->digest] = data.turn_visits;
  return true;
}

void FakeTurns::Undo(FakeData& data) const {
  if (!data.stored.turn) return;
  data.tables = data.TablesAtPosition(model_);
  data.sequences = data.sequences_before_turn;
  Forget(data);
}

void FakeTurns::WriteAgain(FakeData& data, const Entry& entry) {
  Undo(data);
  data.lost_changes.insert(data.lost_changes.end(), entry.changes.begin(), entry.changes.end());
  if (!entry.absorbed->is_last) return Begin(data, {}, Phase::kLost);
  for (const Change& change : std::exchange(data.lost_changes, {})) {
    const auto row = data.tables[change.table].find(change.key);
    if ((row == data.tables[change.table].end() ? PackedRow() : PackedRow(row->second)) !=
        change.before)
      world_.Fail("a lost turn does not fit the tables");
    Put(data.tables, change, change.after);
  }
  ++written_again;
}

// It stands for an operator too, who accepts the loss of a stray turn.
void FakeTurns::Settle(FakeData& data, const Flush& flush) {
  std::optional<Turn>& turn = data.stored.turn;
  if (turn) turn->phase = std::max(turn->phase, Phase::kClosed);
  const Settlement settlement = SettlementOf(flush, turn);
  if (settlement == Settlement::kNothing) return;
  if (settlement != Settlement::kAbsorb && server == 1)
    world_.Fail("PostgreSQL and the journal differ on a turn, with no failover");
  if (settlement == Settlement::kDropStray) return Undo(data);
  const Absorbed& absorbed = *flush.absorbed->absorbed;
  if (settlement == Settlement::kWriteAgain) {
    WriteAgain(data, *flush.absorbed);
  } else {
    turn->absorbed_through = absorbed.through;
  }
  if (!absorbed.is_last) return;
  Forget(data);
  const std::vector<Visit>& visits = visits_by_digest_[absorbed.digest];
  data.absorbed_visits.insert(data.absorbed_visits.end(), visits.begin(), visits.end());
}

}  // namespace cellsync

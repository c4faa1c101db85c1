#include "daemon/pipeline/evictor.h"

namespace cellsync {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(100);
constexpr absl::Duration kLongestPauseOfSweeps = absl::Minutes(10);
constexpr int kSweepsInEvictAfter = 8;
// A sweep leaves Redis alone for this many times as long as it has just kept it busy.
constexpr int kRestsOfSweep = 10;
constexpr std::string_view kKeysAtOnce = "1000";
// Of these, the idlest quarter goes.
constexpr std::string_view kKeysInSample = "4000";
constexpr size_t kShareOfSample = 4;
constexpr std::string_view kWishesAtOnce = "2500";

// Redis counts whole seconds, so what it says may be up to one too much.
int64_t LeastIdleSeconds(absl::Duration evict_after) {
  if (evict_after < absl::Seconds(1)) return 0;
  return absl::ToInt64Seconds(absl::Ceil(evict_after, absl::Seconds(1))) + 1;
}

}  // namespace

void Evictor::Start() {
  stores_.scope.Spawn(ServeWishes());
  // The keys that say what is resident may be incomplete.
  if (model_.stage != Stage::kWhole) return memory_.SetHopeless(true);
  for (const Table& table : model_.tables) {
    if (!table.HeadsFamily()) continue;
    stores_.scope.Spawn(Sweep(table));
    stores_.scope.Spawn(TendTombstones(table));
  }
  stores_.scope.Spawn(Relieve());
}

std::vector<size_t> Evictor::HomesOf(const Table& head) const {
  std::vector<size_t> servers = ServersOf(stores_.config.topology, head);
  std::erase_if(servers, [this](size_t server) { return stores_.out.contains(server); });
  return servers;
}

// What these reads say is never trusted for more than a choice, so they need no position.
Task<StatusOr<Replies>> Evictor::Ask(size_t server, const Commands& commands) {
  Redis& redis = stores_.followers[server]->Reader();
  auto replies = co_await Persist(stores_.scope, [&] { return redis.Send(commands); });
  co_return replies;
}

Task<Status> Evictor::Sweep(const Table& head) {
  const absl::Duration evict_after = stores_.config.EvictAfter(head.name);
  const absl::Duration pause =
      std::clamp(evict_after / kSweepsInEvictAfter, kTick, kLongestPauseOfSweeps);
  for (;;) {
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(pause));
    for (const size_t server : HomesOf(head))
      CO_RETURN_IF_ERROR(co_await SweepServer(head, server, LeastIdleSeconds(evict_after)));
  }
}

Task<Status> Evictor::SweepServer(const Table& head, size_t server, int64_t least_idle) {
  Runtime& clock = stores_.scope.Clock();
  for (std::string cursor = "0";;) {
    const absl::Duration began = clock.Elapsed();
    const Commands scan{"SSCAN", keys_.KeySet(head), cursor, "COUNT", kKeysAtOnce};
    CO_ASSIGN_OR_RETURN(Replies replies, co_await Ask(server, scan));
    if (replies[0].IsError()) co_return OkStatus();
    ScanPage page(std::move(replies[0]));
    cursor = page.cursor;
    CO_ASSIGN_OR_RETURN(Candidates idle,
                        co_await WithIdleTimes(head, server, std::move(page.items)));
    const absl::Duration rest =
        std::min((clock.Elapsed() - began) * kRestsOfSweep, absl::Seconds(1));
    std::erase_if(idle, [&](const Candidate& one) { return one.idle_seconds < least_idle; });
    CO_ASSIGN_OR_RETURN(const size_t evicted, co_await Evict(idle, least_idle));
    stores_.connectors.metrics.idle_evictions += evicted;
    if (cursor == "0") co_return OkStatus();
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(rest));
  }
}

// A tombstone goes as soon as PostgreSQL has the delete. This also counts the resident rows.
Task<Status> Evictor::TendTombstones(const Table& head) {
  Commands ask{"SCARD", keys_.KeySet(head)};
  ask.Add({"SRANDMEMBER", keys_.Tombstones(head), kKeysAtOnce});
  for (;;) {
    int64_t resident = 0;
    size_t evicted = 0;
    for (const size_t server : HomesOf(head)) {
      CO_ASSIGN_OR_RETURN(const Replies replies, co_await Ask(server, ask));
      resident += replies[0].integer;
      Candidates gone;
      for (const Reply& key : replies[1].elements)
        gone.push_back({.head = FactId::Of(FactId::Kind::kRow, head.id, 0, key.text)});
      CO_ASSIGN_OR_RETURN(const size_t more, co_await Evict(gone, 0));
      evicted += more;
    }
    resident_rows_[head.name] = resident;
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(evicted > 0 ? kTick / 10 : absl::Seconds(1)));
  }
}

// What the planner has read from its own cache, Redis has not seen used. It is told so here.
Task<StatusOr<Evictor::Candidates>> Evictor::WithIdleTimes(const Table& head, size_t server,
                                                           Replies keys) {
  Candidates candidates;
  std::vector<std::string> names;
  std::vector<std::string> used;
  for (Reply& key : keys) {
    names.push_back(keys_.Row(head, key.text));
    if (intake_.TakeWasRead(FactRef::OfRow(head, key.text))) used.push_back(names.back());
    candidates.push_back({.head = FactId::Of(FactId::Kind::kRow, head.id, 0, std::move(key.text))});
  }
  if (candidates.empty()) co_return candidates;
  CO_RETURN_IF_ERROR(co_await Touch(server, used));
  CO_ASSIGN_OR_RETURN(const IdleTimes times, co_await IdleTimesOn(server, names));
  for (size_t i = 0; i < candidates.size(); ++i)
    candidates[i].idle_seconds = times.seconds[i].value_or(0);
  co_return candidates;
}

Task<Status> Evictor::Touch(size_t server, const std::vector<std::string>& names) {
  if (names.empty()) co_return OkStatus();
  Commands touch;
  touch.Add({"TOUCH"}, names);
  const auto touched = co_await Ask(server, touch);
  co_return touched.status();
}

Task<StatusOr<IdleTimes>> Evictor::IdleTimesOn(size_t server,
                                               const std::vector<std::string>& names) {
  Redis& redis = stores_.followers[server]->Reader();
  auto times = co_await Persist(stores_.scope, [&] { return ReadIdleTimes(redis, keys_, names); });
  co_return times;
}

Task<Status> Evictor::DropUsed(std::vector<Family>& families, int64_t least_idle) {
  struct Owned {
    std::vector<std::string> names;
    std::vector<size_t> families;
  };
  std::map<size_t, Owned> by_server;
  std::vector<bool> is_used(families.size());
  for (size_t i = 0; i < families.size(); ++i) {
    for (const Change& row : families[i].rows) {
      const Table& table = model_.tables[row.table];
      if (table.HeadsFamily()) continue;
      if (intake_.TakeWasRead(FactRef::OfRow(table, row.key))) is_used[i] = true;
      Owned& owned = by_server[placement_.ServerOf(table, row.key)];
      std::string name = keys_.Row(table, row.key);
      if (!owned.names.empty() && owned.names.back() == name) continue;
      owned.names.push_back(std::move(name));
      owned.families.push_back(i);
    }
  }
  for (const auto& [server, owned] : by_server) {
    CO_ASSIGN_OR_RETURN(const IdleTimes times, co_await IdleTimesOn(server, owned.names));
    std::vector<std::string> heads;
    for (size_t i = 0; i < owned.names.size(); ++i) {
      const size_t family = owned.families[i];
      if (times.seconds[i].value_or(least_idle) < least_idle) is_used[family] = true;
      // So that the next sweeps need not read it from PostgreSQL again.
      if (is_used[family])
        heads.push_back(keys_.Row(model_.tables[families[family].table], families[family].key));
    }
    CO_RETURN_IF_ERROR(co_await Touch(server, heads));
  }
  std::vector<Family> idle;
  for (size_t i = 0; i < families.size(); ++i) {
    if (!is_used[i]) idle.push_back(std::move(families[i]));
  }
  families = std::move(idle);
  co_return OkStatus();
}

// The rows come from PostgreSQL, which also knows what is parked. If it cannot be asked, they stay.
Task<StatusOr<size_t>> Evictor::Evict(const Candidates& candidates, int64_t least_idle) {
  const Position stored = flusher_.Stored();
  ColdQuestion question{.purpose = ColdQuestion::Purpose::kEvict};
  for (const Candidate& candidate : candidates) {
    if (!intake_.HasChangedAfter(candidate.head.table, candidate.head.key, stored.offset))
      question.lookups.push_back(candidate.head);
  }
  size_t evicted = 0;
  while (!question.lookups.empty()) {
    auto answer = co_await database_.ReadCold(model_, question);
    CO_RETURN_IF_ERROR(stores_.scope.Alive());
    if (!answer.ok() || answer->is_in_turn || !answer->position.Covers(stored)) break;
    if (least_idle > 0) CO_RETURN_IF_ERROR(co_await DropUsed(answer->families, least_idle));
    CO_ASSIGN_OR_RETURN(const size_t more,
                        co_await intake_.Evict(std::move(answer->families), stored.offset));
    evicted += more;
    // Those that are too large to go would otherwise be read again by each sweep.
    for (const FactId& id : answer->beyond_reach) {
      const Table& head = model_.tables[id.table];
      const std::vector<std::string> name = {keys_.Row(head, id.key)};
      CO_RETURN_IF_ERROR(co_await Touch(placement_.ServerOf(head, id.key), name));
    }
    absl::flat_hash_set<FactId> done(answer->answered.begin(), answer->answered.end());
    done.insert(answer->beyond_reach.begin(), answer->beyond_reach.end());
    std::erase_if(question.lookups, [&](const FactId& id) { return done.contains(id); });
  }
  co_return evicted;
}

Task<Status> Evictor::Relieve() {
  std::vector<bool> is_short(stores_.followers.size());
  for (;;) {
    bool is_any_short = false;
    size_t evicted = 0;
    for (size_t server = 0; server < is_short.size(); ++server) {
      is_short[server] = memory_.ShareUsed(server) >=
                         (is_short[server] ? MemoryWatch::kRelieved : MemoryWatch::kShort);
      if (!is_short[server]) continue;
      is_any_short = true;
      CO_ASSIGN_OR_RETURN(const size_t more, co_await EvictIdlest(server));
      evicted += more;
    }
    stores_.connectors.metrics.early_evictions += evicted;
    memory_.SetHopeless(is_any_short && evicted == 0);
    if (evicted == 0) {
      Task<Status> pause =
          is_any_short ? stores_.scope.Sleep(kTick) : stores_.scope.Wait(memory_.Looked());
      CO_RETURN_IF_ERROR(co_await pause);
      continue;
    }
    const Position head = committer_.Head();
    while (!committer_.Applied().Covers(head))
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));
    CO_RETURN_IF_ERROR(co_await memory_.AwaitLook());
  }
}

bool Evictor::TakesMemoryOn(const Table& head, size_t server) const {
  const Topology& topology = stores_.config.topology;
  const auto has_uniques = [&](size_t table) { return !model_.tables[table].uniques.empty(); };
  return (server == topology.finder && !head.on_common) ||
         (server == topology.common &&
          (has_uniques(head.id) || std::ranges::any_of(head.owned, has_uniques)));
}

Task<StatusOr<size_t>> Evictor::EvictIdlest(size_t server) {
  const Commands tell{"SET", keys_.Short(), "1", "EX", "60"};
  (co_await stores_.followers[server]->Reader().Send(tell)).IgnoreError();
  // Only what is flushed can go.
  const Position head = committer_.Head();
  flusher_.HurryTo(head);
  while (!flusher_.Stored().Covers(head) && !flusher_.IsFailing())
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_));

  Candidates sample;
  for (const Table& table : model_.tables) {
    for (const size_t home : table.HeadsFamily() ? HomesOf(table) : Columns()) {
      if (home != server && !TakesMemoryOn(table, server)) continue;
      const Commands draw{"SRANDMEMBER", keys_.KeySet(table), kKeysInSample};
      CO_ASSIGN_OR_RETURN(Replies drawn, co_await Ask(home, draw));
      CO_ASSIGN_OR_RETURN(Candidates more,
                          co_await WithIdleTimes(table, home, std::move(drawn[0].elements)));
      std::ranges::move(more, std::back_inserter(sample));
    }
  }
  const size_t most = 1 + (sample.size() / kShareOfSample);
  std::erase_if(sample, [&](const Candidate& one) {
    return intake_.HasChangedAfter(one.head.table, one.head.key, flusher_.Stored().offset);
  });
  std::ranges::stable_sort(sample, std::greater(), &Candidate::idle_seconds);
  sample.resize(std::min(sample.size(), most));
  // The rows that they own may have been used since.
  auto evicted = co_await Evict(sample, sample.empty() ? 0 : sample.back().idle_seconds);
  co_return evicted;
}

Task<Status> Evictor::ServeWishes() {
  const Commands take{"SPOP", keys_.Wanted(), kWishesAtOnce};
  for (;;) {
    CO_ASSIGN_OR_RETURN(const Replies replies, co_await Ask(stores_.config.topology.common, take));
    std::vector<FactId> wishes;
    for (const Reply& wish : replies[0].elements) {
      const size_t colon = wish.text.find(':');
      const Table* table = model_.FindTable(std::string_view(wish.text).substr(0, colon));
      if (table != nullptr && table->HeadsFamily() && colon != std::string::npos)
        wishes.push_back(FactId::Of(FactId::Kind::kRow, table->id, 0, wish.text.substr(colon + 1)));
    }
    Task<Status> next =
        wishes.empty() ? stores_.scope.Sleep(kTick) : intake_.Load(std::move(wishes));
    CO_RETURN_IF_ERROR(co_await next);
  }
}

}  // namespace cellsync

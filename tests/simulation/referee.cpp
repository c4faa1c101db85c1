#include "tests/simulation/referee.h"

#include <algorithm>
#include <set>
#include <utility>

#include <absl/strings/str_replace.h>
#include "core/keyspace/row_format.h"
#include "core/model/fingerprint.h"
#include "core/model/following.h"
#include "core/plan/totals.h"
#include "core/redis/id_writer.h"
#include "core/redis/outcome_writer.h"
#include "core/redis/writer.h"
#include "daemon/stores/follower.h"
#include "tests/unit/planning.h"

namespace cellsync {
namespace {

constexpr size_t kGuilds = 1;
constexpr size_t kItems = 2;

uint64_t SeqOf(const std::string& outcome) {
  return std::stoull(outcome.substr(outcome.find("seq") + 5));
}

constexpr std::string_view kByPostgres = R"(, "decided_by": "postgres")";

// Without its `seq`, and without who decided it.
std::string WithoutSeq(std::string outcome) {
  absl::StrReplaceAll({{AbslView(kByPostgres), ""}}, &outcome);
  const size_t start = outcome.find("seq");
  return outcome.erase(start, outcome.find(',', start) - start);
}

void RankAndNotify(schema::Settings& account) {
  account.set_notifies(true);
  schema::Settings::Grouping& ranking = *account.add_indexes();
  ranking.set_name("ranking");
  ranking.add_ranking("gold desc");
  ranking.add_ranking("name");
  ranking.set_where("gold > 2");
}

}  // namespace

Referee::Referee(World& world, FakeServers& servers)
    : world_(world),
      servers_(servers),
      onlooker_(world, servers, commits_),
      sessions_(world, servers.postgres),
      ids_(FakeServers::kPartitions) {
  auto data = std::make_shared<FakePostgres::Data>(*servers.postgres.data);
  data->tables[0]["1"] = {"1", std::nullopt, "0", std::nullopt};
  // No event names these. A rebuild reads them in several chunks, and adds them up to one total.
  data->tables[kGuilds]["9"] = {"9", std::nullopt, std::nullopt};
  for (const char* id : {"-1", "-2", "-3", "-4", "-5", "-6"})
    data->tables[0][id] = {id, std::nullopt, "1", "9"};
  data->sequences = {1};
  if (world.Below(4) != 0) data->stored.schema = SmallSchemaWithTriggers();
  for (schema::Table& table : *data->stored.schema.mutable_tables())
    table.mutable_settings()->set_evicts(servers.config.evict_after.contains(table.name()));
  if (world.Below(2) == 0)
    RankAndNotify(*data->stored.schema.mutable_tables(0)->mutable_settings());
  servers.postgres.catalog = data->stored.schema;
  commits_.push_back(servers.postgres.data = data);
  servers.postgres.on_commit = [this] { commits_.push_back(servers_.postgres.data); };
  servers.redis[servers.config.topology.common].on_publish = std::bind_front(&Referee::Hear, this);
}

void Referee::Hear(std::string_view channel, std::string_view message) {
  if (channel == "cellsync::ready") return notices_.clear();
  const std::string name(channel.substr(channel.rfind(':') + 1));
  if (channel.starts_with("cellsync::outcome:")) {
    Observe(name, std::string(message));
    Show(name);
    unanswered_.erase(name);
  } else if (message.starts_with(R"({"table": "account")")) {
    notices_[name] = message;
  }
}

// The cells that an outcome waits for are worked out anew here, from the event's ops.
void Referee::Show(const std::string& id) {
  if (!shown_.insert(id).second || !IsApplied(outcomes_[id])) return;
  JsonParser parser;
  const Event event = ParseEvent(SmallModel(), parser, {.payload = events_[id]}, {});
  std::vector<size_t> buckets;
  for (const Op& op : event.ops) {
    const bool surely_writes =
        op.table != nullptr && op.verb == Op::Verb::kUpsert && op.table->id != kGuilds;
    if (surely_writes) buckets.push_back(BucketOf(*op.table, op.address.text));
  }
  onlooker_.NoteOutcome(SeqOf(outcomes_[id]), std::move(buckets));
}

void Referee::JudgeNotices() {
  const auto& accounts = servers_.postgres.data->tables[0];
  for (const auto& [key, notice] : notices_) {
    const auto row = accounts.find(key);
    const std::string json =
        row != accounts.end() ? RowJson(SmallModel().tables[0], row->second) : "null";
    if (!notice.ends_with(fmt::format(R"("row": {}}})", json)))
      world_.Fail(fmt::format("a subscriber last heard {}, but the row is {}", notice, json));
  }
}

std::string Referee::RandomOp() {
  const size_t account = 2 + world_.Below(6);
  const size_t guild = world_.Below(2);
  const size_t name = world_.Below(8);
  const auto update = [&](const std::string& rest) {
    return fmt::format(R"({{"op": "update", "table": "account", "key": {}, {}}})", account, rest);
  };
  const std::string item =
      fmt::format(R"("table": "item", "key": {{"account_id": {}, "kind": "k{}"}})", account, guild);
  switch (world_.Below(20)) {
    case 0:
      return fmt::format(
          R"({{"op": "insert", "table": "account", "set": {{"name": "n{}", "gold": 5}}}})", name);
    case 1:
    case 2:
      return fmt::format(
          R"({{"op": "upsert", "table": "account", "key": {}, "incr": {{"gold": 7}}}})", account);
    case 3: return fmt::format(R"({{"op": "delete", "table": "account", "key": {}}})", account);
    case 4: return update(fmt::format(R"("set": {{"name": "n{}"}})", name));
    case 5: return update(fmt::format(R"("set": {{"guild_id": {}}})", guild));
    case 6: return fmt::format(R"({{"op": "upsert", "table": "guild", "key": {}}})", guild);
    case 7:
      return fmt::format(R"({{"op": "{}", "table": "guild", "key": {}}})",
                         name < 4 ? "delete" : "upsert", guild);
    case 8:
    case 9: return R"({"op": "upsert", "incr": {"quantity": 1}, )" + item + "}";
    case 10: return R"({"op": "delete", "optional": true, )" + item + "}";
    case 11:
      return fmt::format(
          R"({{"op": "update", "table": "account", "key": {{"name": "n{}"}}, "incr": {{"gold": 1}}, "optional": true}})",
          name);
    case 12:
      return fmt::format(
          R"({{"op": "upsert", "table": "guild", "key": {}, "set": {{"motto": "m{}"}}}})", guild,
          name);
    case 13:
    case 14:
      return fmt::format(
          R"({{"op": "upsert", "table": "guild", "key": {}, "incr": {{"fame": 1}}}})", guild);
    case 15:
    case 16:
    case 17:
      return fmt::format(R"({{"op": "call", "function": "share", "args": [{}, {}]}})", account,
                         name);
    default: return update(R"("incr": {"gold": -3}, "returning": ["gold"])");
  }
}

void Referee::PublishOne() {
  if (world_.Below(4) == 0) {
    const size_t partition = world_.Below(ids_.size());
    ids_[partition].emplace_back();
    return onlooker_.Publish(partition);
  }
  // Now and then a producer sends an earlier event again.
  const bool repeats = RemembersAll() && world_.Below(6) == 0;
  const std::string id =
      std::to_string(repeats ? world_.Below(events_.size() + 1) : events_.size());
  std::string ops = RandomOp();
  if (world_.Below(3) == 0) ops += "," + RandomOp();
  events_.try_emplace(id, fmt::format(R"({{"id": "{}", "ops": [{}]}})", id, ops));
  Send(id);
}

void Referee::StartSession() {
  std::string ops = RandomOp();
  for (size_t more = world_.Below(4); more > 0; --more) ops += "," + RandomOp();
  sessions_.Start(fmt::format(R"({{"ops": [{}]}})", ops));
}

int Referee::HandedOver() const {
  return static_cast<int>(std::ranges::count_if(outcomes_, [](const auto& item) {
    return item.second.find(kByPostgres) != std::string::npos;
  }));
}

void Referee::Send(const std::string& id) {
  const size_t partition = world_.Below(ids_.size());
  ids_[partition].push_back(id);
  servers_.kafka.Append("events", partition, events_.at(id));
}

void Referee::RepeatSome() {
  for (size_t count = RemembersAll() ? world_.Below(8) : 0; count > 0; --count) {
    const std::string id = std::to_string(world_.Below(events_.size()));
    unanswered_.insert(id);
    Send(id);
  }
}

void Referee::Observe(const std::string& id, const std::string& outcome) {
  const std::string& first = outcomes_.try_emplace(id, outcome).first->second;
  if (first != outcome)
    world_.Fail(fmt::format("the outcome of {} was {}, and then {}", id, first, outcome));
}

bool Referee::Settled() const {
  if (!unanswered_.empty() || !servers_.postgres.data->repeats.empty()) return false;
  const Stored& stored = servers_.postgres.data->stored;
  if (stored.turn || !sessions_.Idle() || stored.schema.stage() != schema::Schema::WHOLE)
    return false;
  const schema::Schema wanted = WantedAsStored(stored.schema, {});
  if (!Differences(stored.schema, servers_.postgres.Describe(wanted)).empty()) return false;
  for (int32_t partition = 0; partition < std::ssize(ids_); ++partition) {
    const auto cursor = stored.cursors.find({.topic = "events", .number = partition});
    if ((cursor == stored.cursors.end() ? 0 : cursor->second.next) != std::ssize(ids_[partition]))
      return false;
  }
  for (const auto& [bucket, cell] : servers_.postgres.wanted_moves.cells) {
    if (stored.buckets[bucket] != cell) return false;
  }
  return std::ranges::all_of(servers_.redis, [&](const FakeRedisServer& server) {
    const auto position = server.data.find("cellsync::position");
    return server.data.contains("cellsync::ready") && !server.data.contains("cellsync::withheld") &&
           position != server.data.end() &&
           position->second.members.at("").find(stored.position.Text() + " ") != std::string::npos;
  });
}

void Referee::Judge() {
  for (const auto& commit : commits_) {
    for (const Remembered& remembered : commit->outcomes)
      Observe(remembered.id, remembered.outcome);
  }
  if (outcomes_.size() != events_.size()) return world_.Fail("an event has no outcome");
  // A rebuild of common sets outcomes without publishing them.
  if (!onlooker_.WasCommonRebuilt() && RemembersAll() && shown_.size() != events_.size())
    world_.Fail("an outcome was never shown");
  const bool may_have_lost_commits = servers_.postgres.turns.server > 1;
  if (!may_have_lost_commits &&
      servers_.postgres.data->absorbed_visits.size() != sessions_.Committed())
    world_.Fail("a session's commit was not absorbed once");
  const States states = RunOneAtATime();
  for (const auto& commit : commits_) JudgePrefix(*commit, states);
  JudgeOrder();
  JudgeRedis();
  JudgeNotices();
  const auto rejected =
      std::ranges::count_if(outcomes_, [](const auto& item) { return !IsApplied(item.second); });
  if (servers_.postgres.data->rejected != static_cast<size_t>(rejected))
    world_.Fail("rejected events are not stored once each");
}

Referee::States Referee::RunOneAtATime() {
  std::map<uint64_t, std::string> order;
  for (const auto& [id, outcome] : outcomes_) {
    if (!order.emplace(SeqOf(outcome), id).second) world_.Fail("two events have one seq");
  }
  Planning planning;
  planning.Plan({R"({"op": "insert", "table": "account"})"});
  Tables tables = commits_[0]->tables;
  States states = {{{0, 0}, tables}};
  const std::vector<Visit>& visits = servers_.postgres.data->absorbed_visits;
  size_t visited = 0;
  const auto run_visits_before = [&](uint64_t seq) {
    for (; visited < visits.size() && visits[visited].after_seq < seq; ++visited) {
      const Entry entry = planning.Plan({visits[visited].event});
      if (!entry.rejected.empty()) world_.Fail("a session did not see every event before its turn");
      for (const Change& change : entry.changes) Put(tables, change, change.after);
      states[{visits[visited].after_seq, visited + 1}] = tables;
    }
  };
  for (const auto& [seq, id] : order) {
    run_visits_before(seq);
    const Entry entry = planning.Plan({events_[id]});
    const std::string& expected = entry.outcomes.at(0).outcome;
    if (WithoutSeq(expected) != WithoutSeq(outcomes_[id]))
      world_.Fail(fmt::format("{} gave {}, not {}", events_[id], outcomes_[id], expected));
    for (const Change& change : entry.changes) Put(tables, change, change.after);
    states[{seq, visited}] = tables;
  }
  run_visits_before(UINT64_MAX);
  return states;
}

// At every commit PostgreSQL, with its inbox undone, holds the result of exactly the events below
// its offsets.
void Referee::JudgePrefix(const FakePostgres::Data& commit, const States& states) {
  if (commit.stored.turn && commit.stored.turn->absorbed_through != kBeforeAllPlaces) return;
  const size_t visits = commit.absorbed_visits.size();
  const auto last = std::prev(states.upper_bound({commit.stored.seq, visits}));
  Tables expected = last->second;
  std::set<std::string> consumed;
  for (const auto& [partition, cursor] : commit.stored.cursors) {
    for (int64_t offset = 0; offset < cursor.next; ++offset) {
      const std::string& id = ids_[partition.number][offset];
      if (!id.empty()) consumed.insert(id);
    }
    for (const auto& [kind, quantity] : onlooker_.ItemsBefore(partition.number, cursor.next))
      expected[kItems]["1:" + kind] = {"1", kind, quantity};
  }
  const bool is_prefix =
      std::cmp_equal(consumed.size() + visits, std::distance(states.begin(), last)) &&
      std::ranges::all_of(consumed, [&](const std::string& id) {
        return SeqOf(outcomes_[id]) <= commit.stored.seq;
      });
  if (!is_prefix || commit.TablesAtPosition(SmallModel()) != expected)
    world_.Fail(
        fmt::format("PostgreSQL at seq {} is not the result of the events below its offsets",
                    commit.stored.seq));
}

void Referee::JudgeOrder() {
  std::map<std::string, int> times_sent;
  for (const auto& partition : ids_) {
    for (const std::string& id : partition) ++times_sent[id];
  }
  for (const auto& partition : ids_) {
    uint64_t last = 0;
    for (const std::string& id : partition) {
      if (id.empty() || times_sent[id] > 1) continue;
      if (std::exchange(last, SeqOf(outcomes_[id])) > SeqOf(outcomes_[id]))
        world_.Fail("a partition's events changed places");
    }
  }
}

void Referee::JudgeRedis() {
  const FakePostgres::Data& data = *servers_.postgres.data;
  const Placement placement(servers_.config.topology, data.stored.buckets);
  const Model model = BuildModel(data.stored.schema).value();
  Writer writer(model, placement);
  for (const Table& table : model.tables) {
    for (const auto& [key, row] : data.tables[table.id]) {
      writer.WriteLasting(table, key, {}, row);
      if (data.IsInRedis(table, key)) writer.WriteResident(table, key, {}, row);
    }
    for (const std::string& key : data.Tombstones(table)) writer.WriteTombstone(table, key, true);
  }
  const Table& account = model.tables[0];
  for (size_t counter = 0; counter < account.counters.size(); ++counter) {
    std::map<std::string, std::string> totals;
    for (const auto& [key, row] : data.tables[0])
      AddDifferences(account, account.counters[counter], {}, row, totals);
    for (const auto& [group, total] : totals)
      writer.WriteTally({.counter = counter, .group = group, .total = total});
  }
  writer.WriteSequence(0, data.sequences[0]);
  writer.WriteBuckets(data.stored.buckets);
  writer.WriteDescription(SchemaToJson(data.stored.schema));
  std::vector<Commands> writes = writer.Finish();
  Commands& of_common = writes[servers_.config.topology.common];
  IdWriter(model, 0).Load(data.outcomes, of_common);
  OutcomeWriter(model, absl::Minutes(1)).Load(data.outcomes, std::nullopt, 0, of_common);
  for (size_t server = 0; server < writes.size(); ++server) {
    FakeRedisServer expected;
    expected.Write(writes[server]);
    FakeRedisServer::Data actual = servers_.redis[server].data;
    for (const char* own : {"position", "ready", "flushed", "wanted", "short"})
      actual.erase(std::string("cellsync::") + own);
    std::erase_if(expected.data, [&](const auto& item) {
      return item.second.expires && !actual.contains(item.first);
    });
    // A withheld outcome can be shown just as its id is forgotten.
    std::erase_if(actual, [&](const auto& item) {
      return item.second.expires && !RemembersAll() && !expected.data.contains(item.first);
    });
    const auto [found, wanted] = std::ranges::mismatch(actual, expected.data);
    if (actual != expected.data)
      world_.Fail(fmt::format("{} differs from PostgreSQL at {} or {}",
                              ServerName(servers_.config, server),
                              found != actual.end() ? found->first : "its end",
                              wanted != expected.data.end() ? wanted->first : "the end"));
  }
}

}  // namespace cellsync

// What the pipeline relies on, asked of the fakes and of the real servers alike.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <functional>
#include <numeric>

#include "core/redis/id_writer.h"
#include "daemon/stores/fetching.h"
#include "daemon/stores/installation.h"
#include "tests/contract/rig.h"
#include "tests/unit/planning.h"

namespace cellsync {
namespace {

using testing::ElementsAre;

std::string Shown(const Reply& reply) {
  if (reply.IsError()) return "error";
  if (reply.IsNil()) return "nil";
  if (reply.shape != Reply::Shape::kArray)
    return reply.shape == Reply::Shape::kText ? reply.text : std::to_string(reply.integer);
  std::vector<std::string> elements;
  elements.reserve(reply.elements.size());
  for (const Reply& element : reply.elements) elements.push_back(Shown(element));
  return fmt::format("[{}]", fmt::join(elements, " "));
}

class Contract : public testing::TestWithParam<std::string> {
 protected:
  // Commands are parted by ';', and a word that starts with '@' is a key. Returns the last reply.
  std::string Send(Redis& redis, std::string_view script) {
    Commands commands;
    for (const std::string_view command : Split(script, ';')) {
      std::vector<std::string> words;
      for (const std::string_view word : Split(Trim(command), ' '))
        words.push_back((word[0] == '@' ? config.wanted.prefix() : "") + std::string(word));
      commands.Add({}, words);
    }
    return Shown(rig->Await(redis.Send(commands)).value().back());
  }

  void Until(Signal& signal, const std::function<bool()>& done) {
    for (int turns = 0; !done(); ++turns) {
      ASSERT_LT(turns, 600);
      ASSERT_TRUE(rig->Await(scope.Wait(signal, absl::Milliseconds(100))).ok());
    }
  }

  // Reads the journal from `offset` to its end, or to an error.
  std::vector<std::string> ReadJournal(int64_t offset) {
    const auto consumer = servers.NewConsumer({journal}).value();
    EXPECT_TRUE(consumer->Assign(0, 0, offset).ok());
    std::vector<std::string> seen;
    bool ended = false;
    Until(consumer->Arrivals(), [&] {
      const auto records = consumer->Poll(100);
      if (IsSurprise(records.status())) seen.emplace_back("surprise");
      for (const EventRecord& record : records.value_or(std::vector<EventRecord>())) {
        seen.push_back(fmt::format("{} {}", record.offset, record.payload.value_or("end")));
        ended = record.marks_end;
      }
      return ended || !records.ok();
    });
    return seen;
  }

  Flush FlushOf(const Model& model, const Position& from, const std::vector<std::string>& events) {
    Step step{
        .from = from, .to = from, .entry = std::make_shared<const Entry>(planning.Plan(events))};
    ++step.to.offset;
    Dirty dirty(model, from);
    dirty.Add(step);
    return dirty.Take();
  }

  const std::unique_ptr<Rig> rig = GetParam() == "real" ? NewRealRig() : NewFakeRig();
  Connectors& servers = rig->Servers();
  const Config& config = rig->Settings();
  const std::string journal = config.JournalTopic();
  Scope scope{rig->Clock()};
  Planning planning;
};

TEST_P(Contract, RedisKeepsWhatIsWrittenAndDropsEmptyKeys) {
  const auto redis = servers.NewRedis(scope, config, 0);
  EXPECT_EQ(Send(*redis, "HSET @h a 1 b x; HINCRBY @h a -3; HGETALL @h"), "[a -2 b x]");
  EXPECT_EQ(Send(*redis, "HDEL @h b; HRANDFIELD @h 5"), "[a]");
  EXPECT_EQ(Send(*redis, "HDEL @h a; GET @h"), "nil");
  EXPECT_EQ(Send(*redis, "SADD @s m; SMOVE @s @t m; SRANDMEMBER @s 5"), "[]");
  EXPECT_EQ(Send(*redis, "SISMEMBER @t m"), "1");
  EXPECT_EQ(Send(*redis, "SSCAN @t 0 COUNT 9"), "[0 [m]]");
  EXPECT_EQ(Send(*redis, "HSET @g f v; HSCAN @g 0 COUNT 9"), "[0 [f v]]");
  EXPECT_EQ(Send(*redis, "ZADD @z 1 m 2.5 m; ZSCORE @z m"), "2.5");
  EXPECT_EQ(Send(*redis, "MSET @a 1 @b 2; INCRBY @a 4; UNLINK @b; MGET @a @b @z"), "[5 nil nil]");
}

TEST_P(Contract, RedisSplitsAndJoinsSortedSetsByScore) {
  const auto redis = servers.NewRedis(scope, config, 0);
  Send(*redis, "ZADD @z 1 a 5 b 4294967295 c; ZADD @y 9 old");
  EXPECT_EQ(Send(*redis, "ZRANGESTORE @y @z 5 +inf BYSCORE; ZRANGEBYSCORE @y 0 +inf"), "[b c]");
  EXPECT_EQ(Send(*redis, "ZREMRANGEBYSCORE @z 5 +inf; ZRANGEBYSCORE @z 0 +inf"), "[a]");
  EXPECT_EQ(Send(*redis, "ZUNIONSTORE @z 2 @z @y; ZRANGEBYSCORE @z 1 5"), "[a b]");
  EXPECT_EQ(Send(*redis, "ZRANGESTORE @y @none 0 +inf BYSCORE; GET @y"), "nil");
}

TEST_P(Contract, InfoCountsAnExecOnceItIsOver) {
  const auto redis = servers.NewRedis(scope, config, 0);
  Commands commands{"MULTI"};
  commands.Add({"INFO", "commandstats"});
  for (int i = 0; i < 100; ++i) commands.Add({"INCRBY", config.wanted.prefix() + "n", "1"});
  commands.Add({"EXEC"});
  commands.Add({"INFO", "commandstats"});
  const Replies replies = rig->Await(redis->Send(commands)).value();
  EXPECT_GT(ExecTime(replies.at(2).text), ExecTime(replies.at(1).elements.at(0).text));
}

// Redis may be at any number of ids between two that the planner knows.
TEST_P(Contract, AnIdIsFoundWhileItsBucketIsHalvedOrJoined) {
  constexpr size_t kIds = 1000;
  const auto stores = Stores::Open(servers, scope, config).value();
  Redis& common = stores->followers[config.topology.common]->Reader();
  Model model = SmallModel();
  model.prefix = config.wanted.prefix();
  const Placement placement(config.topology,
                            Buckets(kBuckets, config.topology.cells.begin()->first));
  const auto id_of = [](size_t seq) { return fmt::format("id-{}", seq); };
  const auto known_seqs = [&](IdCounts counts) {
    Facts facts(model, 0);
    for (size_t seq = 1; seq <= kIds; ++seq) facts.Ask(FactRef::OfId(id_of(seq)));
    const auto round =
        std::make_shared<Round>(*stores, Fetch(model, placement, facts.TakeReads(), counts));
    Signal answered;
    Round::Send(round, answered);
    Until(answered, [&] { return round->IsAnswered(); });
    const StandingTest any = [](const Standing&) { return true; };
    EXPECT_EQ(rig->Await(round->Teach(any, facts)), OkStatus());
    std::vector<size_t> seqs;
    for (size_t seq = 1; seq <= kIds; ++seq) {
      if (facts.GetText(FactRef::OfId(id_of(seq))) == std::to_string(seq)) seqs.push_back(seq);
    }
    return seqs;
  };
  IdWriter ids(model, 0);
  size_t forgotten = 0;
  size_t remembered = 0;
  for (const auto& [forget, remember] : std::vector<std::pair<size_t, size_t>>{
           {0, 39}, {0, 1}, {0, 492}, {400, 68}, {10, 400}, {590, 0}}) {
    Entry entry;
    while (entry.forgotten.size() < forget)
      entry.forgotten.push_back({.id = id_of(forgotten + 1), .seq = ++forgotten});
    while (entry.outcomes.size() < remember)
      entry.outcomes.push_back({.id = id_of(remembered + 1), .seq = ++remembered});
    Commands writes;
    ids.WritePart(PartsOf(entry).at(0), writes);
    ASSERT_TRUE(rig->Await(common.Send(writes)).ok());
    std::vector<size_t> expected(remembered - forgotten);
    std::iota(expected.begin(), expected.end(), forgotten + 1);
    EXPECT_EQ(known_seqs({.least = ids.Count(), .most = ids.Count()}), expected);
    EXPECT_EQ(known_seqs({.least = 0, .most = 5 * kIds}), expected);
  }
  EXPECT_EQ(Shown(rig->Await(common.Send({"GET", Keys(model).IdBucket(0)})).value().at(0)), "nil");
}

TEST_P(Contract, AFailedCommandInsideExecUndoesNothing) {
  const auto redis = servers.NewRedis(scope, config, 0);
  EXPECT_EQ(Send(*redis, "SET @a 1; MULTI; HSET @a f v; GET @a; EXEC"), "[error 1]");
}

TEST_P(Contract, OnlyQueuedCommandsHaveNoReply) {
  const auto redis = servers.NewRedis(scope, config, 0);
  const std::string key = config.wanted.prefix() + "a";
  Commands commands{"SET", key, "QUEUED"};
  commands.Add({"GET", key});
  commands.Add({"MULTI"});
  commands.Add({"GET", key});
  commands.Add({"EXEC"});
  const Replies replies = rig->Await(redis->Send(commands)).value();
  ASSERT_EQ(replies.size(), 4U);
  EXPECT_EQ(Shown(replies[1]), "QUEUED");
  EXPECT_EQ(Shown(replies[3]), "[QUEUED]");
}

TEST_P(Contract, AWatchGuardsOneExecOfItsConnection) {
  const auto first = servers.NewRedis(scope, config, 0);
  const auto second = servers.NewRedis(scope, config, 0);
  Send(*first, "WATCH @p");
  Send(*second, "DEL @p");
  EXPECT_EQ(Send(*first, "MULTI; GET @p; EXEC"), "[nil]");
  Send(*first, "WATCH @p");
  EXPECT_EQ(Send(*second, "SET @p 1; MULTI; GET @p; EXEC"), "[1]");
  EXPECT_EQ(Send(*first, "MULTI; GET @p; EXEC"), "nil");
  EXPECT_EQ(Send(*first, "MULTI; GET @p; EXEC"), "[1]");
}

TEST_P(Contract, TheJournalKeepsOrderAndSkipsNothing) {
  const auto producer = servers.NewJournalProducer(scope).value();
  const auto cluster = servers.NewCluster(scope).value();
  const auto first = producer->Send("a");
  EXPECT_EQ(rig->Await(producer->Send("b")).value(), 2);
  EXPECT_EQ(rig->Await(first).value(), 1);
  EXPECT_THAT(ReadJournal(1), ElementsAre("1 a", "2 b", "3 end"));
  EXPECT_TRUE(rig->Await(cluster->Trim(journal, 2)).ok());
  EXPECT_THAT(rig->Await(cluster->Starts(journal)).value(), ElementsAre(2));
  EXPECT_THAT(rig->Await(cluster->Ends(journal)).value(), ElementsAre(3));
  EXPECT_THAT(rig->Await(cluster->OffsetsAt(journal, rig->Clock().Now() + absl::Hours(1))).value(),
              ElementsAre(3));
  EXPECT_THAT(ReadJournal(1), ElementsAre("surprise"));
  EXPECT_THAT(ReadJournal(9), ElementsAre("surprise"));
  EXPECT_TRUE(IsUnsafe(rig->Await(cluster->Ends("no-such-topic")).status()));
}

TEST_P(Contract, NothingIsLeftOverFromAnEarlierAssignment) {
  const auto producer = servers.NewJournalProducer(scope).value();
  for (const char* record : {"a", "b", "c"}) ASSERT_TRUE(rig->Await(producer->Send(record)).ok());
  const auto consumer = servers.NewConsumer({journal}).value();
  for (const int64_t offset : {1, 1, 3, 2}) {
    ASSERT_EQ(consumer->Assign(0, 0, offset), OkStatus());
    std::vector<EventRecord> records;
    Until(consumer->Arrivals(), [&] {
      if (records.empty()) records = consumer->Poll(1).value();
      return !records.empty();
    });
    EXPECT_EQ(records[0].offset, offset);
    ASSERT_EQ(consumer->Unassign(), OkStatus());
  }
}

TEST_P(Contract, TheLeaseGoesOnlyToWhoeverSawItsLastBeat) {
  const auto database = servers.NewDatabase(scope).value();
  const Lease free = rig->Await(database->ReadLease()).value();
  const Lease first{.holder = UINT64_MAX, .daemon = "it's/1"};
  const Lease second{.holder = 2};
  ASSERT_EQ(free.holder, 0);
  EXPECT_TRUE(rig->Await(database->TakeLease(free, first)).value());
  EXPECT_FALSE(rig->Await(database->TakeLease(free, second)).value());
  const Lease before_beat = rig->Await(database->ReadLease()).value();
  const Lease after_beat = rig->Await(database->RenewLease(first.holder, false)).value();
  EXPECT_EQ(after_beat.daemon, first.daemon);
  EXPECT_FALSE(rig->Await(database->TakeLease(before_beat, second)).value());
  EXPECT_TRUE(rig->Await(database->TakeLease(after_beat, second)).value());
  EXPECT_EQ(rig->Await(database->RenewLease(first.holder, true)).value().holder, second.holder);
  EXPECT_EQ(rig->Await(database->RenewLease(second.holder, true)).value().holder, 0);
}

TEST_P(Contract, AFlushIsConditionalAndASnapshotStandsStill) {
  const auto stores = Stores::Open(servers, scope, config).value();
  Database& database = *stores->database;
  const Installation installation = rig->Await(ReadInstallation(*stores)).value();
  const Model& model = installation.model;
  const Flush first =
      FlushOf(model, installation.stored.position,
              {R"({"op": "insert", "table": "guild", "set": {"id": 7}})",
               R"({"id": "x", "op": "insert", "table": "account", "set": {"guild_id": 7}})"});
  const Flush second =
      FlushOf(model, first.to, {R"({"op": "delete", "table": "guild", "key": 7})"});
  EXPECT_TRUE(IsSurprise(rig->Await(database.Store(model, second))));
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_EQ(rig->Await(database.Store(model, first)), OkStatus());
  const auto before = rig->Await(database.OpenSnapshot(model, first.to.epoch)).value();
  EXPECT_EQ(rig->Await(database.Store(model, second)), OkStatus());
  const auto after = rig->Await(database.OpenSnapshot(model, first.to.epoch)).value();

  EXPECT_EQ(before->State().position, first.to);
  EXPECT_THAT(rig->Await(before->NextRows(model.tables[0], false)).value(),
              ElementsAre(Row{"1", std::nullopt, "0", "7"}));
  EXPECT_THAT(rig->Await(before->NextRows(model.tables[0], false)).value(), testing::IsEmpty());
  EXPECT_THAT(rig->Await(after->NextRows(model.tables[0], false)).value(),
              ElementsAre(Row{"1", std::nullopt, "0", std::nullopt}));
  EXPECT_EQ(after->State().seq, 3U);
  EXPECT_EQ(after->State().cursors.at({.topic = "events", .number = 0}).next, 3);
  EXPECT_THAT(rig->Await(database.ReadSequences(model, second.to)).value(), ElementsAre(1));
  EXPECT_TRUE(IsSurprise(rig->Await(database.ReadSequences(model, first.to)).status()));
  EXPECT_EQ(rig->Await(database.ReadOutcomes(0, 10)).value().at(0).id, "x");
  EXPECT_TRUE(IsSurprise(rig->Await(database.OpenSnapshot(model, 0)).status()));
}

TEST_P(Contract, AnOwedOutcomeOutlastsItsIdUntilItIsAnswered) {
  const auto stores = Stores::Open(servers, scope, config).value();
  Database& database = *stores->database;
  const Installation installation = rig->Await(ReadInstallation(*stores)).value();
  Flush first = FlushOf(installation.model, installation.stored.position,
                        {R"({"id": "x"})", R"({"id": "y"})"});
  first.owed = {2, 2};
  first.forgotten_through = 2;
  ASSERT_EQ(rig->Await(database.Store(installation.model, first)), OkStatus());
  EXPECT_THAT(rig->Await(database.ReadOutcomes(0, 10)).value(), testing::IsEmpty());
  const std::vector<Remembered> owed = rig->Await(database.ReadOwed()).value();
  ASSERT_EQ(owed.size(), 1U);
  EXPECT_EQ(owed[0].id, "y");
  EXPECT_EQ(owed[0].outcome, first.outcomes[1].outcome);
  Flush second = FlushOf(installation.model, first.to, {});
  second.answered = {2};
  ASSERT_EQ(rig->Await(database.Store(installation.model, second)), OkStatus());
  EXPECT_THAT(rig->Await(database.ReadOwed()).value(), testing::IsEmpty());
}

TEST_P(Contract, NothingGoesOnOnceItsScopeHasEnded) {
  const auto stores = Stores::Open(servers, scope, config).value();
  const auto producer = servers.NewJournalProducer(scope).value();
  const auto looking = Start(rig->Clock(), stores->followers[0]->Look());
  const auto appending = producer->Send("a");
  scope.End(OkStatus());
  EXPECT_TRUE(absl::IsCancelled(rig->Await(looking).status()));
  EXPECT_TRUE(absl::IsCancelled(rig->Await(appending).status()));
  EXPECT_TRUE(absl::IsCancelled(rig->Await(stores->database->ReadPosition()).status()));
  EXPECT_TRUE(absl::IsCancelled(rig->Await(stores->cluster->Ends(journal)).status()));
}

INSTANTIATE_TEST_SUITE_P(On, Contract, testing::Values("fake", "real"),
                         [](const auto& parameter) { return parameter.param; });

}  // namespace
}  // namespace cellsync

#include "tests/simulation/onlooker.h"

#include <fmt/ranges.h>

#include <algorithm>
#include "core/journal/journal.pb.h"

namespace cellsync {
namespace {

constexpr int64_t kPairs = 3;

std::string KindPrefix(size_t partition) { return fmt::format("p{}", partition); }

}  // namespace

Onlooker::Onlooker(World& world, FakeServers& servers, const Commits& commits)
    : world_(world),
      servers_(servers),
      commits_(commits),
      states_(FakeServers::kPartitions, {{0, Items()}}) {
  for (size_t server = 0; server < servers.redis.size(); ++server)
    servers.redis[server].after_exec = [this, server] { LookAt(server); };
}

void Onlooker::Publish(size_t partition) {
  const int64_t offset = std::ssize(servers_.kafka.topics.at("events")[partition].records);
  Items items = ItemsBefore(partition, offset);
  std::vector<std::string> ops;
  for (const char half : {'a', 'b'}) {
    const std::string kind = fmt::format("{}{}{}", KindPrefix(partition), half, offset % kPairs);
    items[kind] = std::to_string(ToNumber(items[kind]).value_or(0) + offset + 1);
    ops.push_back(fmt::format(
        R"({{"op": "upsert", "table": "item", "key": {{"account_id": 1, "kind": "{}"}}, "incr": {{"quantity": {}}}}})",
        kind, offset + 1));
  }
  states_[partition][offset + 1] = std::move(items);
  servers_.kafka.Append("events", partition, fmt::format(R"({{"ops": [{}]}})", fmt::join(ops, ",")),
                        partition + 1);
}

Onlooker::Items Onlooker::ItemsBefore(size_t partition, int64_t offset) const {
  return std::prev(states_[partition].upper_bound(offset))->second;
}

std::optional<Position> Onlooker::PositionOf(size_t server) const {
  const FakeRedisServer::Data& data = servers_.redis[server].data;
  const auto found = data.find("cellsync::position");
  if (found == data.end()) return std::nullopt;
  return Position::Parse(Split(found->second.members.at(""), ' ').at(2));
}

void Onlooker::LookAt(size_t server) {
  JudgeOutcomes();
  const FakeRedisServer::Data& data = servers_.redis[server].data;
  const bool is_ready = data.contains("cellsync::ready") || data.contains("cellsync::partlyReady");
  if (is_ready) have_been_ready_.insert(server);
  if (!is_ready && have_been_ready_.contains(server)) have_been_rebuilt_.insert(server);
  const std::optional<Position> position = PositionOf(server);
  if (!position) return;
  partway_sightings_ += position->parts > 0 ? 1 : 0;
  if (data.contains("cellsync::ready")) JudgeItems(server);
}

// Half an event, or an event ahead of an earlier one with its key, gives items that never were.
void Onlooker::JudgeItems(size_t server) {
  const FakeRedisServer::Data& data = servers_.redis[server].data;
  const auto found = data.find("account:1:item");
  if (found == data.end()) return;
  for (size_t partition = 0; partition < states_.size(); ++partition) {
    Items seen = found->second.members;
    std::erase_if(seen,
                  [&](const auto& item) { return !item.first.starts_with(KindPrefix(partition)); });
    if (std::ranges::none_of(states_[partition],
                             [&](const auto& state) { return state.second == seen; }))
      world_.Fail(fmt::format("a reader saw the items {}", seen));
  }
}

// Once an outcome can be read its rows can too, except on a server that has lost them since.
void Onlooker::JudgeOutcomes() {
  const Topology& topology = servers_.config.topology;
  const FakeRedisServer::Data& common = servers_.redis[topology.common].data;
  for (const auto& [seq, buckets] : std::exchange(outcomes_, {})) {
    const Buckets cells = ParseBuckets(common.at("cellsync::buckets").members.at(""));
    for (const size_t bucket : buckets) {
      const size_t server = topology.cells.at(cells[bucket]).server;
      if (server == topology.common || !have_been_ready_.contains(server) ||
          servers_.redis[server].has_lost_data || have_been_rebuilt_.contains(server))
        continue;
      if (SeqAt(PositionOf(server).value_or(Position())) < seq)
        world_.Fail(fmt::format("an outcome was shown before server {} had its entry", server));
    }
  }
}

uint64_t Onlooker::SeqAt(const Position& position) const {
  const auto& records = servers_.kafka.topics.at(servers_.config.JournalTopic())[0].records;
  std::string bytes;
  for (const auto& record : records) {
    journal::Record parsed;
    if (parsed.ParseFromString(record.bytes) && parsed.number() > 0 &&
        parsed.entry() == position.entry)
      bytes += parsed.piece();
  }
  journal::Entry entry;
  if (!bytes.empty() && entry.ParseFromString(bytes)) return entry.seq();
  // It is at the start of an epoch.
  for (const auto& commit : commits_) {
    if (commit->stored.position.entry == position.entry) return commit->stored.seq;
  }
  return UINT64_MAX;
}

void Onlooker::NoteOutcome(uint64_t seq, std::vector<size_t> buckets) {
  outcomes_.emplace_back(seq, std::move(buckets));
}

bool Onlooker::WasCommonRebuilt() const {
  const size_t common = servers_.config.topology.common;
  return have_been_rebuilt_.contains(common) || servers_.redis[common].has_lost_data;
}

}  // namespace cellsync

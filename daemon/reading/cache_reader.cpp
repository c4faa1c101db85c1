#include "daemon/reading/cache_reader.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/keyspace/row_format.h"
#include "core/model/build.h"
#include "core/model/fingerprint.h"
#include "core/model/following.h"
#include "core/model/row_keys.h"

namespace cellsync {

Task<Status> CacheReader::Open() {
  const Commands ask{"GET", OwnKeys(config_.wanted.prefix()).Schema()};
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await Ask(Servers().common, ask));
  CO_ASSIGN_OR_RETURN(const schema::Schema schema, SchemaFromJson(replies[0].text));
  CO_ASSIGN_OR_RETURN(description_->model, BuildModel(schema));
  description_->epoch = last_epoch_;
  description_->is_file_older = !HasSameSettings(schema, config_.wanted);
  co_return NotePlacement(buckets_.value_or(""));
}

Task<Status> CacheReader::CheckDescription() {
  const Commands nothing;
  const auto replies = co_await Ask(Servers().common, nothing);
  co_return replies.status();
}

Status CacheReader::NotePlacement(const std::string& buckets) {
  std::shared_ptr<const Placed>& placed = description_->placed;
  if (placed && placed->buckets == buckets) return OkStatus();
  Buckets cells = ParseBuckets(buckets);
  if (!Servers().Knows(cells)) return Unsafe("the configuration lacks a cell that has rows");
  placed = std::make_shared<const Placed>(
      Placed{.buckets = buckets, .placement = {Servers(), std::move(cells)}});
  return OkStatus();
}

Task<Status> CacheReader::AwaitServer(size_t server, size_t leader) {
  CO_ASSIGN_OR_RETURN(const Standing ahead, co_await servers_[leader]->Look());
  const Position::Reach goal = ahead.position.value_or(Position()).Reached();
  for (const absl::Duration deadline = scope_.Clock().Elapsed() + kPatience;
       scope_.Clock().Elapsed() < deadline;) {
    CO_ASSIGN_OR_RETURN(const Standing standing, co_await servers_[server]->Look());
    if (standing.position && standing.position->Reached() >= goal) co_return OkStatus();
    CO_RETURN_IF_ERROR(co_await scope_.Sleep(kPoll));
  }
  co_return Unavailable("{} is behind the other stores; is a daemon active?",
                        servers_[server]->Name());
}

Task<StatusOr<Replies>> CacheReader::Ask(size_t server, const Commands& commands) {
  if (explain_) explain_(Servers().RolesOf(server), commands);
  Follower& follower = *servers_[server];
  const OwnKeys keys(config_.wanted.prefix());
  auto asking = rounds_ != nullptr ? rounds_->Ask(follower, commands)
                                   : AskBetweenMarks(follower, keys, commands);
  CO_ASSIGN_OR_RETURN(MarkedReplies marked, co_await asking);
  const Marks& marks = *marked.marks;
  CO_RETURN_IF_ERROR(NoteMarks(follower, marks.before, marks.standing));
  CO_RETURN_IF_ERROR(NoteMarks(follower, marks.after, marks.standing));
  CO_RETURN_IF_ERROR(CheckReplies(follower, marked.replies));
  co_return std::move(marked.replies);
}

Status CacheReader::NoteMarks(const Follower& follower, const Replies& marks,
                              const Standing& standing) {
  // A server that is ready under a token is one that `migrate` is adding to.
  if ((marks.at(Marks::kReady).IsNil() && marks.at(Marks::kPartlyReady).IsNil()) ||
      (!standing.position && !standing.rebuilding)) {
    return Unavailable("{} is not ready: it is empty, being rebuilt, or in another role",
                       follower.Name());
  }
  last_epoch_ = standing.position ? standing.position->epoch : 0;
  if (checks_epoch_ && (last_epoch_ == 0 || last_epoch_ != description_->epoch))
    return Surprise("the tables are being migrated");
  NoteBuckets(marks.at(Marks::kPlacement).text);
  flushed_ = std::max(flushed_, ToNumber(marks.at(Marks::kFlushed).text).value_or(0));
  return OkStatus();
}

Status CacheReader::CheckReplies(const Follower& follower, const Replies& replies) const {
  size_t bytes = 0;
  for (const Reply& reply : replies) bytes += reply.IsWhole() ? reply.Bytes() : 0;
  RETURN_IF_ERROR(Spend(bytes));
  const auto failed = std::ranges::find_if(replies, &Reply::IsError);
  if (failed == replies.end()) return OkStatus();
  return Unsafe("{}: {}; run `cellsync verify --repair`", follower.Name(), failed->text);
}

void CacheReader::NoteBuckets(const std::string& text) {
  if (buckets_ == text) return;
  if (buckets_) {
    const auto last = Split(*buckets_, ',');
    const auto now = Split(text, ',');
    for (size_t bucket = 0; bucket < std::min({last.size(), now.size(), kBuckets}); ++bucket) {
      if (last[bucket] != now[bucket]) moved_.set(bucket);
    }
  }
  buckets_ = text;
}

std::bitset<kBuckets> CacheReader::TakeMovedBuckets() {
  buckets_.reset();
  return std::exchange(moved_, {});
}

Task<Status> CacheReader::AskInto(size_t server, const Commands& commands, Replies& replies) {
  CO_ASSIGN_OR_RETURN(replies, co_await Ask(server, commands));
  co_return OkStatus();
}

Task<StatusOr<std::vector<Replies>>> CacheReader::AskAll(const std::vector<Commands>& requests) {
  std::vector<Replies> replies(requests.size());
  std::vector<Task<Status>> asks;
  for (size_t server = 0; server < requests.size(); ++server) {
    if (requests[server].Count() > 0)
      asks.push_back(AskInto(server, requests[server], replies[server]));
  }
  CO_RETURN_IF_ERROR(co_await scope_.All(std::move(asks)));
  co_return replies;
}

Task<StatusOr<std::vector<std::optional<size_t>>>> CacheReader::Locate(
    const Table& table, const std::vector<std::string>& keys) {
  std::vector<std::optional<size_t>> servers(keys.size(), Servers().common);
  if (table.on_common || keys.empty()) co_return servers;
  std::vector<std::string> names;
  names.reserve(keys.size());
  for (const std::string& key : keys)
    names.push_back(Keys(model_).Finder(model_.tables[table.root], FamilyKey(table, key)));
  Commands ask;
  ask.Add({"MGET"}, names);
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await Ask(Servers().finder, ask));
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto cell = Servers().cells.find(replies[0].elements.at(i).text);
    servers[i] = cell == Servers().cells.end() ? std::nullopt : std::optional(cell->second.server);
  }
  co_return servers;
}

Task<StatusOr<std::vector<PackedRow>>> CacheReader::Rows(
    const Table& table, std::span<const std::string> keys,
    std::span<const std::optional<size_t>> hints) {
  ReadPace& pace = paces_.try_emplace(table.id, table.CanHaveLargeRows()).first->second;
  for (;;) {
    const auto some_keys = keys.first(std::min({keys.size(), pace.RowsInRound(), kRowsAtOnce}));
    const auto some_hints = hints.first(std::min(hints.size(), some_keys.size()));
    const std::vector<std::string> asked(some_keys.begin(), some_keys.end());
    const std::vector<std::optional<size_t>> places(some_hints.begin(), some_hints.end());
    auto reading = table.has_unbuilt_values ? TryStoredRows(table, asked, pace)
                   : table.family           ? TryFamilyRows(table, asked, pace)
                                            : TryRows(table, asked, places, pace);
    auto rows = co_await reading;
    pace.Settle();
    if (!rows.ok() || !rows->empty()) co_return rows;
  }
}

// A row that is missing where it was said to be may have moved, so the finder is asked again.
Task<StatusOr<std::vector<PackedRow>>> CacheReader::TryRows(
    const Table& table, const std::vector<std::string>& keys,
    std::vector<std::optional<size_t>> hints, ReadPace& pace) {
  size_t fitting = keys.size();
  const Keys names(model_);
  std::vector<PackedRow> rows(keys.size());
  std::vector<size_t> wanted(keys.size());
  std::iota(wanted.begin(), wanted.end(), 0);
  if (hints.empty()) {
    CO_ASSIGN_OR_RETURN(hints, co_await Locate(table, keys));
  }
  while (!wanted.empty()) {
    std::erase_if(wanted, [&](size_t i) { return !hints[i] || i >= fitting; });
    std::vector<Commands> requests(Servers().servers);
    for (Commands& request : requests) {
      if (keys.size() > 1) request.LimitReplies(ReadPace::kMostKeptBytes);
    }
    for (const size_t i : wanted) AskForRow(names, table, keys[i], requests[hints[i].value_or(0)]);
    CO_ASSIGN_OR_RETURN(const std::vector<Replies> replies, co_await AskAll(requests));
    std::vector<size_t> used(requests.size());
    std::vector<size_t> missed;
    std::vector<std::string> missed_keys;
    for (const size_t i : wanted) {
      const size_t server = hints[i].value_or(0);
      const Reply& reply = replies[server][used[server]++];
      pace.Saw(reply.Bytes());
      if (!reply.IsWhole()) fitting = std::min(fitting, i);
      if (i >= fitting) continue;
      CO_ASSIGN_OR_RETURN(rows[i], DecodeRow(table, keys[i], reply));
      if (rows[i]) continue;
      missed.push_back(i);
      missed_keys.push_back(keys[i]);
    }
    CO_ASSIGN_OR_RETURN(const auto now, co_await Locate(table, missed_keys));
    wanted.clear();
    for (size_t j = 0; j < missed.size(); ++j) {
      if (hints[missed[j]] == now[j]) continue;
      hints[missed[j]] = now[j];
      wanted.push_back(missed[j]);
    }
  }
  rows.resize(fitting);
  co_return rows;
}

Task<StatusOr<std::vector<Value>>> CacheReader::Owners(const Table& table, const Unique& unique,
                                                       const std::vector<std::string>& values) {
  std::vector<Value> owners;
  if (values.empty()) co_return owners;
  if (unique.is_unbuilt) CO_RETURN_IF_ERROR(co_await AwaitPostgres());
  std::vector<std::string> fields;
  fields.reserve(values.size());
  for (const std::string& value : values) fields.push_back(AsField(value));
  Commands ask;
  ask.Add({"HMGET", Keys(model_).KeyFinder(table, unique)}, fields);
  CO_ASSIGN_OR_RETURN(Replies replies, co_await Ask(Servers().common, ask));
  for (Reply& owner : replies[0].elements)
    owners.push_back(owner.IsNil() || unique.is_unbuilt ? Value() : std::move(owner.text));

  std::vector<size_t> lacking;
  std::vector<std::string> texts;
  for (size_t i = 0; (table.family || unique.is_unbuilt) && i < owners.size(); ++i) {
    if (owners[i]) continue;
    lacking.push_back(i);
    texts.push_back(values[i]);
  }
  if (lacking.empty()) co_return owners;
  const FactId like =
      FactId::Of(FactId::Kind::kUniqueOwner, table.id, &unique - table.uniques.data(), "");
  CO_ASSIGN_OR_RETURN(FoundKeys found, co_await FindCold(like, texts));
  for (auto& [place, key] : found.keys) owners[lacking[place]] = std::move(key);
  co_return owners;
}

}  // namespace cellsync

// Reads rows that may be cold. Redis is asked first, since it is right about every resident family.
#include <algorithm>
#include <numeric>

#include "core/keyspace/row_format.h"
#include "core/model/row_keys.h"
#include "core/query/query_plan.h"
#include "daemon/reading/cache_reader.h"

namespace cellsync {
namespace {

constexpr size_t kCommandsInLook = 3;
// Past this many, the daemon is busy or away, and a reader asks for no more.
constexpr int64_t kMostOpenWishes = 20'000;

bool HasReached(const Standing& standing, const Position& position) {
  // `migrate` adds to a server only when it has all that PostgreSQL has.
  if (!standing.position) return true;
  return standing.position->epoch == position.epoch &&
         standing.position->Reached() >= position.Reached();
}

}  // namespace

Task<StatusOr<std::vector<CacheReader::Sight>>> CacheReader::Look(
    const Table& table, const std::vector<std::string>& keys, const Question& question,
    std::optional<Position> not_before) {
  const absl::Duration deadline = scope_.Clock().Elapsed() + kPatience;
  std::vector<Sight> sights(keys.size());
  std::vector<size_t> open(keys.size());
  std::iota(open.begin(), open.end(), 0);
  for (;;) {
    std::map<size_t, std::vector<size_t>> by_server;
    for (const size_t i : std::exchange(open, {})) {
      sights[i].server = description_->placed->placement.ServerOf(table, keys[i]);
      by_server[sights[i].server].push_back(i);
    }
    for (const auto& [server, places] : by_server) {
      CO_ASSIGN_OR_RETURN(const Standing standing,
                          co_await LookOn(server, table, keys, places, question, sights));
      const Placement& by_its_word = description_->placed->placement;
      const bool is_behind = not_before && !HasReached(standing, *not_before);
      for (const size_t i : places) {
        if (is_behind || by_its_word.ServerOf(table, keys[i]) != server) open.push_back(i);
      }
    }
    if (open.empty()) co_return sights;
    if (scope_.Clock().Elapsed() > deadline) {
      co_return Unavailable("{} is behind the other stores; is a daemon active?",
                            servers_[sights[open[0]].server]->Name());
    }
    CO_RETURN_IF_ERROR(co_await scope_.Sleep(kPoll));
  }
}

// The finder knows nothing of cold rows, so they are placed by the server's own buckets.
Task<StatusOr<Standing>> CacheReader::LookOn(size_t server, const Table& table,
                                             const std::vector<std::string>& keys,
                                             const std::vector<size_t>& places,
                                             const Question& question, std::vector<Sight>& sights) {
  const Keys names(model_);
  const Table& head = model_.tables[table.family.value_or(0)];
  Commands ask;
  if (keys.size() > 1) ask.LimitReplies(ReadPace::kMostKeptBytes);
  for (const size_t i : places) {
    const std::string_view family = FamilyKey(table, keys[i]);
    ask.Add({"EXISTS", names.Row(head, family)});
    ask.Add({"SISMEMBER", names.Tombstones(head), family});
    question(keys[i], ask);
  }
  if (explain_) explain_(Servers().RolesOf(server), ask);
  Commands with_marks = AskForMarks(names);
  with_marks.Append(ask);
  Follower& follower = *servers_[server];
  Standing standing;
  CO_ASSIGN_OR_RETURN(Replies replies, co_await follower.Read(with_marks, standing));
  const Replies& marks = replies[0].elements;
  CO_RETURN_IF_ERROR(NoteMarks(follower, marks, standing));
  CO_RETURN_IF_ERROR(CheckReplies(follower, replies));
  CO_RETURN_IF_ERROR(NotePlacement(marks[Marks::kPlacement].text));
  for (size_t i = 0; i < places.size(); ++i) {
    const auto own = std::span(replies).subspan(1 + (i * kCommandsInLook), kCommandsInLook);
    sights[places[i]].is_resident = own[0].integer == 1 || own[1].integer == 1;
    sights[places[i]].reply = std::move(own[2]);
  }
  co_return standing;
}

// Between the two looks, the row may have been loaded and changed. The second waits for
// PostgreSQL's position, or a later read could find Redis with an older row than this one gave.
Task<StatusOr<std::vector<PackedRow>>> CacheReader::TryFamilyRows(const Table& table,
                                                                  std::vector<std::string> keys,
                                                                  ReadPace& pace) {
  const Keys names(model_);
  const Question question = [&](const std::string& key, Commands& commands) {
    AskForRow(names, table, key, commands);
  };
  CO_ASSIGN_OR_RETURN(std::vector<Sight> sights, co_await Look(table, keys, question));
  std::vector<std::string> cold_keys;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!sights[i].is_resident) cold_keys.push_back(keys[i]);
  }
  TextMap<PackedRow> cold_rows;
  std::vector<Sight> again;
  if (!cold_keys.empty()) {
    CO_ASSIGN_OR_RETURN(const Position position, co_await ReadCold(table, cold_keys, cold_rows));
    CO_ASSIGN_OR_RETURN(again, co_await Look(table, cold_keys, question, position));
  }

  std::vector<PackedRow> rows;
  std::vector<std::string> wishes;
  for (size_t i = 0, cold = 0; i < keys.size(); ++i) {
    const Sight& sight = sights[i].is_resident ? sights[i] : again[cold++];
    if (sight.is_resident) {
      pace.Saw(sight.reply.Bytes());
      if (!sight.reply.IsWhole()) break;
      CO_ASSIGN_OR_RETURN(rows.emplace_back(), DecodeRow(table, keys[i], sight.reply));
      continue;
    }
    const auto found = cold_rows.find(keys[i]);
    if (found == cold_rows.end()) break;
    rows.push_back(found->second);
    if (!found->second) continue;
    pace.Saw(found->second.Bytes());
    if (wishes.size() < wishes_left_) wishes.emplace_back(FamilyKey(table, keys[i]));
  }
  wishes_left_ -= wishes.size();
  // The reader's Redis user may have no right to write, and the read is good all the same.
  if (!wishes.empty())
    (co_await WishIfFewAreOpen(model_.tables[table.family.value_or(0)], wishes)).IgnoreError();
  co_return rows;
}

Task<Status> CacheReader::AwaitPostgres() {
  CO_RETURN_IF_ERROR(co_await CheckDescription());
  CO_ASSIGN_OR_RETURN(const Standing common, co_await servers_[Servers().common]->Look());
  const Position goal = common.position.value_or(Position());
  CO_ASSIGN_OR_RETURN(PostgresDatabase* const postgres, context_.Postgres());
  for (const absl::Duration deadline = scope_.Clock().Elapsed() + kPatience;
       scope_.Clock().Elapsed() < deadline;) {
    CO_ASSIGN_OR_RETURN(const Position stored, co_await postgres->ReadPosition());
    if (stored.offset >= goal.offset + (goal.parts > 0 ? 1 : 0)) co_return OkStatus();
    CO_RETURN_IF_ERROR(co_await scope_.Sleep(kPoll));
  }
  co_return Unavailable("PostgreSQL is behind Redis; is a daemon active?");
}

Task<StatusOr<std::vector<PackedRow>>> CacheReader::TryStoredRows(const Table& table,
                                                                  std::vector<std::string> keys,
                                                                  ReadPace& pace) {
  CO_RETURN_IF_ERROR(co_await AwaitPostgres());
  TextMap<PackedRow> found;
  const auto read = co_await ReadCold(table, keys, found);
  // The table has been altered again.
  if (IsUnsafe(read.status())) co_return StillBuilding(table);
  CO_RETURN_IF_ERROR(read.status());
  std::vector<PackedRow> rows;
  for (size_t i = 0; i < keys.size() && found.contains(keys[i]); ++i)
    pace.Saw(rows.emplace_back(found[keys[i]]).Bytes());
  co_return rows;
}

// `rows` gets the keys that there was room for.
Task<StatusOr<Position>> CacheReader::ReadCold(const Table& table,
                                               const std::vector<std::string>& keys,
                                               TextMap<PackedRow>& rows) {
  ExplainCold("ROWS", table, keys);
  ColdQuestion question{.purpose = ColdQuestion::Purpose::kMove};
  for (const std::string& key : keys)
    question.lookups.push_back(FactId::Of(FactId::Kind::kRow, table.id, 0, key));
  CO_ASSIGN_OR_RETURN(PostgresDatabase* const postgres, context_.Postgres());
  CO_ASSIGN_OR_RETURN(const ColdAnswer answer, co_await postgres->ReadCold(model_, question));
  CO_RETURN_IF_ERROR(CheckFlushed(answer.position));
  for (const FactId& id : answer.answered) rows[id.key] = {};
  for (const Family& family : answer.families) {
    for (const Change& row : family.rows) {
      CO_RETURN_IF_ERROR(Spend(sizeof(Change) + row.after.Bytes()));
      rows[row.key] = row.after;
    }
  }
  co_return answer.position;
}

Task<StatusOr<FoundKeys>> CacheReader::FindCold(const FactId& like,
                                                const std::vector<std::string>& texts) {
  ExplainCold("KEYS", model_.tables[like.table], texts);
  CO_ASSIGN_OR_RETURN(FoundKeys found, co_await context_.WithSql([&](Sql& sql) {
    return FindKeys(sql, model_, like, texts);
  }));
  CO_RETURN_IF_ERROR(CheckFlushed(found.position));
  co_return found;
}

Task<StatusOr<std::unique_ptr<KeyCursor>>> CacheReader::ListCold(const Table& table,
                                                                 const std::string& condition) {
  ExplainCold("KEYS", table, {});
  CO_ASSIGN_OR_RETURN(auto postgres, context_.connectors.NewPostgres(
                                         scope_, context_.connectors.database_patience));
  auto cursor = std::make_unique<KeyCursor>(std::move(postgres), table);
  CO_ASSIGN_OR_RETURN(const Position position, co_await cursor->Open(condition));
  CO_RETURN_IF_ERROR(CheckFlushed(position));
  co_return cursor;
}

Status CacheReader::CheckFlushed(const Position& position) const {
  if (position.offset >= flushed_) return OkStatus();
  return Unavailable(
      "PostgreSQL has lost changes to rows that have left Redis; an active daemon writes them "
      "again");
}

void CacheReader::ExplainCold(std::string_view what, const Table& table,
                              const std::vector<std::string>& texts) const {
  if (!explain_) return;
  Commands shown;
  shown.Add({what, table.name}, texts);
  explain_("postgres", shown);
}

Task<StatusOr<int64_t>> CacheReader::Wish(const Table& head, const std::vector<std::string>& keys) {
  const std::string set = Keys(model_).Wanted();
  std::vector<std::string> wishes;
  wishes.reserve(keys.size());
  for (const std::string& key : keys) wishes.push_back(head.name + ":" + key);
  Commands ask;
  if (!keys.empty()) {
    ask.Add({"SADD", set}, wishes);
    ask.Add({"EXPIRE", set, "60"});
  }
  ask.Add({"SCARD", set});
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await Ask(Servers().common, ask));
  co_return replies.back().integer;
}

Task<StatusOr<int64_t>> CacheReader::CountOpenWishes() {
  const Commands count{"SCARD", Keys(model_).Wanted()};
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await Ask(Servers().common, count));
  co_return replies[0].integer;
}

Task<Status> CacheReader::WishIfFewAreOpen(const Table& head,
                                           const std::vector<std::string>& keys) {
  CO_ASSIGN_OR_RETURN(const int64_t open, co_await CountOpenWishes());
  if (open > kMostOpenWishes) co_return OkStatus();
  const auto wished = co_await Wish(head, keys);
  co_return wished.status();
}

}  // namespace cellsync

#include "connectors/postgres/lease.h"
#include "core/model/row_keys.h"
#include "daemon/commands/commands.h"
#include "daemon/reading/cache_reader.h"
#include "daemon/term/daemon.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr size_t kKeysAtOnce = 20'000;
constexpr absl::Duration kWishPoll = absl::Milliseconds(20);
// A row that has been asked for and does not come may have been deleted, or evicted again.
constexpr absl::Duration kTimeForOneTry = absl::Seconds(1);
constexpr int kTries = 3;

// It asks for rows as any reader does, and a daemon loads them.
class Warming {
 public:
  Warming(Context& context, const WarmOptions& options)
      : context_(context), options_(options), reader_(context) {}

  Task<Status> Open() {
    CO_RETURN_IF_ERROR(co_await reader_.Open());
    CO_ASSIGN_OR_RETURN(table_, reader_.Tables().TableInRedis(options_.table));
    if (!table_->family)
      co_return Invalid("table {} has no `evict_after`, so all its rows are in Redis",
                        table_->name);
    auto cursor = co_await reader_.ListCold(*table_, options_.condition);
    CO_RETURN_IF_ERROR(BlameCondition(cursor.status()));
    cursor_ = *std::move(cursor);
    co_return OkStatus();
  }

  Task<Status> Run() {
    ProgressBar bar("Warming", "row");
    for (;;) {
      CO_ASSIGN_OR_RETURN(std::vector<std::string> keys, co_await NextKeys());
      if (keys.empty()) break;
      matched_ += std::ssize(keys);
      CO_RETURN_IF_ERROR(co_await KeepCold(keys));
      cold_ += std::ssize(keys);
      for (int i = 0; i < kTries && !keys.empty(); ++i)
        CO_RETURN_IF_ERROR(co_await TryToLoad(keys));
      left_ += std::ssize(keys);
      bar.Show(matched_, matched_);
    }
    co_return OkStatus();
  }

  Status Report() const {
    PrintLine(context_.json
                  ? fmt::format(R"({{"matched": {}, "loaded": {}, "left_cold": {}}})", matched_,
                                cold_ - left_, left_)
                  : fmt::format("Loaded {}; {} in Redis already.", Counted(cold_ - left_, "row"),
                                Grouped(matched_ - cold_)));
    if (left_ == 0) return OkStatus();
    return AnswerIsNo(
        "{} did not stay in Redis: deleted meanwhile, too large to load, or evicted again",
        Counted(left_, "row"));
  }

 private:
  Status BlameCondition(const Status& status) const {
    const bool is_its_fault =
        options_.condition != "true" && (IsRefusal(status) || IsUnsafe(status));
    return is_its_fault ? Invalid("--where: {}", Message(status)) : status;
  }

  Task<StatusOr<std::vector<std::string>>> NextKeys() {
    std::vector<std::string> keys;
    while (keys.size() < kKeysAtOnce) {
      auto more = co_await cursor_->Next();
      CO_RETURN_IF_ERROR(BlameCondition(more.status()));
      if (more->empty()) break;
      std::ranges::move(*more, std::back_inserter(keys));
    }
    co_return keys;
  }

  Task<Status> KeepCold(std::vector<std::string>& keys) {
    const Keys names(reader_.Tables());
    const CacheReader::Question use = [&](const std::string& key, Commands& commands) {
      commands.Add({"TOUCH", names.Row(*table_, key)});
    };
    std::vector<std::string> cold;
    for (size_t first = 0; first < keys.size(); first += CacheReader::kRowsAtOnce) {
      const auto some =
          std::span(keys).subspan(first, std::min(CacheReader::kRowsAtOnce, keys.size() - first));
      const std::vector<std::string> asked(some.begin(), some.end());
      CO_ASSIGN_OR_RETURN(const auto sights, co_await reader_.Look(*table_, asked, use));
      for (size_t i = 0; i < asked.size(); ++i) {
        if (!sights[i].is_resident) cold.push_back(asked[i]);
      }
    }
    keys = std::move(cold);
    co_return OkStatus();
  }

  Task<Status> TryToLoad(std::vector<std::string>& keys) {
    std::vector<std::string> families;
    families.reserve(keys.size());
    for (const std::string& key : keys) families.emplace_back(FamilyKey(*table_, key));
    CO_RETURN_IF_ERROR(co_await WishAndWait(families));
    for (absl::Duration deadline = context_.loop.Elapsed() + kTimeForOneTry;
         !keys.empty() && context_.loop.Elapsed() < deadline;) {
      CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(kWishPoll));
      const size_t before = keys.size();
      CO_RETURN_IF_ERROR(co_await KeepCold(keys));
      if (keys.size() < before) deadline = context_.loop.Elapsed() + kTimeForOneTry;
    }
    co_return OkStatus();
  }

  // Returns once the daemon has taken them all.
  Task<Status> WishAndWait(const std::vector<std::string>& families) {
    const Table& head = reader_.Tables().tables[table_->family.value_or(0)];

    CO_ASSIGN_OR_RETURN(int64_t open, co_await reader_.Wish(head, families));
    for (absl::Duration deadline = context_.loop.Elapsed() + options_.timeout; open > 0;) {
      CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(kWishPoll));
      CO_ASSIGN_OR_RETURN(const int64_t now, co_await reader_.CountOpenWishes());
      if (now < open) deadline = context_.loop.Elapsed() + options_.timeout;
      open = now;
      if (context_.loop.Elapsed() > deadline)
        co_return Unavailable("no daemon has loaded a row for {}; see `cellsync status`",
                              absl::FormatDuration(options_.timeout));
    }
    co_return OkStatus();
  }

  Context& context_;
  const WarmOptions& options_;
  CacheReader reader_;
  const Table* table_ = nullptr;
  std::unique_ptr<KeyCursor> cursor_;
  int64_t matched_ = 0;
  int64_t cold_ = 0;
  int64_t left_ = 0;
};

Task<Status> RunThenTell(Daemon& daemon, Signal& changed) {
  const Status status = co_await daemon.Run();
  changed.Notify();
  co_return status;
}

// Where no daemon runs, this process stands in for one that takes no events.
Task<Status> WarmAlone(Context& context, Warming& warming) {
  Signal changed;
  Daemon daemon(context.loop, context.connectors, context.config, [&](Role) { changed.Notify(); });
  daemon.TakeNoEvents();
  const Future<Status> running = Start(context.loop, RunThenTell(daemon, changed));
  Status status;
  // It stays a standby if a daemon has started meanwhile.
  const absl::Duration deadline = context.loop.Elapsed() + absl::Seconds(15);
  while (status.ok() && !running.IsSet() && daemon.Observe().role != Role::kActive &&
         (daemon.Observe().role == Role::kRecovering || context.loop.Elapsed() < deadline))
    status = co_await context.scope.Wait(changed, absl::Seconds(1));
  if (status.ok() && !running.IsSet()) status = co_await warming.Run();
  daemon.Stop();
  Status ending = co_await running;
  ending.Update(status);
  co_return ending;
}

}  // namespace

Task<Status> WarmCommand(Context& context, const WarmOptions& options) {
  Warming warming(context, options);
  CO_RETURN_IF_ERROR(co_await warming.Open());
  const absl::Duration silence = context.config.silence;
  CO_ASSIGN_OR_RETURN(const Value active, co_await context.WithSql([silence](Sql& sql) {
    return ReadActiveDaemon(sql, silence);
  }));
  Task<Status> work = !active ? WarmAlone(context, warming) : warming.Run();
  CO_RETURN_IF_ERROR(co_await work);
  co_return warming.Report();
}

}  // namespace cellsync

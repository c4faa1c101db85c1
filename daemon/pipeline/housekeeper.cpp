#include "daemon/pipeline/housekeeper.h"

#include <algorithm>

namespace cellsync {
namespace {

constexpr absl::Duration kChoreInterval = absl::Seconds(1);
constexpr absl::Duration kSettingsInterval = absl::Seconds(2);
constexpr absl::Duration kLongestWithoutKafka = absl::Seconds(30);
constexpr absl::Duration kParkedInterval = absl::Seconds(30);
// Lets others who share the connection have their turn.
constexpr absl::Duration kBreather = absl::Milliseconds(20);
constexpr size_t kMaxSightings = 64;

absl::Duration IntervalFor(absl::Duration keep) {
  return std::clamp(keep / 4, absl::Seconds(1), absl::Minutes(1));
}

}  // namespace

void Housekeeper::Start() {
  Scope& scope = stores_.scope;
  for (const auto& follower : stores_.followers) scope.Spawn(WatchFollower(*follower));
  scope.Spawn(Repeat(kChoreInterval, &Housekeeper::CheckPostgres));
  scope.Spawn(Repeat(kChoreInterval, &Housekeeper::CheckSchema));
  scope.Spawn(Repeat(kChoreInterval, &Housekeeper::CheckKafkaAnswers));
  scope.Spawn(Repeat(kChoreInterval, &Housekeeper::CheckTopics));
  scope.Spawn(Repeat(kSettingsInterval, &Housekeeper::CheckTopicSettings));
  scope.Spawn(AnswerRepeats());
  scope.Spawn(Repeat(kChoreInterval, &Housekeeper::ForgetIds));
  scope.Spawn(Repeat(IntervalFor(stores_.config.keep_journal), &Housekeeper::TrimJournal));
  scope.Spawn(Repeat(IntervalFor(stores_.config.keep_rejected), &Housekeeper::DropRejected));
  scope.Spawn(Repeat(kParkedInterval, &Housekeeper::RetryParked));
}

Task<Status> Housekeeper::Repeat(absl::Duration interval, Chore chore) {
  for (;;) {
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(interval));
    CO_RETURN_IF_ERROR(co_await Persist(stores_.scope, [this, chore] { return (this->*chore)(); }));
  }
}

Task<Status> Housekeeper::WatchFollower(Follower& follower) {
  const Commands ask_memory{"INFO", "memory"};
  for (;;) {
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(kChoreInterval));
    if (stores_.out.contains(follower.Server())) continue;
    const Position applied = committer_.Applied();
    const uint64_t outages = committer_.Outages();
    CO_ASSIGN_OR_RETURN(const Standing standing, co_await follower.Look());
    if (committer_.Outages() != outages) continue;
    if (!standing.position || !standing.position->Covers(applied) || !standing.ready) {
      co_return Surprise("{} is not where it was: its position is {}", follower.Name(),
                         standing.text.value_or("gone"));
    }
    CO_ASSIGN_OR_RETURN(const Replies memory, co_await Persist(stores_.scope, [&] {
                          return follower.Reader().Send(ask_memory);
                        }));
    CO_RETURN_IF_ERROR(CheckEviction(follower.Name(), memory[0].text));
  }
}

Task<Status> Housekeeper::CheckPostgres() {
  const Position stored = flusher_.Stored();
  CO_ASSIGN_OR_RETURN(const Position position, co_await database_.ReadPosition());
  co_return position.Covers(stored)
      ? OkStatus()
      : Surprise("PostgreSQL is not where it was: its position is {}", position.Text());
}

Task<Status> Housekeeper::CheckTopics() {
  const absl::Time now = stores_.scope.Clock().Now();
  CO_ASSIGN_OR_RETURN(ends_, co_await feed_.ReadEnds());
  heard_kafka_at_ = stores_.scope.Clock().Elapsed();
  if (sightings_.size() < kMaxSightings) sightings_.push_back({.time = now, .ends = ends_});
  for (; !sightings_.empty() && OffsetsBetween(intake_.Consumed(), sightings_.front().ends) == 0;
       sightings_.pop_front()) {
    horizon_ = sightings_.front().time;
  }
  co_return OkStatus();
}

// Only this daemon may be cut off. Between terms it leaves the lease to one that is not.
Task<Status> Housekeeper::CheckKafkaAnswers() {
  const bool is_cut_off = stores_.scope.Clock().Elapsed() > heard_kafka_at_ + kLongestWithoutKafka;
  co_return is_cut_off
      ? Surprise("Kafka has not answered for {}", absl::FormatDuration(kLongestWithoutKafka))
      : OkStatus();
}

Task<Status> Housekeeper::CheckTopicSettings() {
  const Status status = co_await feed_.CheckSettings();
  // The next term flushes what has been decided, and then stops with the cause.
  co_return IsUnsafe(status) ? Surprise("{}", Message(status)) : status;
}

// What is owed is kept in PostgreSQL until an entry has answered it, so a crash loses no answer.
Task<Status> Housekeeper::AnswerRepeats() {
  Scope& scope = stores_.scope;
  for (;;) {
    const uint64_t flushes = flusher_.FlushesWithRepeats();
    CO_ASSIGN_OR_RETURN(std::vector<Remembered> owed,
                        co_await Persist(scope, [this] { return database_.ReadOwed(); }));
    if (owed.empty()) {
      while (flusher_.FlushesWithRepeats() == flushes)
        CO_RETURN_IF_ERROR(co_await scope.Wait(flusher_.Flushed()));
      continue;
    }
    CO_RETURN_IF_ERROR(co_await intake_.Answer(std::move(owed)));
    const Position answered = committer_.Head();
    while (!flusher_.Stored().Covers(answered))
      CO_RETURN_IF_ERROR(co_await scope.Wait(flusher_.Flushed()));
  }
}

// An id stays until no repeat of it can be waiting in Kafka, however far behind the daemon is.
Task<Status> Housekeeper::ForgetIds() {
  const auto is_needed = [&](const Remembered& id) {
    return absl::FromUnixMillis(id.decided_ms) + stores_.config.remember >= horizon_;
  };
  constexpr size_t kGrowth = 30;
  for (size_t most = 1;; most = std::min(kGrowth * most, KnownIds::kForgottenAtOnce)) {
    CO_ASSIGN_OR_RETURN(std::vector<Remembered> oldest,
                        co_await database_.ReadOutcomes(forgotten_through_, most));
    const auto first_needed = std::ranges::find_if(oldest, is_needed);
    const bool is_all = oldest.empty() || first_needed != oldest.end();
    oldest.erase(first_needed, oldest.end());
    if (!oldest.empty()) {
      forgotten_through_ = oldest.back().seq;
      CO_RETURN_IF_ERROR(co_await intake_.Forget(std::move(oldest)));
    }
    if (is_all) co_return OkStatus();
  }
}

// The record at a position is kept: it shows that the journal is still the same one.
Task<Status> Housekeeper::TrimJournal() {
  const std::string journal = stores_.config.JournalTopic();
  const absl::Time expiry = stores_.scope.Clock().Now() - stores_.config.keep_journal;
  CO_ASSIGN_OR_RETURN(const auto young, co_await stores_.cluster->OffsetsAt(journal, expiry));
  const int64_t keep_from =
      std::min({young.at(0) - 1, flusher_.Stored().offset, committer_.Applied().offset});
  if (keep_from <= trimmed_to_ || absences_.IsCatchingUp()) co_return OkStatus();
  CO_RETURN_IF_ERROR(co_await stores_.cluster->Trim(journal, keep_from));
  trimmed_to_ = keep_from;
  co_return OkStatus();
}

Task<Status> Housekeeper::DropRejected() {
  const absl::Time expiry = stores_.scope.Clock().Now() - stores_.config.keep_rejected;
  for (;;) {
    CO_ASSIGN_OR_RETURN(const size_t dropped, co_await database_.DropRejected(expiry));
    if (dropped == 0) co_return OkStatus();
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(kBreather));
  }
}

// It goes on for as long as PostgreSQL takes some.
Task<Status> Housekeeper::RetryParked() {
  for (;;) {
    CO_ASSIGN_OR_RETURN(const size_t taken,
                        co_await stores_.database->RetryParked(
                            installation_.model, installation_.stored.position.epoch));
    if (taken == 0) co_return OkStatus();
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(kBreather));
  }
}

}  // namespace cellsync

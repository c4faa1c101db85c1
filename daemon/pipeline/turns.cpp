#include "daemon/pipeline/turns.h"

#include "daemon/stores/visitors.h"

namespace cellsync {
namespace {

// A session that has written is likely to write again soon.
constexpr absl::Duration kLookInterval = absl::Milliseconds(100);
constexpr absl::Duration kEagerLookInterval = absl::Milliseconds(4);
constexpr absl::Duration kEagerFor = absl::Seconds(2);
constexpr absl::Duration kSilence = absl::Milliseconds(500);
constexpr absl::Duration kMostTimeForEvents = absl::Seconds(1);

}  // namespace

Task<Status> Turns::Watch(std::function<void()> on_look) {
  for (;;) {
    looking_since_ = Elapsed();
    auto visitors = co_await database_->ReadVisitors();
    looking_since_.reset();
    has_answered_ = visitors.ok();
    if (IsUnsafe(visitors.status()))
      WarnRarely(fmt::format("no turn can be taken: {}", Message(visitors.status())));
    visitors_ = std::move(visitors).value_or(std::vector<Visitor>());
    on_look();
    const bool is_eager = Elapsed() < sessions_served_at_ + kEagerFor;
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(is_eager ? kEagerLookInterval : kLookInterval));
  }
}

bool Turns::IsPostgresOut() const {
  const bool is_silent = looking_since_ && Elapsed() > *looking_since_ + kSilence;
  return !has_answered_ || is_silent || flusher_.IsFailing() ||
         slow_flush_from_ == flusher_.Stored();
}

// A turn cannot be given up once it has been sent, so none goes out behind a question that
// PostgreSQL has yet to answer.
bool Turns::CanBegin() const { return !is_stopping_ && !looking_since_ && !IsPostgresOut(); }

bool Turns::AreSessionsDue(bool has_events) const {
  return std::ranges::any_of(visitors_, &Visitor::IsWaiting) &&
         (!has_events || Elapsed() >= events_have_until_);
}

Task<Status> Turns::AwaitFlush() {
  committer_.Append();
  flusher_.HurryTo(committer_.Head());
  const absl::Duration deadline = Elapsed() + flush_patience_;
  while (flusher_.Stored() != committer_.Head()) {
    if (flusher_.IsFailing()) co_return Postponed("{}", Message(flusher_.LastFailure()));
    if (Elapsed() >= deadline) {
      slow_flush_from_ = flusher_.Stored();
      flush_patience_ *= 2;
      co_return Postponed("the flush before it is slow");
    }
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(progress_, deadline - Elapsed()));
  }
  flush_patience_ = std::max(flush_patience_ / 2, absl::Seconds(1));
  co_return OkStatus();
}

TurnStart Turns::NewStart() const {
  TurnStart start{.id = stores_.scope.Clock().Random(), .at = committer_.Head()};
  for (size_t i = 0; i < unset_sequences_.size(); ++i) start.sequences[i] = unset_sequences_[i];
  return start;
}

Task<StatusOr<HandedOver>> Turns::HandOver(HandOverRequest& request) {
  request.start = NewStart();
  bool may_have_run = false;
  for (Retry retry(stores_.scope);;) {
    request.now_ms = absl::ToUnixMillis(stores_.scope.Clock().Now());
    auto result = co_await database_->HandOver(model_, request);
    Status status = result.status();
    if (IsPostponed(status) && may_have_run) status = Unavailable("{}", Message(status));
    may_have_run = true;
    const bool again = co_await retry.After(status);
    CO_RETURN_IF_ERROR(stores_.scope.Alive());
    if (again) continue;
    if (result.ok()) unset_sequences_.clear();
    NoteAnswer();
    co_return result;
  }
}

Task<StatusOr<std::optional<Turn>>> Turns::ServeSessions() {
  Scope& scope = stores_.scope;
  const absl::Duration began = Elapsed();
  const TurnStart start = NewStart();
  CO_RETURN_IF_ERROR(co_await Persist(
      scope, [&] { return database_->OpenTurn(model_, start, stores_.config.turn_limit); }));
  unset_sequences_.clear();
  const VisitorListener listener = [this](const std::vector<Visitor>& visitors) {
    visitors_ = visitors;
    return !is_stopping_;
  };
  CO_RETURN_IF_ERROR(co_await DrainTurn(scope, *database_, start.id, listener));
  if (is_stopping_) {
    left_open_ = start.id;
    co_return std::optional<Turn>();
  }
  CO_ASSIGN_OR_RETURN(Turn turn,
                      co_await Persist(scope, [&] { return database_->CloseTurn(start.id); }));
  // A migration may have altered the tables, and then the inbox is for the next term to deal with.
  CO_RETURN_IF_ERROR(co_await Persist(scope, [this] { return schema_watch_.Check(*database_); }));
  sessions_served_at_ = Elapsed();
  events_have_until_ = Elapsed() + std::min(Elapsed() - began, kMostTimeForEvents);
  co_return std::optional(std::move(turn));
}

Task<StatusOr<InboxPage>> Turns::ReadInbox(const Turn& turn,
                                           const std::vector<int64_t>& sequences) {
  auto page = co_await Persist(stores_.scope,
                               [&] { return database_->ReadInbox(model_, turn, sequences); });
  NoteAnswer();
  co_return page;
}

Task<Status> Turns::LeaveOpen() {
  TurnStart start = NewStart();
  start.id = left_open_.value_or(start.id);
  const Status status = co_await database_->OpenTurn(model_, start, stores_.config.turn_limit);
  co_return status;
}

}  // namespace cellsync

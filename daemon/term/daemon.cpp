#include "daemon/term/daemon.h"

namespace cellsync {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(20);
constexpr absl::Duration kLongestPause = absl::Seconds(2);
constexpr absl::Duration kSettled = absl::Seconds(5);

}  // namespace

Task<Status> Daemon::Run() {
  const Status status = co_await RunTerms();
  if (!is_aborted_) (co_await continuity_.tenure.GiveUp()).IgnoreError();
  continuity_.membership.reset();
  co_return status;
}

Task<Status> Daemon::RunTerms() {
  Runtime& clock = between_terms_.Clock();
  for (absl::Duration pause = kFirstPause; !between_terms_.Ended();
       pause = std::min(2 * pause, kLongestPause)) {
    const absl::Duration began = clock.Elapsed();
    const uint64_t changes = connectors_.metrics.model_changes;
    Status ending;
    bool has_been_active = false;
    {
      Term term(clock, connectors_, continuity_);
      term_ = &term;
      ending = co_await term.Run();
      term_ = nullptr;
      continuity_.unflushed = term.Unflushed();
      has_been_active = term.HasBeenActive();
    }
    if (!IsSurprise(ending) && !absl::IsUnavailable(ending)) co_return ending;
    last_ending_ = ending;
    if (between_terms_.Ended()) break;
    if (!continuity_.stage_done_at)
      WarnRarely(fmt::format("{}; starting a new term", Message(ending)));
    // The trouble may be this daemon's alone.
    if (!has_been_active) (co_await continuity_.tenure.GiveUp()).IgnoreError();
    const bool has_changed_model =
        connectors_.metrics.model_changes > changes || continuity_.stage_done_at;
    if (clock.Elapsed() - began > kSettled || has_changed_model) pause = kFirstPause;
    const Status slept = co_await between_terms_.Sleep(pause);
    slept.IgnoreError();
  }
  if (!continuity_.unflushed) co_return OkStatus();
  co_return Within("stopped without a last flush; the next daemon flushes from the journal",
                   last_ending_);
}

void Daemon::Stop() {
  between_terms_.End(OkStatus());
  if (term_ != nullptr) term_->Stop();
}

void Daemon::Abort(const Status& reason) {
  is_aborted_ = true;
  between_terms_.End(reason);
  if (term_ != nullptr) term_->Abort(reason);
}

}  // namespace cellsync

#include "daemon/term/daemon.h"

namespace cellsync {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(20);
constexpr absl::Duration kLongestPause = absl::Seconds(2);
constexpr absl::Duration kSettled = absl::Seconds(5);

}  // namespace

Task<Status> Daemon::Run() {
  Runtime& clock = between_terms_.Clock();
  std::optional<uint64_t> unflushed;
  for (absl::Duration pause = kFirstPause; !between_terms_.Ended();
       pause = std::min(2 * pause, kLongestPause)) {
    const absl::Duration began = clock.Elapsed();
    Status ending;
    {
      Term term(clock, connectors_, config_, on_role_, unflushed, takes_events_);
      term_ = &term;
      ending = co_await term.Run();
      term_ = nullptr;
      unflushed = term.Unflushed();
    }
    if (!IsSurprise(ending) && !absl::IsUnavailable(ending)) co_return ending;
    last_ending_ = ending;
    if (between_terms_.Ended()) break;
    WarnRarely(fmt::format("{}; starting a new term", Message(ending)));
    if (clock.Elapsed() - began > kSettled) pause = kFirstPause;
    const Status slept = co_await between_terms_.Sleep(pause);
    slept.IgnoreError();
  }
  if (!unflushed) co_return OkStatus();
  co_return Within("stopped without a last flush; the next daemon flushes from the journal",
                   last_ending_);
}

void Daemon::Stop() {
  between_terms_.End(OkStatus());
  if (term_ != nullptr) term_->Stop();
}

void Daemon::Abort(const Status& reason) {
  between_terms_.End(reason);
  if (term_ != nullptr) term_->Abort(reason);
}

}  // namespace cellsync

#include "daemon/stores/tenure.h"

namespace cellsync {
namespace {

constexpr int kBeatsInSilence = 5;
// Looks are counted, not timed, so that a pause of PostgreSQL or of this process raises no doubt.
constexpr int kLooksInSilence = 20;
constexpr int kMostDoublings = 5;
constexpr absl::Duration kForgivenAfter = absl::Minutes(10);
constexpr absl::Duration kTimeToGiveUp = absl::Seconds(1);

Task<Status> FailAfter(Scope& scope, absl::Duration limit) {
  CO_RETURN_IF_ERROR(co_await scope.Sleep(limit));
  co_return Unavailable("PostgreSQL does not answer");
}

}  // namespace

Tenure::Tenure(Runtime& runtime, Connectors& connectors, absl::Duration silence, std::string daemon)
    : runtime_(runtime),
      connectors_(connectors),
      silence_(silence),
      own_{.holder = runtime.Random() | 1U, .daemon = std::move(daemon)} {}

int Tenure::LooksOfPatience() const {
  const bool is_forgiven = runtime_.Elapsed() > suspected_at_ + kForgivenAfter;
  return kLooksInSilence << (is_forgiven ? 0 : false_suspicions_);
}

void Tenure::NoteReplaced(const Lease& lease) {
  holds_ = false;
  if (lease.daemon.empty()) return;
  if (runtime_.Elapsed() > suspected_at_ + kForgivenAfter) false_suspicions_ = 0;
  false_suspicions_ = std::min(false_suspicions_ + 1, kMostDoublings);
  suspected_at_ = runtime_.Elapsed();
}

Task<Status> Tenure::Take(Scope& scope, Database& database, Manner manner) {
  std::optional<Lease> last;
  for (int still = 0;; ++still) {
    const auto seen = co_await database.ReadLease();
    if (!seen.ok()) {
      // The holder may have been cut off too.
      CO_ASSIGN_OR_RETURN(last, co_await Persist(scope, [&] { return database.ReadLease(); }));
      still = 0;
      continue;
    }
    if (holds_ && seen->holder != own_.holder) NoteReplaced(*seen);
    const bool is_alive = last && seen->holder != 0 && *seen != *last;
    if (*seen != last) still = 0;
    last = *seen;
    const bool replaces = is_alive && manner == Manner::kReplaceDaemon && !seen->daemon.empty();
    if (is_alive && !replaces && manner != Manner::kWait) {
      co_return seen->daemon.empty()
          ? Unsafe("another `migrate`, `reset` or `release` is at work")
          : Unsafe("the daemon {} is active; stop the daemons first", seen->daemon);
    }
    if (seen->holder == 0 || seen->holder == own_.holder || still >= LooksOfPatience() ||
        replaces) {
      CO_ASSIGN_OR_RETURN(holds_,
                          co_await Persist(scope, [&] { return database.TakeLease(*seen, own_); }));
      has_replaced_daemon_ = replaces;
      if (holds_) co_return OkStatus();
    }
    CO_RETURN_IF_ERROR(co_await scope.Sleep(silence_ / kLooksInSilence));
  }
}

Task<Status> Tenure::Keep(Scope& scope, Database& database) {
  while (holds_) {
    const auto lease = co_await database.RenewLease(own_.holder, false);
    if (holds_ && lease.ok() && lease->holder != own_.holder) {
      NoteReplaced(*lease);
      co_return lease->daemon.empty() ? Surprise("a command has had the lease")
                                      : Surprise("the daemon {} has taken over", lease->daemon);
    }
    CO_RETURN_IF_ERROR(co_await scope.Sleep(silence_ / kBeatsInSilence));
  }
  co_return OkStatus();
}

Task<Status> Tenure::GiveUp() {
  if (!std::exchange(holds_, false)) co_return OkStatus();
  Scope scope(runtime_);
  CO_ASSIGN_OR_RETURN(const auto database, connectors_.NewDatabase(scope));
  const Status status = co_await scope.Run(GiveUpIn(scope, *database, own_.holder));
  co_return status;
}

Task<Status> Tenure::GiveUpIn(Scope& scope, Database& database, uint64_t holder) {
  scope.Spawn(FailAfter(scope, kTimeToGiveUp));
  const auto lease = co_await database.RenewLease(holder, true);
  co_return lease.status();
}

}  // namespace cellsync

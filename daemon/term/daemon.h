// Runs one term after another, until it is stopped or going on would be unsafe.
#pragma once

#include "daemon/term/term.h"

namespace cellsync {

class Daemon : public Pinned {
 public:
  Daemon(Runtime& runtime, Connectors& connectors, const Config& config, RoleListener on_role)
      : between_terms_(runtime),
        connectors_(connectors),
        config_(config),
        on_role_(std::move(on_role)) {}

  // Before Run. It then only serves readers' wishes, turns and moves.
  void TakeNoEvents() { takes_events_ = false; }
  Task<Status> Run();
  // Run returns after a last flush.
  void Stop();
  // Run returns without one, which loses nothing: what was committed is in the journal.
  void Abort(const Status& reason);
  Vitals Observe() const {
    return term_ != nullptr ? term_->Observe() : Vitals{.trouble = last_ending_};
  }

 private:
  Scope between_terms_;
  Connectors& connectors_;
  const Config& config_;
  const RoleListener on_role_;
  bool takes_events_ = true;
  Term* term_ = nullptr;
  Status last_ending_;
};

}  // namespace cellsync

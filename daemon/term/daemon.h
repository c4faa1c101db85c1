// Runs one term after another, until it is stopped or going on would be unsafe.
#pragma once

#include "daemon/term/term.h"

namespace cellsync {

class Daemon : public Pinned {
 public:
  Daemon(Runtime& runtime, Connectors& connectors, const Config& config, RoleListener on_role)
      : between_terms_(runtime), connectors_(connectors), continuity_(runtime, connectors, config) {
    continuity_.on_role = std::move(on_role);
  }

  // Before Run. It then only serves readers' wishes, turns and moves.
  void TakeNoEvents() { continuity_.takes_events = false; }
  // Before Run. It is called when the stored settings differ from the configuration.
  void RereadWith(std::function<StatusOr<Config>()> reread) {
    continuity_.reread = std::move(reread);
  }
  Task<Status> Run();
  // Run returns after a last flush.
  void Stop();
  // Run returns without one, which loses nothing: what was committed is in the journal.
  void Abort(const Status& reason);
  Vitals Observe() const {
    return term_ != nullptr ? term_->Observe() : Vitals{.trouble = last_ending_};
  }

 private:
  Task<Status> RunTerms();

  Scope between_terms_;
  Connectors& connectors_;
  Continuity continuity_;
  Term* term_ = nullptr;
  Status last_ending_;
  bool is_aborted_ = false;
};

}  // namespace cellsync

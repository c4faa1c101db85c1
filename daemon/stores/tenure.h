// One process's dealings with the lease. The claim fences whoever is replaced, so a false suspicion
// costs only time.
#pragma once

#include "daemon/stores/stores.h"

namespace cellsync {

class Tenure : public Pinned {
 public:
  // `daemon` is its name, or empty for a command.
  Tenure(Runtime& runtime, Connectors& connectors, absl::Duration silence, std::string daemon);

  enum class Manner : uint8_t {
    kWait,
    kRefuse,         // Unsafe if the holder is alive.
    kReplaceDaemon,  // The same only if that is a command.
  };
  // Returns once it has the lease: when nobody else has, or the holder has fallen silent.
  Task<Status> Take(Scope& scope, Database& database, Manner manner);
  // Whether it has taken the lease from a daemon that was alive.
  bool HasReplacedDaemon() const { return has_replaced_daemon_; }
  // Beats until it gives the lease up. A surprise once another has it.
  Task<Status> Keep(Scope& scope, Database& database);
  // On a connection of its own. If it fails, the next holder waits out the silence.
  Task<Status> GiveUp();

 private:
  int LooksOfPatience() const;
  void NoteReplaced(const Lease& lease);
  static Task<Status> GiveUpIn(Scope& scope, Database& database, uint64_t holder);

  Runtime& runtime_;
  Connectors& connectors_;
  const absl::Duration silence_;
  const Lease own_;
  bool holds_ = false;
  bool has_replaced_daemon_ = false;
  // Of the times that it was taken for dead. Others may be as slow, so it waits longer for them.
  int false_suspicions_ = 0;
  absl::Duration suspected_at_;
};

}  // namespace cellsync

// Other sessions, which ask for turns and write in them. Some overstay, and some keep a turn open.
#pragma once

#include "tests/fakes/fake_postgres.h"

namespace cellsync {

class Sessions {
 public:
  Sessions(World& world, FakePostgres& postgres);

  // Its transaction has the effect of `event`.
  void Start(std::string event);
  bool Idle() const { return sessions_.empty(); }
  size_t Committed() const { return committed_; }

 private:
  struct Session {
    std::string event;
    bool is_host = false;
    absl::Duration gives_up;
    std::optional<absl::Duration> ends{};
  };
  void TryToEnter(int64_t pid);
  void Commit(int64_t pid, uint64_t turn);

  World& world_;
  FakePostgres& postgres_;
  std::map<int64_t, Session> sessions_;
  int64_t last_pid_ = 0;
  size_t committed_ = 0;
};

}  // namespace cellsync

#include "tests/simulation/sessions.h"

namespace cellsync {
namespace {

constexpr absl::Duration kLimit = absl::Milliseconds(200);
constexpr absl::Duration kPatience = absl::Seconds(5);

}  // namespace

Sessions::Sessions(World& world, FakePostgres& postgres) : world_(world), postgres_(postgres) {
  postgres.visitors = [this] {
    std::vector<Visitor> visitors;
    for (const auto& [pid, session] : sessions_) {
      visitors.push_back({.pid = pid, .is_host = session.is_host});
      if (session.ends) visitors.back().time_left = *session.ends - world_.Elapsed();
    }
    return visitors;
  };
}

void Sessions::Start(std::string event) {
  sessions_[++last_pid_] = {.event = std::move(event),
                            .is_host = world_.Below(8) == 0,
                            .gives_up = world_.Elapsed() + kPatience};
  TryToEnter(last_pid_);
}

void Sessions::TryToEnter(int64_t pid) {
  Session& session = sessions_.at(pid);
  const uint64_t turn = postgres_.up ? postgres_.turns.Admitting(*postgres_.data) : 0;
  if (turn != 0) {
    session.ends = world_.Elapsed() + kLimit;
    // It tries to commit even when it is late, so that only the close stands in its way.
    const absl::Duration stay =
        world_.Below(3) == 0 ? kLimit + world_.UpTo(absl::Milliseconds(80)) : world_.UpTo(kLimit);
    world_.At(stay, [this, pid, turn] { Commit(pid, turn); });
  } else if (world_.Elapsed() > session.gives_up) {
    sessions_.erase(pid);
  } else {
    world_.At(absl::Milliseconds(10), [this, pid] { TryToEnter(pid); });
  }
}

void Sessions::Commit(int64_t pid, uint64_t turn) {
  const std::string event = sessions_.extract(pid).mapped().event;
  if (!postgres_.up) return;
  const Status committed = postgres_.Transact([&](FakeData& data) {
    return postgres_.turns.CommitVisit(data, turn, event) ? OkStatus() : Invalid("refused");
  });
  committed_ += committed.ok() ? 1 : 0;
}

}  // namespace cellsync

// `cellsync check`: tests all that would fail later. It changes nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/context/context.h"

namespace cellsync {

struct Finding {
  enum class Level : uint8_t { kOk, kWarning, kFailure };

  Level level = Level::kOk;
  std::string subject;
  std::string text;  // What was found, and how to mend it.
};

// What the checks of the three stores share.
struct Checkup {
  void Pass(std::string subject, std::string text) {
    findings.push_back({Finding::Level::kOk, std::move(subject), std::move(text)});
  }
  void Warn(std::string subject, std::string text) {
    findings.push_back({Finding::Level::kWarning, std::move(subject), std::move(text)});
  }
  // Does nothing if `status` is OK.
  void Fail(std::string subject, const Status& status) {
    if (status.ok()) return;
    findings.push_back(
        {Finding::Level::kFailure, std::move(subject), std::string(Message(status))});
    failures.push_back(status);
  }
  void Judge(std::string subject, const Status& status, std::string if_ok) {
    status.ok() ? Pass(std::move(subject), std::move(if_ok)) : Fail(std::move(subject), status);
  }

  Context& context;
  Stores& stores;
  std::vector<Finding> findings{};
  std::vector<Status> failures{};

  // From PostgreSQL, as far as it could be read.
  std::optional<Model> model{};
  bool is_new = false;                         // `migrate` has never run.
  std::optional<Installation> installation{};  // As `migrate` stored it.
  std::vector<double> bytes_needed{};          // By Redis server.
};

// Each returns the error that kept it from going on. PostgreSQL's comes first.
Task<Status> CheckPostgres(Checkup& checkup);
Task<Status> CheckRedis(Checkup& checkup, Follower& follower);
Task<Status> CheckKafka(Checkup& checkup);

}  // namespace cellsync

#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/redis/fetch.h"
#include "daemon/stores/stores.h"

namespace cellsync {

using StandingTest = std::function<bool(const Standing&)>;

// One round trip to each server concerned. It may be given up while a server is silent.
class Round : public Pinned {
 public:
  Round(Stores& stores, Fetch fetch) : stores_(stores), fetch_(std::move(fetch)) {}

  // `answered` is notified once all have answered.
  static void Send(const std::shared_ptr<Round>& round, Signal& answered);
  bool IsAnswered() const { return unanswered_ == 0; }
  // Once it is answered. A read from a server that fails `is_expected` is void, and a surprise.
  Task<Status> Teach(const StandingTest& is_expected, Facts& facts);
  const std::vector<Read>& Reads() const { return fetch_.Reads(); }

 private:
  static Task<Status> Ask(std::shared_ptr<Round> round, size_t request, Signal& answered);

  Stores& stores_;
  const Fetch fetch_;
  size_t unanswered_ = 0;
  std::vector<Replies> replies_;
  std::vector<Standing> standings_;
  Status failure_;
};

}  // namespace cellsync

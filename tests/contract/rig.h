// An installation of the small model, on fake servers or on real ones.
#pragma once

#include <memory>
#include <optional>

#include "config/config.h"
#include "daemon/stores/connectors.h"

namespace cellsync {

class Rig : public Pinned {
 public:
  virtual Runtime& Clock() = 0;
  virtual Connectors& Servers() = 0;
  virtual const Config& Settings() = 0;
  virtual void Run(Task<Status> task) = 0;

  // Runs a task or a future to its end.
  template <typename Awaitable>
  auto Await(Awaitable awaitable) {
    std::optional<decltype(awaitable.await_resume())> result;
    Run(Into(awaitable, result));
    return *std::move(result);
  }

 private:
  template <typename Awaitable, typename T>
  static Task<Status> Into(Awaitable& awaitable, std::optional<T>& result) {
    T value = co_await awaitable;
    result.emplace(std::move(value));
    co_return OkStatus();
  }
};

std::unique_ptr<Rig> NewFakeRig();
// Throws unless the environment has a stack's addresses.
std::unique_ptr<Rig> NewRealRig();

}  // namespace cellsync

// The libuv loop, which owns all state. Only what is offloaded runs on another thread.
#pragma once

#include <uv.h>

#include <functional>
#include <memory>
#include <vector>

#include "connectors/loop/runtime.h"
#include "core/base/errors.h"

namespace cellsync {

// A libuv handle with its callback. It is freed once libuv has closed it.
template <typename Raw>
struct Handle {
  struct Close {
    void operator()(Handle* handle) const {
      uv_close(reinterpret_cast<uv_handle_t*>(&handle->raw),
               [](uv_handle_t* closed) { delete static_cast<Handle*>(closed->data); });
    }
  };
  using Ptr = std::unique_ptr<Handle, Close>;

  // The caller initialises `raw` at once.
  static Ptr New(std::function<void()> function) {
    Ptr handle(new Handle{.raw = {}, .callback = std::move(function)});
    handle->raw.data = handle.get();
    return handle;
  }
  static void Call(Raw* fired) { static_cast<Handle*>(fired->data)->callback(); }

  Raw raw;
  std::function<void()> callback;
};

class Loop final : public Runtime {
 public:
  Loop();
  // Every handle must be gone by now.
  ~Loop() override;

  Status Run(Task<Status> task);

  absl::Time Now() override;
  absl::Duration Elapsed() override;
  uint64_t Random() override;
  void Post(std::function<void()> callback) override;
  Timer After(absl::Duration delay, std::function<void()> callback) override;

  // Runs `work` on a worker thread, and then `done` on the loop.
  void Offload(std::function<void()> work, std::function<void()> done);

  template <typename T>
  Task<T> Offload(std::function<T()> work) {
    const Future<bool> finished(*this);
    std::optional<T> result;
    Offload([&] { result.emplace(work()); }, [finished] { finished.Set(true); });
    co_await finished;
    co_return *std::move(result);
  }

  // uv_async_send on it, from any thread, runs `callback` on the loop.
  Handle<uv_async_t>::Ptr NewWaker(std::function<void()> callback);
  Handle<uv_signal_t>::Ptr OnSignal(int signal, std::function<void()> callback);

  uv_loop_t* Raw() { return &loop_; }

 private:
  void RunPosted();

  uv_loop_t loop_{};
  Handle<uv_idle_t>::Ptr idle_;
  std::vector<std::function<void()>> posted_;
  std::vector<uint64_t> random_;  // Drawn in bulk, and not yet given out.
};

// What `cellsync status` calls this process.
std::string ProcessName();

}  // namespace cellsync

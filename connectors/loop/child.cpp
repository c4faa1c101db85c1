#include "connectors/loop/child.h"

#include <array>
#include <csignal>

#include "core/base/text.h"

namespace cellsync {

Task<StatusOr<int>> RunChild(Loop& loop, std::vector<std::string> command) {
  struct Child {
    uv_process_t process{};
    Future<int> exited;
    Future<bool> closed;
  };
  Child child{.exited = Future<int>(loop), .closed = Future<bool>(loop)};
  child.process.data = &child;

  std::vector<char*> arguments;
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  std::array<uv_stdio_container_t, 3> streams{};
  for (int descriptor = 0; descriptor < std::ssize(streams); ++descriptor)
    streams.at(descriptor) = {.flags = UV_INHERIT_FD, .data = {.fd = descriptor}};
  uv_process_options_t options{};
  options.file = arguments[0];
  options.args = arguments.data();
  options.stdio_count = streams.size();
  options.stdio = streams.data();
  options.exit_cb = [](uv_process_t* process, int64_t status, int signal) {
    constexpr int kBySignal = 128;
    static_cast<Child*>(process->data)
        ->exited.Set(signal != 0 ? kBySignal + signal : static_cast<int>(status));
  };

  const int error = uv_spawn(loop.Raw(), &child.process, &options);
  int status = 0;
  if (error == 0) {
    const auto on_terminate =
        loop.OnSignal(SIGTERM, [&child] { uv_process_kill(&child.process, SIGTERM); });
    // A terminal sends this one to the child too.
    const auto on_interrupt = loop.OnSignal(SIGINT, [] {});
    status = co_await child.exited;
  }
  uv_close(reinterpret_cast<uv_handle_t*>(&child.process),
           [](uv_handle_t* handle) { static_cast<Child*>(handle->data)->closed.Set(true); });
  co_await child.closed;
  if (error != 0) co_return Invalid("cannot run {}: {}", Quoted(command[0]), uv_strerror(error));
  co_return status;
}

}  // namespace cellsync

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "daemon/commands/command_line.h"
#include "daemon/terminal/logging.h"
#include "daemon/terminal/output.h"

// jemalloc reads this. Cached and dirty rows are many small objects, touched at random: huge pages
// save most of the address translations. Large buffers are kept too, long enough for the next
// flush. NOLINTNEXTLINE(readability-identifier-naming)
const char* malloc_conf = "thp:always,metadata_thp:auto,narenas:2,oversize_threshold:31457280";

namespace cellsync {
namespace {

int ExitCode(const Status& status) {
  if (status.ok()) return 0;
  if (IsAnswerNo(status)) return kAnswerIsNo;
  return IsInvalid(status) || IsTooLarge(status) ? kBadUsage : kStoreUnusable;
}

void ExitOn(std::initializer_list<int> signals, int code) {
  static volatile std::sig_atomic_t exit_code = 0;
  exit_code = code;
  for (const int signal : signals)
    Require(std::signal(signal, [](int) { _exit(exit_code); }) != SIG_ERR);
}

// All that is left is closing connections, which librdkafka never gives up on if a broker is
// frozen.
int ExitSoon(int code) {
  constexpr unsigned kSecondsToClose = 5;
  ExitOn({SIGALRM, SIGTERM, SIGINT}, code);
  alarm(kSecondsToClose);
  return code;
}

int Report(const Invocation& invocation, Status status) {
  if (!std::cout.flush()) status.Update(Unavailable("cannot write to standard output"));
  if (!status.ok() && invocation.is_daemon) spdlog::error("{}", Message(status));
  if (!status.ok() && !invocation.is_daemon)
    PrintNote(fmt::format("cellsync: {}", Message(status)));
  return ExitCode(status);
}

int Run(const Invocation& invocation) {
  // Until the daemon takes these over, it has nothing to flush.
  if (invocation.is_daemon) ExitOn({SIGTERM, SIGINT}, 0);
  SetUpLogging(invocation.log_level, invocation.log_format);
  StatusOr<Config> config = invocation.database ? Config() : LoadConfig(invocation.config_path);
  if (!config.ok()) return Report(invocation, config.status());
  if (invocation.database) config->postgres_url = *invocation.database;
  Loop loop;
  Context context(loop, *config, invocation.json);
  const int code = Report(invocation, loop.Run(context.scope.Run(invocation.command(context))));
  loop.Run(context.tenure.GiveUp()).IgnoreError();
  return ExitSoon(context.exit_status != 0 ? context.exit_status : code);
}

}  // namespace
}  // namespace cellsync

int main(int argc, char** argv) {
  const auto read = cellsync::ReadCommandLine(argc, argv);
  const auto* invocation = std::get_if<cellsync::Invocation>(&read);
  return invocation != nullptr ? cellsync::Run(*invocation) : *std::get_if<int>(&read);
}

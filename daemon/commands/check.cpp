#include <array>

#include "daemon/checking/checkup.h"
#include "daemon/commands/commands.h"
#include "daemon/takeover/preflight.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// That the servers are this pipeline's, and distinct.
Task<Status> CheckOwnership(Checkup& checkup) {
  if (checkup.is_new) {
    const std::vector<Model> none;
    CO_RETURN_IF_ERROR(co_await RefuseTakenKeys(checkup.stores, *checkup.model, none));
  }
  const uint64_t installation =
      checkup.installation ? checkup.installation->stored.position.installation : 0;
  const auto standings = co_await LookAtFollowers(checkup.stores, installation);
  co_return standings.status();
}

void Print(const Finding& finding, bool json) {
  constexpr std::array kLevels = {"ok", "warning", "FAILED"};
  const char* level = kLevels.at(static_cast<size_t>(finding.level));
  if (json) {
    return Say(R"({{"level": "{}", "subject": "{}", "message": {}}})", AsciiLower(level),
               finding.subject, JsonString(ValidUtf8(finding.text)));
  }
  std::string start = fmt::format("{:<9}{}", level, finding.subject);
  for (const std::string_view line : Split(finding.text, '\n'))
    Say("{:<22}{}", std::exchange(start, ""), Printable(line));
}

}  // namespace

Task<Status> CheckCommand(Context& context) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  Checkup checkup{.context = context, .stores = *stores};
  const Status postgres = co_await CheckPostgres(checkup);
  checkup.Fail("PostgreSQL", postgres);
  bool reached_all = true;
  for (const auto& follower : stores->followers) {
    const Status redis = co_await CheckRedis(checkup, *follower);
    checkup.Fail("Redis", redis);
    reached_all = reached_all && redis.ok();
  }
  if (reached_all && (checkup.is_new || checkup.installation)) {
    const Status ownership = co_await CheckOwnership(checkup);
    checkup.Judge("keys", ownership, "nothing else has taken this pipeline's names");
  }
  const Status kafka = co_await CheckKafka(checkup);
  checkup.Fail("Kafka", kafka);
  for (const Finding& finding : checkup.findings) Print(finding, context.json);
  co_return Within(Counted(std::ssize(checkup.failures), "check") + " failed",
                   Gravest(checkup.failures));
}

}  // namespace cellsync

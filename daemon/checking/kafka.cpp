#include "daemon/checking/checkup.h"
#include "daemon/pipeline/event_feed.h"
#include "daemon/progress/journal_tail.h"
#include "daemon/takeover/preflight.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

using Settings = TopicSettings;

int64_t Number(Settings& settings, const std::string& name) {
  return ToNumber(settings[name]).value_or(0);
}

void CheckDurability(Checkup& checkup, const std::string& topic, Settings& settings) {
  if (Number(settings, "replicas") == 1) {
    checkup.Warn(
        "replication",
        topic + " has one replica, so a lost disk loses what is not yet flushed; give it three");
  } else if (Number(settings, "min.insync.replicas") < 2 ||
             settings["unclean.leader.election.enable"] == "true") {
    checkup.Warn("replication", topic +
                                    " can lose what it acknowledged; set min.insync.replicas=2 and "
                                    "unclean.leader.election.enable=false");
  }
  if (const int64_t replicas = Number(settings, "replicas");
      replicas > 1 && replicas <= Number(settings, "min.insync.replicas")) {
    checkup.Warn(
        "replication",
        fmt::format(
            "{} needs all of its {} replicas in sync, so writes stop while any one broker is down; "
            "give it one more, on another broker",
            topic, replicas));
  }
}

void CheckEventTopic(Checkup& checkup, const std::string& topic, Settings& settings) {
  const int64_t kept_ms = Number(settings, "retention.ms");
  const std::string kept = kept_ms < 0 ? "ever" : absl::FormatDuration(absl::Milliseconds(kept_ms));
  checkup.Judge("topics", CheckNotCompacted(topic, settings),
                fmt::format("{} keeps events for {}", topic, kept));
  if ((kept_ms >= 0 && absl::Milliseconds(kept_ms) < absl::Hours(24)) ||
      Number(settings, "retention.bytes") > 0)
    checkup.Warn("retention", topic +
                                  " may drop events during an outage of a day; raise retention.ms, "
                                  "and set retention.bytes=-1");
}

void CheckJournal(Checkup& checkup, const std::string& topic, Settings& settings) {
  Status status = CheckJournalRetention(topic, settings);
  if (Number(settings, "max.message.bytes") < 1'000'000)
    status.Update(
        Unsafe("the journal {} would refuse large entries; set max.message.bytes=2097152", topic));
  checkup.Judge("topics", status, topic + " keeps entries until the daemon trims them");
}

Task<Status> CheckOffsets(Checkup& checkup) {
  const Installation& installation = *checkup.installation;
  CO_ASSIGN_OR_RETURN(const JournalTail tail,
                      co_await ReadJournalTail(checkup.stores, installation));
  if (!tail.continues)
    co_return Unsafe(
        "the journal does not continue PostgreSQL's position; restore a newer backup, or see "
        "`cellsync reset`");
  EventFeed feed(checkup.stores, tail.cursors);
  const Status status = co_await feed.Open();
  co_return status;
}

}  // namespace

Task<Status> CheckKafka(Checkup& checkup) {
  const Config& config = checkup.context.config;
  CO_ASSIGN_OR_RETURN(KafkaAdmin* const kafka, checkup.context.Kafka());
  std::vector<std::string> topics = config.topics;
  topics.push_back(config.JournalTopic());
  if (!config.dead_letter.empty()) topics.push_back(config.dead_letter);
  bool all_exist = true;
  for (const std::string& topic : topics) {
    auto settings = co_await kafka->Describe(topic);
    if (IsUnsafe(settings.status())) {
      all_exist = false;
      checkup.installation ? checkup.Fail("topics", settings.status())
                           : checkup.Warn("topics", std::string(Message(settings.status())));
      if (topic != config.JournalTopic()) continue;
      CO_ASSIGN_OR_RETURN(Settings planned, co_await kafka->PlanJournal(topic));
      CheckDurability(checkup, topic, planned);
      continue;
    }
    CO_RETURN_IF_ERROR(settings.status());
    if (topic == config.dead_letter) continue;
    (topic == config.JournalTopic() ? CheckJournal : CheckEventTopic)(checkup, topic, *settings);
    CheckDurability(checkup, topic, *settings);
  }
  CO_ASSIGN_OR_RETURN(const auto members, co_await kafka->Members(config.group));
  checkup.Pass("Kafka", fmt::format("Kafka at {}: {} in the group {}", config.brokers,
                                    Counted(std::ssize(members), "daemon"), config.group));
  if (all_exist && checkup.is_new) CO_RETURN_IF_ERROR(co_await RefuseUsedJournal(checkup.stores));
  if (all_exist && checkup.installation) {
    const Status status = co_await CheckOffsets(checkup);
    checkup.Judge("offsets", status, "the journal and the topics go on from where PostgreSQL is");
  }
  co_return OkStatus();
}

}  // namespace cellsync

#include "daemon/takeover/preflight.h"

#include <algorithm>

#include "daemon/pipeline/event_feed.h"
#include "daemon/stores/journal_reader.h"

namespace cellsync {

Task<Status> RefuseTakenKeys(Stores& stores, const Model& model, const std::vector<Model>& ours) {
  const Keys keys(model);
  for (const auto& follower : stores.followers) {
    std::string cursor = "0";
    do {
      const Commands scan{"SCAN", cursor, "COUNT", "5000"};
      CO_ASSIGN_OR_RETURN(Replies replies, co_await follower->Reader().Send(scan));
      const ScanPage page(std::move(replies[0]));
      cursor = page.cursor;
      for (const Reply& key : page.items) {
        if (!keys.IsNear(key.text) || std::ranges::any_of(ours, [&](const Model& known) {
              return Keys(known).IsNear(key.text);
            }))
          continue;
        co_return Unsafe(
            "{} already holds the key {}, and cellsync needs such names for itself; delete those "
            "keys, or set redis.prefix",
            follower->Name(), Quoted(key.text));
      }
    } while (cursor != "0");
  }
  co_return OkStatus();
}

Task<Status> CreateTopics(Context& context) {
  const std::string journal = context.config.JournalTopic();
  CO_ASSIGN_OR_RETURN(KafkaAdmin* const kafka, context.Kafka());
  for (const std::string& topic : context.config.topics) {
    CO_RETURN_IF_ERROR(co_await kafka->CreateEventTopic(topic));
    CO_ASSIGN_OR_RETURN(TopicSettings settings, co_await kafka->Describe(topic));
    CO_RETURN_IF_ERROR(CheckNotCompacted(topic, std::move(settings)));
  }
  if (!context.config.dead_letter.empty())
    CO_RETURN_IF_ERROR(co_await kafka->CreateEventTopic(context.config.dead_letter));
  CO_RETURN_IF_ERROR(co_await kafka->CreateJournal(journal));
  CO_ASSIGN_OR_RETURN(auto settings, co_await kafka->Describe(journal));
  co_return CheckJournalRetention(journal, std::move(settings));
}

Status CheckJournalRetention(const std::string& journal,
                             std::map<std::string, std::string> settings) {
  if (settings["retention.ms"] == "-1" && settings["retention.bytes"] == "-1" &&
      settings["cleanup.policy"] == "delete")
    return OkStatus();
  return Unsafe(
      "Kafka would drop entries from the journal {}; set retention.ms=-1, retention.bytes=-1 and "
      "cleanup.policy=delete on it",
      journal);
}

Task<Status> RefuseUsedJournal(Stores& stores) {
  CO_ASSIGN_OR_RETURN(const int64_t start, co_await JournalStart(stores));
  CO_ASSIGN_OR_RETURN(const int64_t end, co_await JournalEnd(stores));
  for (JournalReader reader(stores, start, end - 1); !reader.Done();) {
    CO_ASSIGN_OR_RETURN(const JournalRecord record, co_await reader.Next());
    if (IsClaim(record.bytes)) continue;
    co_return Unsafe(
        "the journal {} has entries, but this database has no cellsync tables: they belong to "
        "different installations. "
        "Check postgres.url, or give a new pipeline its own kafka.group",
        stores.config.JournalTopic());
  }
  co_return OkStatus();
}

}  // namespace cellsync

#include "daemon/publishing/publisher.h"

#include <utility>

#include "core/events/parse.h"
#include "daemon/progress/sync.h"

namespace cellsync {
namespace {

constexpr size_t kOutcomesAtOnce = 500;
constexpr absl::Duration kLongestPause = absl::Milliseconds(50);

// What the daemon will make of the record before it looks at any table.
Event Preview(JsonParser& parser, const std::string& event) {
  return ParseEvent(Model(), parser, {.payload = event});
}

// Returns how many of `waiting` now have their outcome.
Task<StatusOr<size_t>> PollOutcomes(Context& context, const std::vector<Sent*>& waiting) {
  const OwnKeys keys(context.config.wanted.prefix());
  std::vector<std::string> ids;
  std::vector<std::string> outcome_keys;
  for (const Sent* sent : waiting)
    outcome_keys.push_back(keys.Outcome(ids.emplace_back(sent->id.value_or(""))));
  // The stamps come first: an outcome is then at least as new as its stamp.
  Commands ask;
  ask.Add({"HMGET", keys.IdStamps()}, ids);
  ask.Add({"MGET"}, outcome_keys);
  Redis& common = context.RedisServers()[context.config.topology.common]->Reader();
  CO_ASSIGN_OR_RETURN(Replies replies, co_await common.Send(ask));
  size_t found = 0;
  for (size_t i = 0; i < std::min(waiting.size(), replies[0].elements.size()); ++i) {
    Reply& outcome = replies[1].elements.at(i);
    const auto first_ms = ToNumber(Split(replies[0].elements[i].text, ' ')[0]);
    Sent& sent = *waiting[i];
    const bool is_there = first_ms && !outcome.IsNil();
    const bool has_expired =
        is_there && absl::Milliseconds(sent.sent_ms - *first_ms) > context.config.remember;
    if (has_expired && !sent.is_decided) {
      sent.expired_outcome = std::move(outcome.text);
    } else if (is_there || sent.is_decided) {
      sent.outcome = is_there ? std::move(outcome.text) : sent.expired_outcome;
      ++found;
    }
  }
  co_return found;
}

// An event whose id has expired is a repeat or a new one, by whether the daemon forgets the id
// first. So its outcome can be read only once it is known to have been decided.
Task<Status> AwaitDecisions(Context& context, std::vector<Sent>& events, absl::Duration timeout) {
  CO_ASSIGN_OR_RETURN(Stores* const stores, context.OpenStores());
  CO_RETURN_IF_ERROR(co_await AwaitSync(*stores, timeout + context.config.flush_interval));
  for (Sent& sent : events) sent.is_decided = sent.expired_outcome.has_value();
  co_return OkStatus();
}

}  // namespace

Task<StatusOr<std::unique_ptr<Publisher>>> Publisher::Open(Context& context, std::string topic,
                                                           std::string key) {
  CO_ASSIGN_OR_RETURN(auto producer,
                      context.connectors.NewProducer(context.scope, topic, std::move(key)));
  CO_ASSIGN_OR_RETURN(KafkaAdmin* const kafka, context.Kafka());
  CO_RETURN_IF_ERROR(co_await kafka->CreateEventTopic(topic));
  co_return std::unique_ptr<Publisher>(new Publisher(context, std::move(producer)));
}

void Publisher::Identify(std::string& event, Sent& sent) {
  thread_local JsonParser parser;
  const Event as_written = Preview(parser, event);
  sent.id = as_written.id;
  if (sent.id) return;
  const auto json = parser.Parse(event, kMaxNesting);
  const bool can_take_id = json.ok() ? (*json)->IsObject() && (*json)->Find("id") == nullptr
                                     : !IsInvalid(json.status()) && Trim(event).starts_with('{');
  if (can_take_id) {
    const bool empty = json.ok() && (*json)->children == 0;
    std::string with_id = event;
    with_id.insert(event.find('{') + 1,
                   fmt::format(R"("id":"{}{}"{})", id_start_, ++ids_given_, empty ? "" : ","));
    sent.id = Preview(parser, with_id).id;
    if (sent.id) event = std::move(with_id);
  }
  if (!sent.id)
    sent.outcome = RejectedOutcome(std::nullopt, as_written.fault.value_or(Rejection()));
}

void Publisher::Send(std::string label, std::string event, bool wants_outcome) {
  Sent sent{.label = std::move(label)};
  if (wants_outcome) Identify(event, sent);
  sent.sent_ms = absl::ToUnixMillis(context_.loop.Now());
  pending_.emplace_back(std::move(sent), producer_->Send(event));
}

Task<StatusOr<std::vector<Sent>>> Publisher::Flush() {
  auto pending = std::exchange(pending_, {});
  std::vector<Sent> delivered;
  for (auto& item : pending) {
    const auto report = co_await item.second;
    Sent& sent = delivered.emplace_back(std::move(item.first));
    sent.refused = IsInvalid(report.status());
    if (sent.refused) {
      sent.outcome =
          RejectedOutcome(std::nullopt, Reject(Code::kTooLarge, "{}", Message(report.status())));
    } else if (!report.ok()) {
      co_return Within(sent.label + " and those after it may not have been sent", report.status());
    }
  }
  co_return delivered;
}

Task<Status> AwaitOutcomes(Context& context, std::vector<Sent>& events, absl::Duration timeout) {
  absl::Duration deadline = context.loop.Elapsed() + timeout;
  absl::Duration pause = absl::Milliseconds(1);
  for (size_t first = 0;;) {
    while (first < events.size() && events[first].outcome) ++first;
    if (first == events.size()) co_return OkStatus();
    std::vector<Sent*> waiting;
    for (size_t i = first; i < std::min(events.size(), first + kOutcomesAtOnce); ++i) {
      if (!events[i].outcome) waiting.push_back(&events[i]);
    }
    const auto found = co_await PollOutcomes(context, waiting);
    if (!absl::IsUnavailable(found.status())) CO_RETURN_IF_ERROR(found.status());
    if (found.value_or(0) > 0) {
      deadline = context.loop.Elapsed() + timeout;
      pause = absl::Milliseconds(1);
      continue;
    }
    if (events[first].expired_outcome && !events[first].is_decided) {
      CO_RETURN_IF_ERROR(co_await AwaitDecisions(context, events, timeout));
      continue;
    }
    if (context.loop.Elapsed() > deadline) {
      CO_RETURN_IF_ERROR(found.status());
      co_return AnswerIsNo(
          "{} has had no outcome for {}. It is in Kafka, and takes effect when a daemon is active",
          events[first].label, absl::FormatDuration(timeout));
    }
    CO_RETURN_IF_ERROR(co_await context.scope.Sleep(pause));
    pause = std::min(2 * pause, kLongestPause);
  }
}

}  // namespace cellsync

#include "daemon/publishing/publisher.h"

#include <utility>

#include "core/events/parse.h"

namespace cellsync {
namespace {

constexpr size_t kOutcomesAtOnce = 500;
constexpr absl::Duration kLongestPause = absl::Milliseconds(50);
// A key's age is known from the time that it has left, which Redis rounds.
constexpr absl::Duration kAgeSlack = absl::Milliseconds(2);
constexpr absl::Duration kPatienceBeforeAskingAgain = absl::Milliseconds(500);

// What the daemon will make of the record before it looks at any table.
Event Preview(JsonParser& parser, const std::string& event) {
  return ParseEvent(Model(), parser, {.payload = event});
}

// Returns how many of `waiting` now have their outcome.
Task<StatusOr<size_t>> PollOutcomes(Context& context, const std::vector<Sent*>& waiting) {
  const OwnKeys keys(context.config.wanted.prefix());
  Commands ask;
  for (const Sent* sent : waiting) {
    const std::string key = keys.Outcome(sent->id.value_or(""));
    // The time comes first: an outcome is then at least as new as it says.
    ask.Add({"PTTL", key});
    ask.Add({"GET", key});
  }
  Redis& common = context.RedisServers()[context.config.topology.common]->Reader();
  CO_ASSIGN_OR_RETURN(Replies replies, co_await common.Send(ask));
  size_t found = 0;
  for (size_t i = 0; i < waiting.size(); ++i) {
    Sent& sent = *waiting[i];
    const absl::Duration age =
        context.config.keep_outcome - absl::Milliseconds(replies.at(2 * i).integer);
    const bool is_older = age > context.loop.Elapsed() - sent.sent_at + kAgeSlack;
    Reply& outcome = replies.at((2 * i) + 1);
    if (outcome.shape != Reply::Shape::kText) continue;
    (is_older && !sent.has_own_id ? sent.earlier_outcome : sent.outcome) = std::move(outcome.text);
    if (sent.outcome) ++found;
  }
  co_return found;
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
                   fmt::format(R"("id":"{}"{})", new_ids_.Next(), empty ? "" : ","));
    sent.id = Preview(parser, with_id).id;
    sent.has_own_id = true;
    if (sent.id) event = std::move(with_id);
  }
  if (!sent.id)
    sent.outcome = RejectedOutcome(std::nullopt, as_written.fault.value_or(Rejection()));
}

void Publisher::Send(std::string label, std::string event, bool wants_outcome) {
  Sent sent{.label = std::move(label)};
  if (wants_outcome) Identify(event, sent);
  sent.sent_at = context_.loop.Elapsed();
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

// A key can expire while earlier outcomes are being printed. The id alone is a repeat, and gets it
// set again, for as long as the id is sure to be remembered.
void Publisher::AskAgainForExpired(std::span<Sent> events) {
  const Config& config = context_.config;
  for (Sent& sent : events) {
    const absl::Duration age = context_.loop.Elapsed() - sent.sent_at;
    const bool may_have_expired = !sent.outcome && age > config.keep_outcome;
    // The user's own id may be an old one, which the daemon is about to forget.
    const bool is_remembered = sent.has_own_id && age < config.remember / 2;
    if (!may_have_expired || !is_remembered || sent.was_asked_again) continue;
    sent.was_asked_again = true;
    producer_->Send(fmt::format(R"({{"id": {}}})", JsonString(sent.id.value_or(""))));
  }
}

Task<Status> Publisher::AwaitOutcomes(std::vector<Sent>& events, absl::Duration timeout) {
  absl::Duration last_progress = context_.loop.Elapsed();
  absl::Duration pause = absl::Milliseconds(1);
  for (size_t first = 0;;) {
    while (first < events.size() && events[first].outcome) ++first;
    if (first == events.size()) co_return OkStatus();
    std::vector<Sent*> waiting;
    for (size_t i = first; i < std::min(events.size(), first + kOutcomesAtOnce); ++i) {
      if (!events[i].outcome) waiting.push_back(&events[i]);
    }
    const auto found = co_await PollOutcomes(context_, waiting);
    if (!absl::IsUnavailable(found.status())) CO_RETURN_IF_ERROR(found.status());
    if (found.value_or(0) > 0) {
      last_progress = context_.loop.Elapsed();
      pause = absl::Milliseconds(1);
      continue;
    }
    const absl::Duration waited = context_.loop.Elapsed() - last_progress;
    if (waited > timeout && events[first].earlier_outcome) {
      // No daemon has set it again, or the daemon's keys last less long than this configuration's.
      events[first].outcome = events[first].earlier_outcome;
      continue;
    }
    if (waited > timeout) {
      CO_RETURN_IF_ERROR(found.status());
      co_return AnswerIsNo(
          "{} has had no outcome for {}. It is in Kafka, and takes effect when a daemon is active",
          events[first].label, absl::FormatDuration(timeout));
    }
    if (waited > kPatienceBeforeAskingAgain) AskAgainForExpired(std::span(events).subspan(first));
    CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(pause));
    pause = std::min(2 * pause, kLongestPause);
  }
}

}  // namespace cellsync

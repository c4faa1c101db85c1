#include "daemon/api/event_routes.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>

#include "core/events/parse.h"
#include "daemon/api/answers.h"

namespace cellsync {
namespace {

// An outcome that was published while the subscription had a gap is found by its key.
constexpr absl::Duration kPauseBetweenOutcomeLooks = absl::Milliseconds(500);
constexpr size_t kDigestBytes = 12;
constexpr size_t kEventsInCrowd = 16;

std::string DigestOf(std::string_view members) {
  const Sha256 hash = Sha256Of(members);
  return absl::WebSafeBase64Escape(std::string(hash.begin(), hash.begin() + kDigestBytes));
}

Status AddMember(std::string_view name, const Json& value, std::string& members) {
  ASSIGN_OR_RETURN(const std::string json, PrintJson(value, JsonStyle::kAsWritten));
  members += fmt::format(", {}: {}", JsonString(name), json);
  return OkStatus();
}

HttpAnswer Undecided(const std::string& id, std::string_view cause) {
  return Problem(
      504,
      fmt::format("{}. The event may still take effect; send it again with the same id", cause),
      id);
}

}  // namespace

EventRoutes::EventRoutes(Context& context, Channels& channels)
    : context_(context),
      channels_(channels),
      keys_(context.config.wanted.prefix()),
      new_ids_(context.loop) {}

Status EventRoutes::Open() {
  ASSIGN_OR_RETURN(prompt_producer_,
                   context_.connectors.NewApiProducer(context_.scope, absl::ZeroDuration()));
  ASSIGN_OR_RETURN(lingering_producer_,
                   context_.connectors.NewApiProducer(context_.scope, absl::Milliseconds(1)));
  return OkStatus();
}

Status EventRoutes::ReadOptions(const HttpExchange& request, Draft& draft) {
  if (const Value id = request.Header("Idempotency-Key")) {
    if (draft.id.value_or(*id) != *id)
      return Invalid("the event's `id` is not its Idempotency-Key");
    draft.id = id;
  }
  if (draft.id && !(IsValidId(*draft.id) && IsStorableText(*draft.id)))
    return Invalid("an id must be UTF-8 text of 1 to {} bytes", kMaxIdBytes);
  for (const auto& [name, value] : request.parameters) {
    if (name != "key") return Invalid("unknown parameter {}; the only one is `key`", Quoted(name));
    draft.kafka_key = value;
  }
  draft.is_async =
      AsciiLower(request.Header("Prefer").value_or("")).find("respond-async") != std::string::npos;
  return OkStatus();
}

StatusOr<EventRoutes::Draft> EventRoutes::ReadEvent(const Token& token,
                                                    const HttpExchange& request) {
  ASSIGN_OR_RETURN(const Json* event,
                   parser_.Parse(WithoutByteOrderMark(request.body), kMaxNesting));
  if (!event->IsObject()) return Invalid("an event is a JSON object");
  RETURN_IF_ERROR(token.MaySend(*event));
  Draft draft;
  for (const Json& member : *event) {
    if (member.key == "digest") return Invalid("`digest` is set by the API");
    if (member.key != "id") {
      RETURN_IF_ERROR(AddMember(member.key, member, draft.members));
    } else if (member.IsString() && !draft.id) {
      draft.id = member.text;
    } else {
      return Invalid("`id` must be one string");
    }
  }
  RETURN_IF_ERROR(ReadOptions(request, draft));
  return draft;
}

StatusOr<EventRoutes::Draft> EventRoutes::ReadCall(const Token& token, const HttpExchange& request,
                                                   const std::string& function) {
  RETURN_IF_ERROR(token.MayCall(function));
  Draft draft{.members = fmt::format(R"(, "op": "call", "function": {})", JsonString(function))};
  if (const std::string_view body = Trim(WithoutByteOrderMark(request.body)); !body.empty()) {
    ASSIGN_OR_RETURN(const Json* arguments, parser_.Parse(body, kMaxNesting - 1));
    RETURN_IF_ERROR(AddMember("args", *arguments, draft.members));
  }
  RETURN_IF_ERROR(ReadOptions(request, draft));
  return draft;
}

Task<StatusOr<HttpAnswer>> EventRoutes::PostEvent(const Token& token, HttpExchange& request) {
  CO_ASSIGN_OR_RETURN(Draft draft, ReadEvent(token, request));
  auto answer = co_await Submit(std::move(draft));
  co_return answer;
}

Task<StatusOr<HttpAnswer>> EventRoutes::PostCall(const Token& token, HttpExchange& request,
                                                 std::string function) {
  CO_ASSIGN_OR_RETURN(Draft draft, ReadCall(token, request, function));
  auto answer = co_await Submit(std::move(draft));
  co_return answer;
}

Task<StatusOr<HttpAnswer>> EventRoutes::Submit(Draft draft) {
  if (!draft.is_async) CO_RETURN_IF_ERROR(channels_.State());
  const std::string id = draft.id ? *draft.id : new_ids_.Next();
  const std::string digest = DigestOf(draft.members);
  const std::string event =
      fmt::format(R"({{"id": {}, "digest": "{}"{}}})", JsonString(id), digest, draft.members);
  if (event.size() > kMaxRecordBytes)
    co_return Problem(413, fmt::format("with its id, an event can have {} bytes", kMaxRecordBytes));

  Outgoing outgoing{
      .id = id, .digest = digest, .record = event, .kafka_key = std::move(draft.kafka_key)};
  ++under_way_;
  const absl::Cleanup answered = [this] { --under_way_; };
  Task<StatusOr<HttpAnswer>> sending = draft.is_async ? Deliver(outgoing) : Decide(outgoing);
  auto answer = co_await sending;
  co_return answer;
}

// The producer gives up on a record after api.timeout.
Task<StatusOr<HttpAnswer>> EventRoutes::Deliver(const Outgoing& event) {
  TopicProducer& producer = under_way_ < kEventsInCrowd ? *prompt_producer_ : *lingering_producer_;
  const auto sent = producer.SendKeyed(event.kafka_key, event.record);
  const auto offset = co_await sent;
  if (IsInvalid(offset.status())) co_return Problem(413, Message(offset.status()));
  if (!offset.ok()) co_return Undecided(event.id, Message(offset.status()));
  co_return JsonAnswer(fmt::format(R"({{"id": {}}})", JsonString(event.id)), 202);
}

Task<StatusOr<HttpAnswer>> EventRoutes::Decide(const Outgoing& event) {
  const absl::Duration deadline = context_.loop.Elapsed() + context_.config.api.timeout;
  const std::string name = keys_.Outcome(event.id);
  Signal heard;
  Value outcome;
  const auto hear = [&](std::string_view message) {
    outcome = message;
    heard.Notify();
  };
  const Channels::Subscription subscription(channels_, name, {.on_message = hear});
  CO_ASSIGN_OR_RETURN(HttpAnswer delivery, co_await Deliver(event));
  if (delivery.status != 202) co_return delivery;
  while (!outcome) {
    const absl::Duration left = deadline - context_.loop.Elapsed();
    if (left <= absl::ZeroDuration()) co_return Undecided(event.id, "There is no outcome yet");
    const Status waited =
        co_await context_.scope.Wait(heard, std::min(left, kPauseBetweenOutcomeLooks));
    if (!waited.ok()) co_return Undecided(event.id, "The server is stopping");
    if (outcome) break;
    const Commands look{"GET", name};
    const auto found =
        co_await context_.RedisServers()[context_.config.topology.common]->Reader().Send(look);
    if (!outcome && found.ok() && found->front().shape == Reply::Shape::kText)
      outcome = found->front().text;
  }
  Value own = WithoutDigest(*outcome, event.digest);
  if (!own) co_return Problem(422, "another event has had this id", event.id);
  const int status = IsApplied(*own) ? 200 : 409;
  co_return JsonAnswer(*std::move(own), status);
}

}  // namespace cellsync

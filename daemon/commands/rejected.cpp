#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "connectors/postgres/own_tables.h"
#include "core/events/parse.h"
#include "core/values/array.h"
#include "core/values/json.h"
#include "daemon/commands/commands.h"
#include "daemon/publishing/publisher.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

constexpr std::string_view kName = R"(topic || ':' || partition || ':' || "offset")";
constexpr std::string_view kAsJson = R"(
  jsonb_build_object('topic', topic, 'partition', partition, 'offset', "offset", 'code', code, 'message', message,
                     'seq', seq, 'rejected_at', rejected_at))";
constexpr size_t kPageRows = 5000;

enum Field : uint8_t { kSeq, kEvent, kTopic, kCode, kMessage, kTime, kPayload, kJson };

// The rejected events that the options choose, oldest first, as far as they went at the start.
class Chosen {
 public:
  Chosen(Context& context, const RejectedOptions& options)
      : context_(context),
        parameters_{ArrayLiteral({options.events.begin(), options.events.end()}), options.code} {}

  Task<Status> Open() {
    CO_RETURN_IF_ERROR((co_await context_.WithSql(&RequireStored)).status());
    CO_ASSIGN_OR_RETURN(const auto rows, co_await context_.WithSql([&](Sql& sql) {
      return sql.Rows("SELECT count(*), max(seq) FROM " + From(sql), parameters_);
    }));
    count_ = IntegerOf(rows[0][0]);
    last_ = IntegerOf(rows[0][1]);
    co_return OkStatus();
  }

  int64_t Count() const { return count_; }

  Task<StatusOr<std::vector<Row>>> NextPage() {
    CO_ASSIGN_OR_RETURN(auto rows, co_await context_.WithSql([&](Sql& sql) {
      const std::string columns =
          fmt::format(R"(
        seq, {0}, topic, code, message, to_char(rejected_at, 'YYYY-MM-DD HH24:MI:SS'), encode(substr(payload, 1, {1}), 'base64'), {2})",
                      kName, kMaxRecordBytes + 1, context_.json ? kAsJson : "NULL");
      const Page page{
          .columns = columns,
          .from = fmt::format("{} AND seq > {} AND seq <= {}", From(sql), after_, last_),
          .order = "seq",
          .bytes = "length(payload)",
          .most_rows = kPageRows};
      return sql.Rows(page.Query(), parameters_);
    }));
    for (Row& row : rows) {
      after_ = IntegerOf(row[kSeq]);
      if (row[kPayload])
        Require(absl::Base64Unescape(std::string(*row[kPayload]), &*row[kPayload]));
    }
    co_return rows;
  }

  Task<Status> DeleteAll() {
    return context_.WithSql([this](Sql& sql) {
      return sql.Do(fmt::format("DELETE FROM {} AND seq <= {}", From(sql), last_), parameters_);
    });
  }

 private:
  static std::string From(const Sql& sql) {
    return fmt::format("{} WHERE ($1::text[] = '{{}}' OR {} = ANY ($1)) AND $2 IN ('', code)",
                       sql.Own("rejected"), kName);
  }

  Context& context_;
  const Sql::Parameters parameters_;
  int64_t count_ = 0;
  int64_t after_ = -1;
  int64_t last_ = 0;
};

Task<Status> List(Context& context, Chosen& chosen) {
  TablePrinter table(
      {{.name = "event"}, {.name = "at (UTC)"}, {.name = "code"}, {.name = "message"}});
  for (;;) {
    CO_ASSIGN_OR_RETURN(const auto rows, co_await chosen.NextPage());
    if (rows.empty()) break;
    for (const Row& row : rows) {
      if (!context.json) table.Add({row[kEvent], row[kTime], row[kCode], row[kMessage]});
      if (!context.json) continue;
      Say(R"({{"event": {}, "payload": {}, {})", JsonString(row[kEvent].value_or("")),
          row[kPayload] ? JsonString(ValidUtf8(*row[kPayload])) : "null",
          row[kJson].value_or("{").substr(1));
    }
  }
  if (!context.json) table.Finish();
  co_return OkStatus();
}

// Its own id would only repeat the rejection. The new one is the same at each attempt, so a retry
// that was interrupted can be run again.
std::optional<std::string> WithRetryId(const Row& row) {
  JsonParser parser;
  const std::string payload = row[kPayload].value_or("");
  const auto json = parser.Parse(EventJson(payload), kMaxNesting);
  if (!json.ok() || !(*json)->IsObject() || payload.size() > kMaxRecordBytes) return std::nullopt;
  std::string event =
      fmt::format(R"({{"id": "retry-{}-{}")", row[kEvent].value_or(""), row[kSeq].value_or(""));
  for (const Json& member : **json) {
    if (member.key == "id") continue;
    const auto value = PrintJson(member, JsonStyle::kAsWritten);
    if (!value.ok()) return std::nullopt;
    event += fmt::format(", {}: {}", JsonString(member.key), *value);
  }
  return event + "}";
}

// Returns how many were applied.
Task<StatusOr<int64_t>> Resend(Context& context, Publisher& publisher, std::string topic,
                               const std::vector<Row>& rows, absl::Duration timeout) {
  std::vector<Value> resent;
  for (const Row& row : rows) {
    if (row[kTopic] != topic) continue;
    if (const auto event = WithRetryId(row)) {
      publisher.Send(row[kEvent].value_or(""), *event, true);
      resent.push_back(row[kSeq]);
    } else {
      PrintNote(fmt::format("{} can never be applied as it is: {}", row[kEvent].value_or(""),
                            Printable(row[kMessage].value_or(""))));
    }
  }
  CO_ASSIGN_OR_RETURN(std::vector<Sent> sent, co_await publisher.Flush());
  for (size_t i = 0; i < sent.size(); ++i) {
    if (sent[i].refused) resent[i].reset();
  }
  // Kafka has them now. One that is rejected again is stored again, under its new offset.
  CO_RETURN_IF_ERROR(co_await context.WithSql([&](Sql& sql) {
    return sql.Do(fmt::format("DELETE FROM {} WHERE seq = ANY ($1::bigint[])", sql.Own("rejected")),
                  {ArrayLiteral(resent)});
  }));
  CO_RETURN_IF_ERROR(co_await publisher.AwaitOutcomes(sent, timeout));
  for (const Sent& one : sent) PrintLine(one.outcome.value_or(""));
  co_return std::ranges::count_if(
      sent, [](const Sent& one) { return IsApplied(one.outcome.value_or("")); });
}

Task<Status> RetryAll(Context& context, Chosen& chosen, absl::Duration timeout) {
  int64_t left = chosen.Count();
  std::map<std::string, std::unique_ptr<Publisher>> publishers;
  for (;;) {
    CO_ASSIGN_OR_RETURN(const auto rows, co_await chosen.NextPage());
    if (rows.empty()) break;
    for (const std::string& topic : context.config.topics) {
      if (std::ranges::none_of(rows, [&](const Row& row) { return row[kTopic] == topic; }))
        continue;
      std::unique_ptr<Publisher>& publisher = publishers[topic];
      if (!publisher) {
        CO_ASSIGN_OR_RETURN(publisher, co_await Publisher::Open(context, topic, kDefaultKafkaKey));
      }
      CO_ASSIGN_OR_RETURN(const int64_t applied,
                          co_await Resend(context, *publisher, topic, rows, timeout));
      left -= applied;
    }
  }
  co_return left == 0
      ? OkStatus()
      : AnswerIsNo("{} of {} still rejected", left, Counted(chosen.Count(), "event"));
}

}  // namespace

Task<Status> RejectedCommand(Context& context, const RejectedOptions& options) {
  Chosen chosen(context, options);
  CO_RETURN_IF_ERROR(co_await chosen.Open());
  if (chosen.Count() == 0 && !options.events.empty())
    co_return AnswerIsNo("no such event is rejected; see `cellsync rejected list`");
  const std::string what = Counted(chosen.Count(), "rejected event");
  // A purchase that was refused long ago would now be charged.
  if (options.action == "retry" && options.events.empty() && chosen.Count() > 0 && !options.yes) {
    CO_RETURN_IF_ERROR(co_await List(context, chosen));
    co_return NeedYes(false, fmt::format("this would send {} again, to be decided anew", what));
  }
  if (options.action != "discard") {
    Task<Status> action = options.action == "list" ? List(context, chosen)
                                                   : RetryAll(context, chosen, options.timeout);
    const Status status = co_await action;
    co_return status;
  }
  if (chosen.Count() > 0) CO_RETURN_IF_ERROR(NeedYes(options.yes, "this would discard " + what));
  CO_RETURN_IF_ERROR(co_await chosen.DeleteAll());
  Say("Discarded {}.", what);
  co_return OkStatus();
}

}  // namespace cellsync

#include "daemon/service/dead_letters.h"

#include <absl/strings/escaping.h>

namespace cellsync {
namespace {

// Brokers take about 1 MB by default.
constexpr size_t kMaxPayloadBytes = 900'000;

constexpr size_t kRowsAtOnce = 1000;

enum Field : uint8_t { kSeq, kTopic, kPartition, kOffset, kCode, kMessage, kBytes, kPayload };

StatusOr<std::vector<Row>> ReadUnsent(Sql& sql) {
  const std::string columns = fmt::format(
      R"(seq, topic, partition, "offset", code, message, length(payload), CASE WHEN length(payload) <= {} THEN encode(payload, 'base64') END)",
      kMaxPayloadBytes);
  const Page page{.columns = columns,
                  .from = fmt::format("{} WHERE seq > (SELECT sent_through FROM {})",
                                      sql.Own("rejected"), sql.Own("dead_letters")),
                  .order = "seq",
                  .bytes = "length(payload)",
                  .most_rows = kRowsAtOnce};
  return sql.Rows(page.Query());
}

TopicProducer::Headers HeadersOf(const Row& row, bool with_value) {
  const auto text = [&](Field field) { return row[field].value_or(""); };
  TopicProducer::Headers headers = {
      {"cellsync.code", text(kCode)},     {"cellsync.message", text(kMessage)},
      {"cellsync.topic", text(kTopic)},   {"cellsync.partition", text(kPartition)},
      {"cellsync.offset", text(kOffset)}, {"cellsync.seq", text(kSeq)}};
  if (row[kBytes] && !with_value) headers.emplace_back("cellsync.omitted_bytes", text(kBytes));
  return headers;
}

}  // namespace

Task<StatusOr<size_t>> DeadLetters::SendSome() {
  CO_RETURN_IF_ERROR(co_await StoreProgress());
  CO_ASSIGN_OR_RETURN(const std::vector<Row> rows, co_await context_.WithSql(&ReadUnsent));
  if (rows.empty()) co_return 0;
  const Status sent = co_await Send(rows);
  // An idempotent producer may be unusable after a failure.
  if (!sent.ok()) producer_.reset();
  CO_RETURN_IF_ERROR(sent);
  sent_through_ = rows.back()[kSeq];
  context_.connectors.metrics.dead_letters += rows.size();
  CO_RETURN_IF_ERROR(co_await StoreProgress());
  co_return rows.size();
}

Task<Status> DeadLetters::StoreProgress() {
  if (!sent_through_) co_return OkStatus();
  CO_RETURN_IF_ERROR(co_await context_.WithSql([this](Sql& sql) {
    return sql.Do(fmt::format("UPDATE {} SET sent_through = greatest(sent_through, $1)",
                              sql.Own("dead_letters")),
                  {sent_through_.value_or("")});
  }));
  sent_through_.reset();
  co_return OkStatus();
}

Task<Status> DeadLetters::Send(const std::vector<Row>& rows) {
  const std::string& topic = context_.config.dead_letter;
  if (!producer_) {
    CO_ASSIGN_OR_RETURN(producer_,
                        context_.connectors.NewProducer(context_.scope, topic, "cellsync"));
  }
  std::vector<Future<StatusOr<int64_t>>> reports;
  for (const Row& row : rows) {
    Value payload;
    if (row[kPayload]) Require(absl::Base64Unescape(*row[kPayload], &payload.emplace()));
    reports.push_back(producer_->SendWith(HeadersOf(row, payload.has_value()), payload));
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    auto report = co_await reports[i];
    if (IsInvalid(report.status())) {
      const auto bare = producer_->SendWith(HeadersOf(rows[i], false), std::nullopt);
      report = co_await bare;
    }
    CO_RETURN_IF_ERROR(Within("the dead-letter topic " + topic, report.status()));
  }
  co_return OkStatus();
}

}  // namespace cellsync

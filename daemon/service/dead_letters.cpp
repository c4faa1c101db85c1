#include "daemon/service/dead_letters.h"

#include <absl/strings/escaping.h>

namespace cellsync {
namespace {

// Brokers take about 1 MB by default.
constexpr size_t kMaxPayloadBytes = 900'000;
constexpr size_t kBytesAtOnce = size_t{8} << 20U;
constexpr size_t kRowsAtOnce = 1000;

enum Field : uint8_t { kSeq, kTopic, kPartition, kOffset, kCode, kMessage, kBytes, kPayload };

StatusOr<std::vector<Row>> ReadUnsent(Sql& sql) {
  return sql.Rows(fmt::format(R"(
    SELECT seq, topic, partition, "offset", code, message, bytes, CASE WHEN bytes <= {2} THEN encode(payload, 'base64') END
    FROM (SELECT *, length(payload) AS bytes, sum(least(coalesce(length(payload), 0), {2})) OVER (ORDER BY seq) AS so_far FROM {0}
          WHERE seq > (SELECT sent_through FROM {1}) ORDER BY seq LIMIT {4}) unsent
    WHERE so_far <= {3} ORDER BY seq)",
                              sql.Own("rejected"), sql.Own("dead_letters"), kMaxPayloadBytes,
                              kBytesAtOnce, kRowsAtOnce));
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
  CO_ASSIGN_OR_RETURN(const std::vector<Row> rows, co_await context_.WithSql(&ReadUnsent));
  if (rows.empty()) co_return 0;
  const Status sent = co_await Send(rows);
  // An idempotent producer may be unusable after a failure.
  if (!sent.ok()) producer_.reset();
  CO_RETURN_IF_ERROR(sent);
  CO_RETURN_IF_ERROR(co_await context_.WithSql([&](Sql& sql) {
    return sql.Do(fmt::format("UPDATE {} SET sent_through = greatest(sent_through, $1)",
                              sql.Own("dead_letters")),
                  {rows.back()[kSeq].value_or("")});
  }));
  context_.connectors.metrics.dead_letters += rows.size();
  co_return rows.size();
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

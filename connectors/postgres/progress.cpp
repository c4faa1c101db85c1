#include "connectors/postgres/progress.h"

#include <absl/strings/escaping.h>

#include "connectors/postgres/batch.h"
#include "connectors/postgres/residents.h"
#include "connectors/postgres/sequences.h"

namespace cellsync {
namespace {

// `statement` takes them as its one parameter.
Status WithSeqs(Sql& sql, const std::string& statement, const std::vector<uint64_t>& seqs) {
  Batch<1> batch(sql, statement);
  for (const uint64_t seq : seqs) RETURN_IF_ERROR(batch.Add({std::to_string(seq)}));
  return batch.Send();
}

// An owed outcome is copied, so that it outlasts its id if that is forgotten first.
Status WriteRepeats(Sql& sql, const Flush& flush) {
  if (!flush.HasRepeats()) return OkStatus();
  const std::string repeats = sql.Own("repeats");
  RETURN_IF_ERROR(WithSeqs(
      sql, fmt::format("DELETE FROM {} WHERE seq = ANY ($1::bigint[])", repeats), flush.answered));
  return WithSeqs(
      sql,
      fmt::format(
          "INSERT INTO {} SELECT * FROM {} WHERE seq = ANY ($1::bigint[]) ON CONFLICT DO NOTHING",
          repeats, sql.Own("outcomes")),
      flush.owed);
}

Status WriteOutcomes(Sql& sql, const Flush& flush) {
  Batch<5> batch(sql, fmt::format("INSERT INTO {} SELECT unnest($1::bigint[]), unnest($2::text[]), "
                                  "unnest($3::bigint[]), unnest($4::text[]), unnest($5::bigint[])",
                                  sql.Own("outcomes")));
  for (const Remembered& item : flush.outcomes) {
    RETURN_IF_ERROR(batch.Add({std::to_string(item.seq), item.id, std::to_string(item.decided_ms),
                               item.outcome, std::to_string(static_cast<int64_t>(item.cells))}));
  }
  RETURN_IF_ERROR(batch.Send());
  RETURN_IF_ERROR(WriteRepeats(sql, flush));
  if (flush.forgotten_through == 0) return OkStatus();
  return sql.Do(fmt::format("DELETE FROM {} WHERE seq <= $1", sql.Own("outcomes")),
                {std::to_string(flush.forgotten_through)});
}

// After a `reset` the same offset can be rejected again.
Status WriteRejected(Sql& sql, const std::vector<Rejected>& rejected) {
  Batch<8> batch(sql, fmt::format(R"(
    INSERT INTO {} SELECT topic, partition, n, code, message, decode(payload, 'base64'), seq, to_timestamp(ms / 1000.0)
    FROM unnest($1::text[], $2::int[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::bigint[], $8::bigint[])
      v(topic, partition, n, code, message, payload, seq, ms)
    ON CONFLICT (topic, partition, "offset") DO UPDATE SET code = excluded.code, message = excluded.message,
      payload = excluded.payload, seq = excluded.seq, rejected_at = excluded.rejected_at)",
                                  sql.Own("rejected")));
  for (const Rejected& item : rejected) {
    RETURN_IF_ERROR(
        batch.Add({item.partition.topic, std::to_string(item.partition.number),
                   std::to_string(item.offset), item.code, item.message,
                   item.payload ? Value(absl::Base64Escape(*item.payload)) : std::nullopt,
                   std::to_string(item.seq), std::to_string(item.decided_ms)}));
  }
  return batch.Send();
}

}  // namespace

Status WriteCursors(Sql& sql, const Cursors& cursors) {
  Batch<6> batch(sql, fmt::format(R"(
    INSERT INTO {} SELECT * FROM unnest($1::text[], $2::int[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[])
    ON CONFLICT (topic, partition) DO UPDATE SET next_offset = excluded.next_offset,
      last_offset = excluded.last_offset, last_published_ms = excluded.last_published_ms, last_checksum = excluded.last_checksum)",
                                  sql.Own("offsets")));
  for (const auto& [partition, cursor] : cursors) {
    RETURN_IF_ERROR(
        batch.Add({partition.topic, std::to_string(partition.number), std::to_string(cursor.next),
                   std::to_string(cursor.last), std::to_string(cursor.last_published_ms),
                   std::to_string(cursor.last_checksum)}));
  }
  return batch.Send();
}

Status WriteVerdicts(Sql& sql, const std::vector<Verdict>& verdicts, uint64_t& seq) {
  Flush flush;
  for (const Verdict& verdict : verdicts) {
    if (verdict.is_repeat) continue;
    ++seq;
    if (verdict.id) flush.outcomes.push_back(verdict.AsRemembered(seq));
    if (verdict.fault) flush.rejected.push_back(verdict.AsRejected(seq));
  }
  RETURN_IF_ERROR(WriteOutcomes(sql, flush));
  return WriteRejected(sql, flush.rejected);
}

Status WriteProgress(Sql& sql, const Model& model, const Flush& flush) {
  RETURN_IF_ERROR(WriteCursors(sql, flush.cursors));
  for (const auto& [bucket, cell] : flush.moved) {
    RETURN_IF_ERROR(sql.Do(fmt::format("UPDATE {} SET buckets[$1::int + 1] = $2", sql.Own("state")),
                           {std::to_string(bucket), cell}));
    RETURN_IF_ERROR(
        sql.Do(fmt::format("DELETE FROM {} WHERE bucket = $1 AND cell = $2", sql.Own("moves")),
               {std::to_string(bucket), cell}));
  }
  RETURN_IF_ERROR(WriteOutcomes(sql, flush));
  RETURN_IF_ERROR(WriteRejected(sql, flush.rejected));
  RETURN_IF_ERROR(WriteResidents(sql, model, flush));
  for (const auto& [sequence, last] : flush.sequences)
    RETURN_IF_ERROR(AdvanceSequence(sql, model.sequences[sequence], last));
  return sql.Do(
      fmt::format(
          "UPDATE {} SET position = $1, seq = greatest(seq, $2), flushed_at = clock_timestamp()",
          sql.Own("state")),
      {flush.to.Text(), std::to_string(flush.seq.value_or(0))});
}

}  // namespace cellsync

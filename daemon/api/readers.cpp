#include "daemon/api/readers.h"

#include <absl/cleanup/cleanup.h>

#include "core/keyspace/row_format.h"

namespace cellsync {
namespace {

constexpr int kAttempts = 10;
constexpr size_t kMostBytesOfOne = size_t{64} << 20U;
constexpr size_t kMostBytesOfAll = size_t{256} << 20U;

}  // namespace

Task<StatusOr<HttpAnswer>> Readers::Run(const Work& work) {
  size_t own_bytes = 0;
  const absl::Cleanup release = [&] { bytes_read_ -= own_bytes; };
  const CacheReader::Meter meter = [&](size_t bytes) {
    own_bytes += bytes;
    bytes_read_ += bytes;
    if (own_bytes > kMostBytesOfOne)
      return TooLarge("what a request reads and returns can take {} MB; narrow it",
                      kMostBytesOfOne >> 20U);
    return bytes_read_ > kMostBytesOfAll ? Unavailable("too many large reads are under way")
                                         : OkStatus();
  };
  if (description_) {
    CacheReader reader(context_, description_);
    reader.Share(rounds_);
    reader.SetMeter(meter);
    auto answer = co_await work(reader);
    // A refusal may come of a table or an index that is new, and needs no read to show that.
    if (!IsSurprise(answer.status()) && !IsInvalid(answer.status())) co_return answer;
    const Status current = co_await reader.CheckDescription();
    if (!IsSurprise(answer.status()) && !IsSurprise(current)) co_return answer;
  }
  // The servers move to a new model one after another.
  for (int attempt = 1;; ++attempt) {
    CacheReader reader(context_);
    CO_RETURN_IF_ERROR(co_await reader.Open());
    description_ = reader.Described();
    if (description_->is_file_older) WarnRarely(OlderFileText(context_.config));
    reader.HoldToEpoch();
    reader.SetMeter(meter);
    auto answer = co_await work(reader);
    if (!IsSurprise(answer.status())) co_return answer;
    if (attempt == kAttempts) co_return Unavailable("{}", Message(answer.status()));
    CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(CacheReader::kPoll * attempt));
  }
}

Task<StatusOr<PackedRow>> Readers::Row(CacheReader& reader, const Table& table, std::string key) {
  auto row = co_await Join(reader, table, Lane::kFirst, key);
  if (IsPostponed(row.status())) row = co_await Join(reader, table, Lane::kCold, key);
  co_return row;
}

// The first to join a batch reads it.
Task<StatusOr<PackedRow>> Readers::Join(CacheReader& reader, const Table& table, Lane lane,
                                        const std::string& key) {
  const Future<StatusOr<PackedRow>> mine(context_.loop);
  const auto [open, is_first] = batches_.try_emplace({&table, lane});
  open->second.keys.push_back(key);
  open->second.rows.push_back(mine);
  if (is_first) {
    Status status = co_await context_.scope.Sleep(absl::ZeroDuration());
    while (status.ok() && lane == Lane::kCold && is_reading_cold_)
      status = co_await context_.scope.Wait(cold_lane_free_);
    const Batch batch = std::move(batches_.extract(open).mapped());
    if (lane == Lane::kCold) is_reading_cold_ = true;
    Task<Status> reading = table.family && !table.has_unbuilt_values && lane == Lane::kFirst
                               ? ReadResident(reader, table, batch)
                               : ReadAll(reader, table, batch);
    if (status.ok()) status = co_await reading;
    if (lane == Lane::kCold) {
      is_reading_cold_ = false;
      cold_lane_free_.Notify();
    }
    // No one of them is to blame for the size of all.
    if (IsTooLarge(status)) status = Unavailable("too many large reads are under way");
    for (const auto& row : batch.rows) {
      if (!status.ok()) row.Set(status);
    }
  }
  auto row = co_await mine;
  co_return row;
}

Task<Status> Readers::ReadResident(CacheReader& reader, const Table& table, const Batch& batch) {
  const Keys names(reader.Tables());
  const CacheReader::Question question = [&](const std::string& key, Commands& commands) {
    AskForRow(names, table, key, commands);
  };
  CO_ASSIGN_OR_RETURN(const auto sights, co_await reader.Look(table, batch.keys, question));
  for (size_t i = 0; i < sights.size(); ++i) {
    const bool has_row = sights[i].is_resident && sights[i].reply.IsWhole();
    batch.rows[i].Set(has_row ? DecodeRow(table, batch.keys[i], sights[i].reply)
                              : Postponed("it is cold"));
  }
  co_return OkStatus();
}

Task<Status> Readers::ReadAll(CacheReader& reader, const Table& table, const Batch& batch) {
  for (size_t next = 0; next < batch.keys.size();) {
    CO_ASSIGN_OR_RETURN(auto rows,
                        co_await reader.Rows(table, std::span(batch.keys).subspan(next)));
    for (PackedRow& row : rows) batch.rows[next++].Set(std::move(row));
  }
  co_return OkStatus();
}

}  // namespace cellsync

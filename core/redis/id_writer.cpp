#include "core/redis/id_writer.h"

#include <algorithm>

namespace cellsync {
namespace {

bool ForgetsInFormat1(const Entry& entry) {
  const bool has_seqs = !entry.forgotten.empty() && entry.forgotten.front().seq != 0;
  return entry.forgotten_through != 0 && !has_seqs;
}

}  // namespace

void IdWriter::WritePart(const Part& part, Commands& commands) {
  // With no `seq` there is no telling which records to remove, so the next term loads them all
  // anew.
  if (ForgetsInFormat1(*part.entry)) commands.Add({"HSET", keys_.IdsOfFormat1(), "", ""});
  Forget(part.forgotten, commands);
  Recount(count_ + part.outcomes.size(), commands);
  for (const Remembered* outcome : part.outcomes) AddRecord(*outcome, commands);
}

void IdWriter::Load(std::span<const Remembered> outcomes, Commands& commands) {
  Recount(count_ + outcomes.size(), commands);
  for (const Remembered& outcome : outcomes) AddRecord(outcome, commands);
}

// An outcome's key goes too, or it would be taken for that of the id's next event.
void IdWriter::Forget(std::span<const Remembered* const> expired, Commands& commands) {
  if (expired.empty()) return;
  Arguments outcome_keys;
  for (const Remembered* id : expired) outcome_keys.Add(keys_.Outcome(id->id));
  commands.Add({"DEL"}, outcome_keys);
  if (expired.front()->seq == 0) return;
  const IdBuckets buckets(count_);
  for (const Remembered* id : expired) {
    const IdDigest digest(id->id);
    commands.Add(
        {"ZREM", keys_.IdBucket(buckets.BucketOf(digest.Score())), digest.Member(id->seq)});
  }
  Recount(count_ - std::min<uint64_t>(count_, expired.size()), commands);
}

// Redis moves the records itself, so neither the daemon nor the journal needs to know them.
void IdWriter::Recount(uint64_t count, Commands& commands) {
  if (count == count_) return;
  const uint64_t wanted = IdBuckets(count).Count();
  for (uint64_t buckets = IdBuckets(count_).Count(); buckets < wanted; ++buckets) {
    const auto [lower, upper] = IdBuckets::NextHalves(buckets);
    const std::string from = keys_.IdBucket(lower);
    const std::string least = std::to_string(upper);
    commands.Add({"ZRANGESTORE", keys_.IdBucket(upper), from, least, "+inf", "BYSCORE"});
    commands.Add({"ZREMRANGEBYSCORE", from, least, "+inf"});
  }
  for (uint64_t buckets = IdBuckets(count_).Count(); buckets > wanted; --buckets) {
    const auto [lower, upper] = IdBuckets::NextHalves(buckets - 1);
    const std::string into = keys_.IdBucket(lower);
    commands.Add({"ZUNIONSTORE", into, "2", into, keys_.IdBucket(upper)});
    commands.Add({"DEL", keys_.IdBucket(upper)});
  }
  count_ = count;
  if (count == 0) return commands.Add({"DEL", keys_.IdCount()});
  commands.Add({"SET", keys_.IdCount(), std::to_string(count)});
}

void IdWriter::AddRecord(const Remembered& outcome, Commands& commands) const {
  const IdDigest digest(outcome.id);
  commands.Add({"ZADD", keys_.IdBucket(IdBuckets(count_).BucketOf(digest.Score())),
                std::to_string(digest.Score()), digest.Member(outcome.seq)});
}

}  // namespace cellsync

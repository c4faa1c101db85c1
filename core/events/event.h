// An event, checked against the model and ready to run.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/events/outcome.h"
#include "core/model/model.h"

namespace cellsync {

constexpr size_t kMaxRecordBytes = size_t{1} << 20U;
constexpr size_t kMaxOps = 1000;
constexpr int kMaxNesting = 64;
constexpr size_t kMaxIdBytes = 1024;
constexpr size_t kMaxChangedRows = 50'000;
// Of the large rows that an event reads, and the values that it writes.
constexpr size_t kMaxTouchedBytes = size_t{64} << 20U;
// What is stored of a rejected record.
constexpr size_t kMaxKeptBytes = size_t{32} << 20U;

// A Kafka record of an event topic.
struct EventRecord {
  size_t topic = 0;  // In the configuration's list.
  int32_t partition = 0;
  int64_t offset = 0;
  int64_t published_ms = 0;
  uint64_t key_hash = 0;  // Of its Kafka key. 0: it has none.
  std::optional<std::string> payload{};
  // No record, but word that the partition has none below `offset`: offsets have gaps.
  bool marks_end = false;

  size_t Bytes() const { return sizeof(EventRecord) + (payload ? payload->size() : 0); }
};

struct Assignment {
  enum class How : uint8_t { kSet, kIncr, kAdd, kRemove, kRef };

  How how = How::kSet;
  size_t column = 0;
  Value value{};
  size_t op = 0;  // For kRef.
  // For kIncr on integers, in place of `value`: it is read once, and added without any text.
  std::optional<int64_t> amount{};
};

struct Condition {
  size_t column = 0;
  Comparison comparison = Comparison::kEq;
  Value value{};
};

// Where the planner last found something in its cache. It saves hashing the key again.
struct FactHint {
  uint32_t place = std::numeric_limits<uint32_t>::max();
};

// Names one row.
struct Address {
  std::optional<size_t> unique{};  // Unset: by the key, unless the next is set.
  const Lookup* by_postgres = nullptr;
  std::string text{};  // The row key or the unique value.
  FactHint hint{};
};

struct Op {
  enum class Verb : uint8_t { kInsert, kUpdate, kUpsert, kDelete };

  Verb verb = Verb::kInsert;
  bool optional = false;
  const Table* table = nullptr;
  Address address;
  PackedRow key_columns;  // For an upsert: the values that `key` gives, and NULL elsewhere.
  std::vector<Assignment> assignments;
  std::vector<Condition> conditions;
};

struct Event {
  EventRecord record;
  std::optional<std::string> id{};
  FactHint id_hint{};
  std::optional<int64_t> expires_ms{};  // From `within`.
  std::vector<Op> ops{};
  Fault fault{};     // Found without looking at any row.
  size_t bytes = 0;  // The memory that it takes, roughly.

  // The rejection, if it is too late to decide it.
  Fault ExpiryAt(int64_t now_ms) const {
    if (!expires_ms || now_ms <= *expires_ms) return std::nullopt;
    return Reject(Code::kExpired, "it was not decided within {} ms",
                  *expires_ms - record.published_ms);
  }
};

}  // namespace cellsync

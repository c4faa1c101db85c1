// An event, checked against the model and ready to run.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <algorithm>
#include "core/events/outcome.h"
#include "core/model/model.h"

namespace cellsync {

constexpr size_t kMaxRecordBytes = size_t{1} << 20U;
constexpr size_t kMaxOps = 1000;
constexpr int kMaxNesting = 64;
constexpr size_t kMaxIdBytes = 1024;
constexpr size_t kMaxDigestBytes = 64;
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

  int64_t NextOffset() const { return marks_end ? offset : offset + 1; }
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
  enum class Verb : uint8_t { kInsert, kUpdate, kUpsert, kDelete, kCall };

  Verb verb = Verb::kInsert;
  bool optional = false;
  bool is_for_postgres = false;  // Every call of its function is handed over.
  const Table* table = nullptr;  // Null for a call.
  const Callable* function = nullptr;
  Address address;
  PackedRow key_columns;  // For an upsert: the values that `key` gives, and NULL elsewhere.
  std::vector<Assignment> assignments;  // Of a call's parameters too, in their order.
  std::vector<Condition> conditions;
  Columns returning;

  bool HasResult() const { return verb == Verb::kCall || !returning.empty(); }
};

struct Event {
  EventRecord record;
  std::optional<std::string> id{};
  FactHint id_hint{};
  std::string digest{};
  std::optional<int64_t> expires_ms{};  // From `within`.
  std::vector<Op> ops{};
  Fault fault{};            // Found without looking at any row.
  bool is_held_up = false;  // It names a table that is, so it cannot be decided.
  size_t bytes = 0;         // The memory that it takes, roughly.
  // For random(). It stays the same however often the event is tried, and whoever decides it.
  // Otherwise the draws that lead to a miss or a hand-over would be drawn again, and so be rarer
  // than they should be.
  std::optional<double> seed{};
  int attempts = 0;    // That ended in a miss.
  int cold_waits = 0;  // For PostgreSQL's rows.

  bool HasCall() const { return std::ranges::count(ops, Op::Verb::kCall, &Op::verb) > 0; }

  // The rejection, if it is too late to decide it.
  Fault ExpiryAt(int64_t now_ms) const {
    if (!expires_ms || now_ms <= *expires_ms) return std::nullopt;
    return Reject(Code::kExpired, "it was not decided within {} ms",
                  *expires_ms - record.published_ms);
  }
};

}  // namespace cellsync

// What a daemon counts, and what it can say of its state. Only the loop touches either.
#pragma once

#include <prometheus/histogram.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/journal/entry.h"
#include "core/journal/turn.h"
#include "core/plan/call_counts.h"

namespace cellsync {

enum class Role : uint8_t { kConnecting, kStandby, kRecovering, kActive, kStopping };

std::string_view RoleName(Role role);

prometheus::Histogram::BucketBoundaries SecondsBuckets();

// Since the process began.
struct Metrics {
  Metrics();

  // `seq_before` is that of the entry before.
  void CountEvents(const Entry& entry, uint64_t seq_before);

  uint64_t applied = 0;
  uint64_t repeated = 0;
  std::map<std::string, uint64_t> rejected;     // By code.
  std::map<std::string, uint64_t> handed_over;  // By cause.
  CallCounts calls;
  struct TurnTimes {
    uint64_t count = 0;
    absl::Duration took{};
  };
  TurnTimes turns_of_events;
  TurnTimes turns_of_sessions;
  uint64_t cold_misses = 0;
  uint64_t loads = 0;  // Of families, as are the next two.
  uint64_t idle_evictions = 0;
  uint64_t early_evictions = 0;
  uint64_t entries = 0;
  uint64_t entry_parts = 0;
  uint64_t changes_flushed = 0;
  uint64_t rows_flushed = 0;
  uint64_t flush_failures = 0;
  uint64_t watch_retries = 0;
  uint64_t terms = 0;
  uint64_t dead_letters = 0;
  uint64_t model_changes = 0;
  std::map<std::string, uint64_t> rebuilds;  // By the roles of the server.
  prometheus::Histogram apply_seconds;
  prometheus::Histogram flush_seconds;
  prometheus::Histogram cold_read_seconds;
};

// At one moment. Only an active daemon knows more than its role and its trouble.
struct Vitals {
  Role role = Role::kConnecting;
  Status trouble{};  // What it is waiting for.
  std::map<Partition, int64_t> lag{};
  size_t dirty_rows = 0;
  size_t dirty_bytes = 0;
  absl::Duration dirty_age{};
  // In journal records.
  std::map<std::string, int64_t> servers_behind{};  // By their roles.
  int64_t postgres_behind = 0;
  size_t servers_out = 0;
  size_t held_up_tables = 0;
  bool is_building = false;
  size_t held_events = 0;
  size_t events_awaiting_rows = 0;
  std::map<std::string, int64_t> resident_rows{};  // By table with `evict_after`.
  std::vector<Visitor> visitors{};

  bool IsReady() const { return (role == Role::kStandby || role == Role::kActive) && trouble.ok(); }
};

}  // namespace cellsync

// One batch of events, decided.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/events/event.h"
#include "core/journal/position.h"
#include "core/model/model.h"
#include "core/placement/placement.h"

namespace cellsync {

struct Change {
  size_t table = 0;
  std::string key;
  PackedRow before{};
  PackedRow after{};
  // A foreign key's action, which PostgreSQL takes by itself for the nearest earlier change that
  // is not one.
  bool cascaded = false;
  bool empties_collection = false;
  // A turn's change of a cold row, or such a row in a move. Redis has only its index entries.
  bool is_cold = false;
  bool partial = false;  // It was read from the journal, and may lack values: see omitted.h.
  uint32_t part = 0;
  std::optional<uint32_t> previous{};  // The same row's change before this one, in the entry.
};

// A row of a table with `evict_after`, and the rows that it owns. They are resident or cold
// together. A resident family whose first row does not exist has a tombstone in its place.
struct Family {
  size_t table = 0;
  std::string key;
  std::vector<Change> rows{};  // As if each were inserted, and the owner first.
  uint32_t part = 0;

  bool HasHead() const { return !rows.empty() && rows[0].table == table; }
};

// A counter's group and its new total.
struct Tally {
  size_t table = 0;
  size_t counter = 0;
  std::string group;
  std::string total;
  uint32_t part = 0;
};

// What is kept of an event that had an id.
struct Remembered {
  std::string id;
  uint64_t seq = 0;
  int64_t decided_ms = 0;
  std::string outcome{};
  CellSet cells = 0;  // It may be shown only once these have its entry.
  uint32_t part = 0;
};

struct Partition {
  std::string topic;
  int32_t number = 0;
  auto operator<=>(const Partition&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Cursor {
  int64_t next = 0;
  // The last record consumed. While it is still there, so is all that came before it: that tells a
  // topic that was made anew, or cut short and filled again, from the one that was read.
  int64_t last = -1;
  int64_t last_published_ms = 0;
  int64_t last_checksum = 0;  // 0: not known.

  bool operator==(const Cursor&) const = default;
  void SetLast(const EventRecord& record);
  bool IsLast(const EventRecord& record) const;
};

using Cursors = std::map<Partition, Cursor>;

// The offsets from `from` up to `to`: events, and transactions' markers. By partition, and in all.
std::map<Partition, int64_t> OffsetsBehind(const Cursors& from, const Cursors& to);
int64_t OffsetsBetween(const Cursors& from, const Cursors& to);

struct Rejected {
  Partition partition;
  int64_t offset = 0;
  uint64_t seq = 0;
  int64_t decided_ms = 0;
  std::string code;
  std::string message;
  std::optional<std::string> payload;
};

// Says that an entry's changes are a turn's, which PostgreSQL has already.
struct Absorbed {
  // A unique value that a row gives up here, but that an earlier entry has given to another.
  struct KeptValue {
    size_t table = 0;
    size_t unique = 0;
    std::string value;
    std::string owner;
  };

  // As in Turn.
  uint64_t turn = 0;
  int64_t digest = 0;
  std::vector<std::string> wrote_elsewhere{};
  // As in InboxPage.
  int64_t through = 0;
  bool is_last = false;
  std::vector<KeptValue> kept_values{};
};

struct Entry {
  std::optional<Absorbed> absorbed;
  // An entry with a move changes nothing else. The bucket's rows are given as if each were
  // inserted.
  std::optional<Move> move;
  std::vector<Change> moved_rows;
  std::vector<Family> moved_tombstones;
  // Nor does one that loads or evicts. In the journal, an evicted row has only the columns that
  // keys are made of.
  std::vector<Family> loaded;
  std::vector<Family> evicted;
  int64_t flushed = 0;  // With `evicted`: from this offset on, PostgreSQL is right about them.
  // Nor does one that builds: it deletes keys from every server, gives rows as they stand to what
  // is unbuilt, or adds to totals and to the tables' counts.
  std::vector<std::string> swept;
  std::vector<Change> refreshed;
  std::map<size_t, int64_t> counted;
  uint64_t seq = 0;  // Of the last event so far.
  Cursors cursors;
  // Redis takes it in this many transactions. What has a `part` is written in that one.
  uint32_t parts = 1;
  std::vector<Change> changes;
  std::vector<Tally> tallies;
  std::map<size_t, int64_t> sequences;  // The last value given out, for those that moved.
  // Before `outcomes` are remembered. Format 1 gave these no `seq`.
  std::vector<Remembered> forgotten;
  uint64_t forgotten_through = 0;  // A `seq`.
  std::vector<Remembered> outcomes;
  std::vector<Remembered> repeated;  // To be set and published again.
  // By `seq`: outcomes that are due again but are only in PostgreSQL now, and such ones that this
  // entry has dealt with.
  std::vector<uint64_t> owed;
  std::vector<uint64_t> answered;
  std::vector<Rejected> rejected;

  // These are not stored.
  size_t merged = 0;   // Changes that went into earlier ones.
  size_t repeats = 0;  // Events under a known id.
  std::vector<size_t> part_weights;
};

// What takes a follower from one position to the next. A claim has no entry.
struct Step {
  Position from;
  Position to;
  std::shared_ptr<const Entry> entry{};

  uint32_t Parts() const { return entry ? entry->parts : 1; }
  // Where a Redis server is once it has so many of them.
  Position After(uint32_t parts) const;
};

// Whether it is cascaded, or adds or removes a row, a unique value or a reference. Any other change
// is plain: no other row depends on it.
bool IsStructural(const Model& model, const Change& change);

}  // namespace cellsync

// The rule by which journal records count, for those who write them and those who read them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/errors.h"
#include "core/journal/entry.h"

namespace cellsync {

struct JournalSizes {
  // Below the 1,000,000 bytes that Kafka's clients allow by default.
  size_t record_bytes = 900'000;
  // A row up to this size costs less to store whole than to fill in again.
  size_t whole_row_bytes = 1024;
};

struct JournalRecord {
  int64_t offset = 0;
  std::string bytes;
  int64_t published_ms = 0;
};

std::string ClaimRecord(uint64_t installation, uint64_t claim);
bool IsClaim(const std::string& record);

// An entry's records, and where they lead if they land right after `from`.
struct Framed {
  std::vector<std::string> records;
  Position to;
};

Framed FrameEntry(const Model& model, const Entry& entry, uint64_t id, const Position& from,
                  const JournalSizes& sizes = {});

// Reads on from a position. An entry counts only if it belongs to the latest claim before it and
// is that term's next.
class Chain {
 public:
  Chain(const Model& model, const Position& start)
      : model_(model), position_(start), number_(start.number) {}

  // Takes the records in order, from the one at the start position itself. Returns the step that
  // the record completes, if any. DataLoss: the journal does not continue the position.
  StatusOr<std::optional<Step>> Feed(const JournalRecord& record);

  const Position& Reached() const { return position_; }

 private:
  Status CheckEnters(const Step& step) const;

  const Model& model_;
  Position position_;
  bool found_start_ = false;
  uint64_t number_;
  std::string pieces_;
};

}  // namespace cellsync

// Asks PostgreSQL for cold rows, one question at a time, while planning goes on.
#pragma once

#include "daemon/pipeline/flusher.h"

namespace cellsync {

class ColdReads : public Pinned {
 public:
  ColdReads(Stores& stores, const Model& model, std::unique_ptr<Database> database,
            Flusher& flusher)
      : stores_(stores),
        model_(model),
        database_(std::move(database)),
        flusher_(flusher),
        absorbed_(flusher.Stored()) {}

  Task<Status> Run(std::function<void()> on_answer);

  // How many lookups should give about so many bytes, going by the last answers.
  size_t LookupsFor(size_t bytes) const;
  void Begin(ColdQuestion question);
  // From Begin until TakeAnswer. Nothing may be evicted meanwhile.
  bool IsUnderWay() const { return began_.has_value(); }
  bool IsSlow() const;
  bool HasAnswer() const { return answer_.has_value(); }
  ColdQuestion::Purpose Purpose() const { return question_.purpose; }
  // It is empty if a turn has begun since the question, or Redis no longer has that much `room`.
  StatusOr<ColdAnswer> TakeAnswer(size_t room);

  void NoteTurn() { is_void_ = true; }
  // Until that is flushed, a failover could take the turn's changes out of PostgreSQL unseen.
  void NoteAbsorbed(const Position& position) { absorbed_ = position; }

 private:
  Task<StatusOr<ColdAnswer>> Read(const ColdQuestion& question);
  Task<StatusOr<ColdAnswer>> ReadAll();
  void NoteSize(const ColdAnswer& answer);

  Stores& stores_;
  const Model& model_;
  const std::unique_ptr<Database> database_;
  Flusher& flusher_;
  Position absorbed_;
  ColdQuestion question_;
  std::optional<absl::Duration> began_;
  Position flushed_before_;
  std::optional<ColdAnswer> answer_;
  bool is_void_ = false;
  size_t bytes_each_ = size_t{16} << 10U;
  Signal asked_;
};

}  // namespace cellsync

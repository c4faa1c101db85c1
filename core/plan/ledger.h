// The state as the planner changes it. Every row change goes through here, which keeps reverse
// indexes and counters in step and can take everything back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/journal/entry.h"
#include "core/plan/facts.h"

namespace cellsync {

class Ledger {
 public:
  struct Mark {
    Facts::Mark facts;
    size_t changes = 0;
    size_t totals = 0;
    size_t sequence_moves = 0;
    size_t bytes = 0;
  };

  // `sequences` holds the last value that each gave out.
  Ledger(const Model& model, Facts& facts, std::vector<int64_t> sequences)
      : model_(model), facts_(facts), sequences_(std::move(sequences)) {}

  void Record(Change change);
  // Until then their totals are void, and are left alone.
  void StartUnbuiltCounters() { counts_unbuilt_ = true; }
  void AddToTotal(const FactId& id, const std::string& amount);
  // Notes which of the deletes from `first` on left an owner's map or set empty.
  void NoteEmptiedCollections(size_t first);

  // Nullopt once the sequence has run out.
  std::optional<int64_t> Allocate(size_t sequence);
  // For a value that a row has in the column.
  void RaisePast(const Column& column, ValueView value);
  void Set(size_t sequence, int64_t last);
  const std::vector<int64_t>& Sequences() const { return sequences_; }

  // Those that have not been handed over, and their bytes.
  const std::vector<Change>& Changes() const { return changes_; }
  size_t Bytes() const { return bytes_; }
  // A measure of the time that planning has taken, in row changes. Rolling back does not lower it.
  size_t Work() const { return work_; }
  void AddWork(size_t rows) { work_ += rows; }

  Mark Here() const;
  void RollBack(const Mark& mark);

  // Gives up the changes and the counters' groups that were recorded, each with its fact's note.
  template <typename OnChange, typename OnTotal>
  void HandOver(OnChange on_change, OnTotal on_total) {
    for (size_t i = 0; i < changes_.size(); ++i) on_change(changes_[i], notes_[i]);
    for (const auto& [id, note] : totals_) on_total(id, note);
    changes_.clear();
    notes_.clear();
    totals_.clear();
    bytes_ = 0;
  }
  // The last value of each sequence that has moved since the last call.
  std::map<size_t, int64_t> TakeSequences();

 private:
  void Raise(size_t sequence, int64_t used);
  void Relink(const Table& table, const Change& change);
  void Regroup(const Table& table, const Change& change);
  void Count(const Table& table, const Change& change);

  const Model& model_;
  Facts& facts_;
  std::vector<int64_t> sequences_;
  std::vector<Change> changes_;
  std::vector<Facts::Note> notes_;  // Of `changes_`.
  std::vector<std::pair<FactId, Facts::Note>> totals_;
  std::vector<std::pair<size_t, int64_t>> sequence_moves_;  // With the value before.
  size_t bytes_ = 0;
  size_t work_ = 0;
  bool counts_unbuilt_ = false;
};

}  // namespace cellsync

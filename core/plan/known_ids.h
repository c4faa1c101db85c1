// What the planner does about event ids: remembers them, answers repeats, and forgets them.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/plan/entry_builder.h"

namespace cellsync {

class KnownIds {
 public:
  // Two lots can wait to be forgotten. An entry remembers fewer than that, so that forgetting keeps
  // up with any load.
  static constexpr size_t kMostInEntry = 30'000;
  static constexpr size_t kForgottenAtOnce = 20'000;

  KnownIds(Facts& facts, Ledger& ledger, EntryBuilder& builder)
      : facts_(facts), ledger_(ledger), builder_(builder) {}

  // The `seq` of the first event with this id. An id guards until it is forgotten. Records'
  // timestamps play no part: producers' clocks can be anywhere.
  std::optional<uint64_t> FirstSeq(const std::string& id, FactHint hint = {});
  // Nullopt once it is only in PostgreSQL.
  Value FirstOutcome(const std::string& id, uint64_t seq);

  // None for an outcome that Redis gave, since that has been shown.
  CellSet FirstCells(const std::string& id);

  void AskForOutcome(const std::string& id, uint64_t seq) { std::ignore = FirstOutcome(id, seq); }

  // Each adds an event to the entry, with what the ledger has recorded for it.
  void Remember(uint64_t key_hash, FactHint hint, Remembered outcome);
  void Repeat(uint64_t key_hash, Remembered first);

  // For the next entry. `expired` are the oldest remembered, and `owed` what PostgreSQL gave for
  // the repeats that had no outcome at hand.
  void Forget(std::vector<Remembered> expired);
  void Answer(std::vector<Remembered> owed);
  size_t LeftToForget() const { return to_forget_.size(); }
  size_t LeftToAnswer() const { return to_answer_.size(); }

  // At an entry's start.
  void ForgetExpired();
  // Does nothing if it lacks a fact.
  void AnswerOwed();

 private:
  void Know(const Remembered& outcome, FactHint hint = {});

  Facts& facts_;
  Ledger& ledger_;
  EntryBuilder& builder_;
  std::vector<Remembered> to_forget_;
  std::vector<Remembered> to_answer_;
  // Redis may still show ids up to this `seq`, and so may the cache.
  uint64_t forgotten_through_ = 0;
};

}  // namespace cellsync

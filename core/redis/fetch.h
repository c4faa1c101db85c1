// The commands that read a round of facts, and what their replies say.
#pragma once

#include <vector>

#include "core/base/errors.h"
#include "core/keyspace/keys.h"
#include "core/placement/placement.h"
#include "core/plan/facts.h"
#include "core/resp/commands.h"

namespace cellsync {

class Fetch {
 public:
  Fetch(const Model& model, const Placement& placement, std::vector<Read> reads);

  // By server.
  const std::vector<Commands>& Requests() const { return requests_; }
  // A fact whose answer did not fit stays unknown. Returns the server that holds something else in
  // place of a row, if one does.
  std::optional<size_t> Teach(std::vector<Replies> replies, Facts& facts) const;

 private:
  struct Asked {
    size_t server;
    size_t command;
  };

  Commands& On(size_t server);
  void Ask(const Read& read);
  void AskForReferrers(const Read& read);
  void TeachReferrers(const Read& read, std::span<Reply* const> answers, Facts& facts) const;
  // False if the answer is not a row.
  bool TeachFact(const Read& read, std::span<Reply* const> answers, Facts& facts) const;

  const Model& model_;
  const Placement& placement_;
  const Keys keys_;
  const std::vector<Read> reads_;
  std::vector<Commands> requests_;
  std::vector<Asked> asked_;
  std::vector<size_t> ends_;  // In `asked_`, for each read.
};

// One command, whose reply is a counter's total or nil. A sum that is not finite has its whole
// total in Keys::CounterParts.
void AskForTotal(const Keys& keys, const Table& table, const Grouping& counter,
                 const std::string& group, Commands& commands);

}  // namespace cellsync

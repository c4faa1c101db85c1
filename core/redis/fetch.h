// The commands that read a round of facts, and what their replies say.
#pragma once

#include <vector>

#include "core/base/errors.h"
#include "core/keyspace/id_records.h"
#include "core/keyspace/keys.h"
#include "core/placement/placement.h"
#include "core/plan/facts.h"
#include "core/resp/commands.h"

namespace cellsync {

class Fetch {
 public:
  // What one MULTI asks of one server. There are as many as keep each EXEC short.
  struct Request {
    size_t server = 0;
    Commands commands{};
  };

  Fetch(const Model& model, const Placement& placement, std::vector<Read> reads, IdCounts ids = {});

  const std::vector<Read>& Reads() const { return reads_; }
  const std::vector<Request>& Requests() const { return requests_; }
  // Takes the replies by request. A fact whose answer did not fit stays unknown. Returns the
  // request that found something else in place of a row, if one did.
  std::optional<size_t> Teach(std::vector<Replies> replies, Facts& facts) const;

 private:
  struct Asked {
    size_t request;
    size_t command;
  };

  Commands& On(size_t server);
  void Ask(const Read& read);
  void AskForTombstone(const FactId& id);
  void AskForId(const std::string& id);
  void AskForReferrers(const Read& read);
  void AskForMembers(const Read& read);
  void TeachId(const Read& read, const IdDigest& digest, std::span<Reply* const> answers,
               Facts& facts) const;
  void TeachReferrers(const Read& read, std::span<Reply* const> answers, Facts& facts) const;
  // False if the answer is not a row.
  bool TeachFact(const Read& read, std::span<Reply* const> answers, Facts& facts) const;

  const Model& model_;
  const Placement& placement_;
  const Keys keys_;
  const std::vector<Read> reads_;
  const IdCounts id_counts_;
  std::vector<Request> requests_;
  std::vector<std::optional<size_t>> open_requests_;  // By server.
  std::vector<IdDigest> digests_;                     // Of the ids among `reads_`, in their order.
  std::vector<Asked> asked_;
  std::vector<size_t> ends_;  // In `asked_`, for each read.
};

// One command, whose reply is a counter's total or nil. A sum that is not finite has its whole
// total in Keys::CounterParts.
void AskForTotal(const Keys& keys, const Table& table, const Grouping& counter,
                 const std::string& group, Commands& commands);

}  // namespace cellsync

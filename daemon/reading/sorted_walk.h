// Walks a sorted index in order, merging its groups, ranges and cells.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/query/query_plan.h"
#include "daemon/reading/listing.h"

namespace cellsync {

class SortedWalk {
 public:
  // The rows at one place. Redis orders them by bytes, which is not the primary key's order.
  struct Tie {
    Candidates rows;
    bool exact = true;  // Their values are equal, and not only their scores.
  };

  SortedWalk(CacheReader& reader, const Table& table, const Access& access,
             const SortKey& direction);

  // `wanted` says how far to read ahead. No rows: the end.
  Task<StatusOr<Tie>> Next(size_t wanted);
  // In place of walking: how many members its ranges have.
  Task<StatusOr<int64_t>> Count();

 private:
  struct Member {
    Place place;
    std::string text;
  };

  struct Stream {
    size_t server = 0;
    std::string name;
    std::string_view group;
    Range unread;
    std::vector<Member> members{};  // The next one is last.
    bool ended = false;
  };

  std::vector<std::string> Bounds(const Range& range) const;
  void Ask(const Stream& stream, const Range& range, std::optional<size_t> most,
           Commands& commands) const;
  std::vector<Member> Members(Reply reply) const;
  void Take(const Stream& stream, Member member, Candidates& found) const;
  void Queue(Stream& stream);
  Task<Status> Refill(size_t wanted);
  Task<Status> Fill(std::span<Stream* const> streams, size_t wanted);
  Task<StatusOr<Tie>> TakeTie(Place place);
  Task<StatusOr<Tie>> TakeNulls();

  CacheReader& reader_;
  const Table& table_;
  const Access& access_;
  const size_t sort_fields_;  // 0 unless it is a ranking.
  const Type& type_;
  const bool is_by_member_;
  const SortKey direction_;
  std::vector<Stream> streams_;
  // Each stream is in one of these, until it has ended and been read.
  std::multimap<Place, Stream*> by_first_member_;
  std::vector<Stream*> dry_;
  Listing nulls_;
};

}  // namespace cellsync

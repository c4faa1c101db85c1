// How much more the Redis servers can take. One that is past its `maxmemory` takes no entry at all,
// not even one that evicts, so intake has to stop short of that.
#pragma once

#include <deque>

#include "daemon/pipeline/committer.h"

namespace cellsync {

class MemoryWatch : public Pinned {
 public:
  // Shares of `maxmemory`. Early eviction starts at the second, and goes on down to the first.
  static constexpr double kRelieved = 0.80;
  static constexpr double kShort = 0.85;
  static constexpr double kFull = 0.95;

  MemoryWatch(Stores& stores, const Model& model, const Committer& committer)
      : stores_(stores), model_(model), committer_(committer), shares_(stores.followers.size()) {}

  // It calls `on_look` after each look.
  Task<Status> Run(std::function<void()> on_look);
  Signal& Looked() { return looked_; }
  // Returns once a look has begun and ended.
  Task<Status> AwaitLook();

  // In bytes, for the entries that have not been submitted.
  size_t Room() const;
  void NoteSubmitted(const Entry& entry, int64_t offset);
  // Of its `maxmemory`; 0 if it has none.
  double ShareUsed(size_t server) const { return shares_[server]; }
  // While eviction can free nothing, Room is never none, so that events go on for as long as they
  // can.
  void SetHopeless(bool is_hopeless) { is_hopeless_ = is_hopeless; }

 private:
  Task<Status> Look();

  Stores& stores_;
  const Model& model_;
  const Committer& committer_;
  std::vector<double> shares_;
  std::optional<size_t> free_ = 0;  // On the fullest server. Unset: none has a limit.
  // Of the entries that the last look may not have seen, with their offsets.
  std::deque<std::pair<int64_t, size_t>> growths_;
  size_t growth_ = 0;
  bool is_hopeless_ = false;
  uint64_t looks_begun_ = 0;
  uint64_t looks_ended_ = 0;
  Signal hurry_;
  Signal looked_;
};

}  // namespace cellsync

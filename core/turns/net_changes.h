// Turns the inbox's rows into one change for each key. Their order says nothing: a trigger can
// change a row before its earlier change is captured. So equal befores and afters cancel out.
#pragma once

#include <absl/container/inlined_vector.h>

#include <map>

#include "core/journal/entry.h"

namespace cellsync {

class NetChanges {
 public:
  explicit NetChanges(const Model& model) : model_(model) {}

  // `count` is how much more often the row was written than it was replaced.
  void Add(const Table& table, PackedRow row, int64_t count);
  // Unsafe if they do not add up, because a change was not captured.
  StatusOr<std::vector<Change>> Finish() &&;

 private:
  struct Version {
    PackedRow row;
    int64_t count = 0;
  };
  const Model& model_;
  std::map<std::pair<size_t, std::string>, absl::InlinedVector<Version, 2>> versions_;
};

}  // namespace cellsync

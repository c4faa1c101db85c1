// What makes one write depend on another.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "core/flush/dirty.h"

namespace cellsync {

// A row key or a unique value: its table, 0 for the key or else 1 + the unique constraint, and its
// text.
using Resource = std::tuple<size_t, size_t, std::string>;

// What a foreign key refers to, given its text.
inline Resource ParentResource(const ForeignKey& key, std::string text) {
  return {key.parent, key.parent_unique ? *key.parent_unique + 1 : 0, std::move(text)};
}

// Two uses of a resource keep their order unless both only refer to it.
struct Use {
  Resource resource;
  bool changes = false;  // It adds or removes it.
};

void AddUses(const Model& model, const RowWrite& write, std::vector<Use>& uses);

// Where the group of the write at `first` ends: it, and the writes that PostgreSQL makes for it.
size_t GroupEnd(const std::vector<RowWrite>& writes, size_t first);

}  // namespace cellsync

// Makes the replies to one batch of commands from what hiredis's parser finds, with no objects of
// hiredis's own in between.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/resp/commands.h"

namespace cellsync {

// `depth` is the number of arrays that an item is in.
class ReplyBuilder {
 public:
  explicit ReplyBuilder(const Commands& commands)
      : room_(commands.ReplyLimit()), skips_plain_results_(commands.SkipsPlainResults()) {}

  void AddStatus(size_t depth, std::string_view status);
  void AddError(size_t depth, std::string_view error);
  void AddText(size_t depth, std::string_view text);
  void AddInteger(size_t depth, int64_t integer);
  void AddNil(size_t depth);
  void AddArray(size_t depth, size_t elements);

  Replies Take() { return std::exchange(replies_, {}); }

 private:
  Reply& Add(size_t depth, Reply::Shape shape);

  Replies replies_;
  std::vector<Reply*> arrays_;  // The one that is open at each depth.
  std::optional<size_t> room_;  // For more text, if the replies are limited.
  bool skips_plain_results_;
};

}  // namespace cellsync

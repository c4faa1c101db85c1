#include "connectors/redis/reply_builder.h"

#include <algorithm>

namespace cellsync {

using Shape = Reply::Shape;

Reply& ReplyBuilder::Add(size_t depth, Shape shape) {
  Reply& reply = (depth == 0 ? replies_ : arrays_[depth - 1]->elements).emplace_back();
  reply.shape = shape;
  return reply;
}

void ReplyBuilder::AddStatus(size_t depth, std::string_view status) {
  const bool is_skipped = depth == 0 ? status == "QUEUED" : skips_plain_results_;
  if (!is_skipped) Add(depth, Shape::kText).text.append(status);
}

void ReplyBuilder::AddError(size_t depth, std::string_view error) {
  Add(depth, Shape::kError).text.append(error);
}

void ReplyBuilder::AddText(size_t depth, std::string_view text) {
  const bool fits = !room_ || text.size() <= std::max(*room_, Reply::kAlwaysKept);
  if (room_) *room_ -= std::min(*room_, text.size());
  if (fits) {
    Add(depth, Shape::kText).text.append(text);
  } else {
    Add(depth, Shape::kDropped).integer = std::ssize(text);
  }
}

void ReplyBuilder::AddInteger(size_t depth, int64_t integer) {
  if (depth == 0 || !skips_plain_results_) Add(depth, Shape::kInteger).integer = integer;
}

void ReplyBuilder::AddNil(size_t depth) { Add(depth, Shape::kNil); }

void ReplyBuilder::AddArray(size_t depth, size_t elements) {
  // The count is only the server's word.
  constexpr size_t kMostReserved = 65'536;
  Reply& array = Add(depth, Shape::kArray);
  if (!skips_plain_results_) array.elements.reserve(std::min(elements, kMostReserved));
  arrays_.resize(std::max(arrays_.size(), depth + 1));
  arrays_[depth] = &array;
}

}  // namespace cellsync

#include "core/values/row.h"

#include <algorithm>
#include <new>

namespace cellsync {

PackedRow::PackedRow(std::span<const ValueView> values) {
  size_t bytes = sizeof(Block) + (values.size() * sizeof(size_t));
  for (const ValueView& value : values) bytes += value ? value->size() : 0;
  block_ =
      new (operator new(bytes)) Block{.owners = 1, .size = static_cast<uint32_t>(values.size())};
  auto* mark = reinterpret_cast<size_t*>(block_ + 1);
  char* const texts = reinterpret_cast<char*>(mark + values.size());
  char* end = texts;
  for (const ValueView& value : values) {
    if (value) end = std::ranges::copy(*value, end).out;
    *mark++ = (2 * static_cast<size_t>(end - texts)) + (value ? 0 : 1);
  }
}

void PackedRow::Release() {
  // The only owner can skip the atomic write, which would wait for all of its earlier stores.
  if (block_->owners.load(std::memory_order_acquire) == 1 ||
      block_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1)
    operator delete(block_);
}

std::string_view PackedRow::Block::Content() const {
  return {reinterpret_cast<const char*>(Marks()), Texts() + StartOf(size)};
}

ValueViews PackedRow::Views() const {
  ValueViews views(Size());
  for (size_t column = 0; column < views.size(); ++column) views[column] = (*this)[column];
  return views;
}

Row PackedRow::Unpacked() const {
  const ValueViews views = Views();
  return {views.begin(), views.end()};
}

bool PackedRow::operator==(const PackedRow& other) const {
  return block_ == other.block_ ||
         (*this && other && Size() == other.Size() && block_->Content() == other.block_->Content());
}

size_t PackedRow::Bytes() const {
  constexpr size_t kGrain = 16;  // Of the allocator.
  if (block_ == nullptr) return 0;
  return (sizeof(Block) + block_->Content().size() + kGrain - 1) / kGrain * kGrain;
}

}  // namespace cellsync

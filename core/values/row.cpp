#include "core/values/row.h"

#include <algorithm>
#include <limits>
#include <new>

#include "core/base/errors.h"

namespace cellsync {

namespace {

constexpr size_t kLongestInRow = 256;

}  // namespace

PackedRow::PackedRow(std::span<const ValueView> values, const PackedRow& base)
    : block_(Pack(values, base.block_, kLongestInRow)) {}

PackedRow::Block* PackedRow::Pack(std::span<const ValueView> values, const Block* base,
                                  size_t longest_here) {
  size_t bytes = sizeof(Block) + (values.size() * sizeof(Mark));
  for (const ValueView& value : values) {
    if (value) bytes += value->size() <= longest_here ? value->size() : sizeof(void*);
  }
  // Neither PostgreSQL nor Redis can give a value of a gigabyte.
  Require(bytes <= std::numeric_limits<Mark>::max() / kWaysOfHolding);
  auto* block = new (operator new(bytes))
      Block{.owners = 1, .size = static_cast<uint16_t>(values.size()), .has_values_apart = false};
  auto* marks = reinterpret_cast<Mark*>(block + 1);
  char* const texts = reinterpret_cast<char*>(marks + values.size());
  char* end = texts;
  for (size_t column = 0; column < values.size(); ++column) {
    const ValueView& value = values[column];
    const Held held = !value ? kNull : value->size() <= longest_here ? kHere : kApart;
    if (held == kHere) end = CopyText(*value, end);
    if (held == kApart) {
      const Block* apart = HoldApart(*value, base != nullptr ? base->Apart(column) : nullptr);
      std::memcpy(end, static_cast<const void*>(&apart), sizeof(void*));
      end += sizeof(void*);
      block->has_values_apart = true;
    }
    marks[column] = (kWaysOfHolding * static_cast<Mark>(end - texts)) + held;
  }
  return block;
}

const PackedRow::Block* PackedRow::HoldApart(std::string_view value, const Block* before) {
  if (before == nullptr || !SameText(before->Here(0), value))
    return Pack(std::array{ValueView(value)}, nullptr, std::numeric_limits<size_t>::max());
  before->owners.fetch_add(1, std::memory_order_relaxed);
  return before;
}

void PackedRow::Release(const Block* block) {
  // The only owner can skip the atomic write, which would wait for all of its earlier stores.
  if (block->owners.load(std::memory_order_acquire) != 1 &&
      block->owners.fetch_sub(1, std::memory_order_acq_rel) != 1)
    return;
  for (size_t column = 0; block->has_values_apart && column < block->size; ++column) {
    if (const Block* apart = block->Apart(column)) Release(apart);
  }
  operator delete(const_cast<Block*>(block));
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
  if (block_ == other.block_) return true;
  if (!*this || !other || Size() != other.Size()) return false;
  if (!block_->has_values_apart) return block_->Content() == other.block_->Content();
  return std::ranges::equal(Views(), other.Views(), SameText);
}

size_t PackedRow::BytesApartBeyond(const PackedRow& base) const {
  size_t bytes = 0;
  for (size_t column = 0; column < Size(); ++column) {
    const Block* apart = block_->Apart(column);
    if (apart != nullptr && (!base || apart != base.block_->Apart(column))) bytes += apart->Bytes();
  }
  return bytes;
}

}  // namespace cellsync

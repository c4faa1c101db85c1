// A row's values: loose while they are being put together, and packed once they are decided.
#pragma once

#include <absl/container/inlined_vector.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/short_text.h"
#include "core/values/type.h"

namespace cellsync {

using Row = std::vector<Value>;

// These point into a row or a value, and must not outlive it.
using ValueView = std::optional<std::string_view>;
using ValueViews = absl::InlinedVector<ValueView, 16>;

// Quick where both are views of one text, however long it is.
inline bool SameText(ValueView left, ValueView right) {
  if (!left || !right) return !left && !right;
  return IsSameText(*left, *right);
}

// A row, or no row. It never changes, so its copies in the cache, in entries and in dirty state
// share it, also between threads. It takes one allocation, and one more for each large value, which
// the row's later versions share for as long as they keep that value.
class PackedRow {
 public:
  PackedRow() = default;
  explicit PackedRow(std::span<const ValueView> values) : PackedRow(values, PackedRow()) {}
  // `values` may point into `base`, an earlier version of the row.
  PackedRow(std::span<const ValueView> values, const PackedRow& base);
  explicit PackedRow(const Row& row) : PackedRow(ValueViews(row.begin(), row.end())) {}
  PackedRow(const PackedRow& other) : block_(other.block_) {
    if (block_ != nullptr) block_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  PackedRow(PackedRow&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  PackedRow& operator=(PackedRow other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~PackedRow() {
    if (block_ != nullptr) Release(block_);
  }

  explicit operator bool() const { return block_ != nullptr; }
  size_t Size() const { return block_->size; }
  ValueView operator[](size_t column) const { return block_->At(column); }
  ValueViews Views() const;
  Row Unpacked() const;
  // By value. No row equals only no row.
  bool operator==(const PackedRow& other) const;

  // The memory that it takes, and the part of that which it does not share with `base`.
  size_t Bytes() const { return BytesBeyond(PackedRow()); }
  size_t BytesBeyond(const PackedRow& base) const {
    if (block_ == nullptr) return 0;
    return block_->Bytes() + (block_->has_values_apart ? BytesApartBeyond(base) : 0);
  }
  const void* Address() const { return block_; }

 private:
  friend class RowView;

  enum Held : uint8_t { kHere, kNull, kApart, kWaysOfHolding = 4 };

  // Followed by a mark for each value, and then by their texts. A mark is the offset at which the
  // text ends, times kWaysOfHolding, plus how the value is held. In place of a value that is held
  // apart stands the address of a block of that value alone.
  using Mark = uint32_t;
  struct Block {
    mutable std::atomic<uint32_t> owners;
    uint16_t size;
    bool has_values_apart;

    const Mark* Marks() const { return reinterpret_cast<const Mark*>(this + 1); }
    const char* Texts() const { return reinterpret_cast<const char*>(Marks() + size); }
    size_t StartOf(size_t column) const {
      return column == 0 ? 0 : Marks()[column - 1] / kWaysOfHolding;
    }
    std::string_view Content() const {
      return {reinterpret_cast<const char*>(Marks()), Texts() + StartOf(size)};
    }
    size_t Bytes() const {
      constexpr size_t kGrain = 16;  // Of the allocator.
      return (sizeof(Block) + Content().size() + kGrain - 1) / kGrain * kGrain;
    }
    // Null unless the value is held apart.
    const Block* Apart(size_t column) const {
      const Block* apart = nullptr;
      if (Marks()[column] % kWaysOfHolding == kApart)
        std::memcpy(static_cast<void*>(&apart), Texts() + StartOf(column), sizeof(void*));
      return apart;
    }
    ValueView At(size_t column) const {
      if (Marks()[column] % kWaysOfHolding == kNull) return std::nullopt;
      if (const Block* apart = Apart(column)) return apart->Here(0);
      return Here(column);
    }
    std::string_view Here(size_t column) const {
      return {Texts() + StartOf(column), StartOf(column + 1) - StartOf(column)};
    }
  };

  static Block* Pack(std::span<const ValueView> values, const Block* base, size_t longest_here);
  static const Block* HoldApart(std::string_view value, const Block* before);
  static void Release(const Block* block);
  size_t BytesApartBeyond(const PackedRow& base) const;

  const Block* block_ = nullptr;
};

// Reads a row of either kind, or stands for no row.
class RowView {
 public:
  RowView() = default;
  RowView(const Row& row) : loose_(&row) {}
  RowView(const PackedRow& row) : packed_(row.block_) {}

  explicit operator bool() const { return packed_ != nullptr || loose_ != nullptr; }
  ValueView operator[](size_t column) const {
    return packed_ != nullptr ? packed_->At(column) : ValueView((*loose_)[column]);
  }

 private:
  const PackedRow::Block* packed_ = nullptr;
  const Row* loose_ = nullptr;
};

}  // namespace cellsync

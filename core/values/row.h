// A row's values: loose while they are being put together, and packed once they are decided.
#pragma once

#include <absl/container/inlined_vector.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/values/type.h"

namespace cellsync {

using Row = std::vector<Value>;

// These point into a row or a value, and must not outlive it.
using ValueView = std::optional<std::string_view>;
using ValueViews = absl::InlinedVector<ValueView, 16>;

// A row in one allocation, or no row. It never changes, so its copies in the cache, in entries and
// in dirty state share it, also between threads.
class PackedRow {
 public:
  PackedRow() = default;
  explicit PackedRow(std::span<const ValueView> values);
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
    if (block_ != nullptr) Release();
  }

  explicit operator bool() const { return block_ != nullptr; }
  size_t Size() const { return block_->size; }
  ValueView operator[](size_t column) const { return block_->At(column); }
  ValueViews Views() const;
  Row Unpacked() const;
  // By value. No row equals only no row.
  bool operator==(const PackedRow& other) const;

  // The memory that it takes.
  size_t Bytes() const;
  const void* Address() const { return block_; }

 private:
  friend class RowView;

  // Followed by a mark for each value, and then by their texts. A mark is twice the offset at which
  // the text ends, plus one for NULL.
  struct alignas(size_t) Block {
    mutable std::atomic<uint32_t> owners;
    uint32_t size;

    const size_t* Marks() const { return reinterpret_cast<const size_t*>(this + 1); }
    const char* Texts() const { return reinterpret_cast<const char*>(Marks() + size); }
    size_t StartOf(size_t column) const { return column == 0 ? 0 : Marks()[column - 1] / 2; }
    std::string_view Content() const;
    ValueView At(size_t column) const {
      if (Marks()[column] % 2 == 1) return std::nullopt;
      return std::string_view(Texts() + StartOf(column), StartOf(column + 1) - StartOf(column));
    }
  };

  void Release();

  Block* block_ = nullptr;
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

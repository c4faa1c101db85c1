// The journal omits those values of a large row that an entry does not change, and that no key,
// constraint or index is made of. A follower that needs them has them itself.
#pragma once

#include <functional>

#include "core/journal/entry.h"

namespace cellsync {

// Stands for such a value. No text holds a NUL.
constexpr std::string_view kOmitted("\0", 1);

// `row`, with what it omits taken from `known`, another version of it.
PackedRow Filled(const PackedRow& row, const PackedRow& known);

// Redis holds rows of some layouts as one text, which cannot be written without all of its values.
// Whether this is a row's first change in its entry, and lacks some for that.
bool NeedsStoredRow(const Model& model, const Change& change);

// `stored` gives the row before such a change, or no row to leave it as it is.
Entry Filled(const Model& model, Entry entry,
             const std::function<PackedRow(const Change&)>& stored);

}  // namespace cellsync

#pragma once

#include <string>

#include "core/base/errors.h"
#include "core/journal/entry.h"
#include "core/journal/turn.h"

namespace cellsync {

// A row that takes more than `whole_row_bytes` is stored in part, as omitted.h says.
std::string EncodeEntry(const Model& model, const Entry& entry, size_t whole_row_bytes);
StatusOr<Entry> DecodeEntry(const Model& model, const std::string& bytes);

std::string EncodeTurnEvents(const TurnEvents& events);
StatusOr<TurnEvents> DecodeTurnEvents(const std::string& bytes);

}  // namespace cellsync

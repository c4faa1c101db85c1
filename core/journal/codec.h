#pragma once

#include <string>

#include "core/base/errors.h"
#include "core/journal/entry.h"

namespace cellsync {

std::string EncodeEntry(const Entry& entry);
StatusOr<Entry> DecodeEntry(const Model& model, const std::string& bytes);

}  // namespace cellsync

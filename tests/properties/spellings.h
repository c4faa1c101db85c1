#pragma once

#include <string>

#include "tests/properties/oracle.h"

namespace cellsync {

// Text in a form that the manual lists for the type. Its value may still be out of range.
std::string Spelling(Dice& dice, const Type& type);

// The same with one character added, removed or changed.
std::string Misspelling(Dice& dice, const Type& type);

}  // namespace cellsync

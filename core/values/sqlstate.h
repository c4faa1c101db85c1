// PostgreSQL's codes for the ways in which a value can be wrong.
#pragma once

#include <string>
#include <string_view>

#include "core/base/errors.h"

namespace cellsync {

namespace sqlstate {
constexpr std::string_view kTooLong = "22001";
constexpr std::string_view kOutOfRange = "22003";
constexpr std::string_view kTimeSyntax = "22007";
constexpr std::string_view kTimeOutOfRange = "22008";
constexpr std::string_view kSequenceRunOut = "2200H";
constexpr std::string_view kDivisionByZero = "22012";
constexpr std::string_view kIntervalOutOfRange = "22015";
constexpr std::string_view kNulInText = "22021";
constexpr std::string_view kBadHex = "22023";
constexpr std::string_view kSyntax = "22P02";
constexpr std::string_view kNulInJson = "22P05";
constexpr std::string_view kNoSuchOperator = "42883";
constexpr std::string_view kGeneratedAlways = "428C9";
}  // namespace sqlstate

Status WithSqlstate(std::string_view state, Status status);
// Most errors in values are of syntax, so that needs no mention.
std::string SqlstateOf(const Status& status);

// The text with a 1 for each run of digits. If only this can be read, a number was too large.
std::string WithSmallNumbers(std::string_view text);

}  // namespace cellsync

// Comparing, converting and combining values that are not NULL.
#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>

#include "core/base/errors.h"
#include "core/values/number.h"
#include "core/values/type.h"

namespace cellsync {

enum class Comparison : uint8_t { kEq, kNe, kLt, kLte, kGt, kGte };

// What PostgreSQL's answer depends on, besides the values.
struct SessionRules {
  absl::TimeZone zone = absl::UTCTimeZone();
  bool has_infinite_intervals = false;
};

// Whether going from one to the other takes the session's time zone.
bool CrossesZones(const Type& from, const Type& to);

// Negative, zero or positive. Text is compared as COLLATE "C"; JSON only tells equal from not.
int Compare(const Type& type, std::string_view left, std::string_view right);
// Dates and timestamps can be of two types.
int Compare(const Type& left_type, std::string_view left, const Type& right_type,
            std::string_view right, const SessionRules& session);
// As ORDER BY does, so these two can be NULL.
int CompareForSort(const Type& type, const Value& left, const Value& right, bool descending,
                   bool nulls_first);
// An order for sorting and searching.
bool NullFirst(const Type& type, const Value& left, const Value& right);
bool Holds(Comparison comparison, int order);
// The comparison with its operands swapped.
Comparison Mirrored(Comparison comparison);

// The type in which the two can be compared, if there is one.
std::optional<Type> CommonType(const Type& left, const Type& right);

bool CanCast(const Type& from, const Type& to);
// With assignment rules: text that is too long is an error.
StatusOr<std::string> Cast(const Type& from, const Type& to, std::string_view value,
                           const SessionRules& session = {});

// The type of `left operation right`, if cellsync can work it out.
std::optional<Type> ResultType(const Type& left, Arithmetic operation, const Type& right);
StatusOr<std::string> Combine(const Type& left_type, std::string_view left, Arithmetic operation,
                              const Type& right_type, std::string_view right,
                              const SessionRules& session = {});

// How lower() and upper() treat letters, which depends on the collation.
enum class CaseRules : uint8_t {
  kUnknown,
  kAscii,      // "C"
  kPerLetter,  // The C library's UTF-8 locales.
  kUnicode,    // ICU
};

std::string Lower(CaseRules rules, std::string_view text);
std::string Upper(CaseRules rules, std::string_view text);

}  // namespace cellsync

// Errors are named for what the caller does about them.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <source_location>
#include <string>
#include <string_view>
#include <utility>

namespace cellsync {

using absl::OkStatus;
using absl::Status;
using absl::StatusOr;

// The input is wrong: reject the event, or exit 2.
template <typename... Args>
Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(fmt::format(format, std::forward<Args>(args)...));
}

// The input is past a stated limit: reject the event as `too_large`, or exit 2.
template <typename... Args>
Status TooLarge(fmt::format_string<Args...> format, Args&&... args) {
  return absl::ResourceExhaustedError(fmt::format(format, std::forward<Args>(args)...));
}

// cellsync cannot tell what PostgreSQL would give: hand the event over.
template <typename... Args>
Status Unsure(fmt::format_string<Args...> format, Args&&... args) {
  return absl::UnimplementedError(fmt::format(format, std::forward<Args>(args)...));
}

// A server cannot be used just now: try again.
template <typename... Args>
Status Unavailable(fmt::format_string<Args...> format, Args&&... args) {
  return absl::UnavailableError(fmt::format(format, std::forward<Args>(args)...));
}

// The same, where it is certain that nothing was done: get on with other work, and try again later.
template <typename... Args>
Status Postponed(fmt::format_string<Args...> format, Args&&... args) {
  return absl::DeadlineExceededError(fmt::format(format, std::forward<Args>(args)...));
}

// A store is not where this term left it: drop everything and start a new term.
template <typename... Args>
Status Surprise(fmt::format_string<Args...> format, Args&&... args) {
  return absl::AbortedError(fmt::format(format, std::forward<Args>(args)...));
}

// Going on could lose data, and only a person can mend it: stop.
template <typename... Args>
Status Unsafe(fmt::format_string<Args...> format, Args&&... args) {
  return absl::FailedPreconditionError(fmt::format(format, std::forward<Args>(args)...));
}

// PostgreSQL would not take the data, and would say the same again: park the row, or reject the
// event.
template <typename... Args>
Status Refused(fmt::format_string<Args...> format, Args&&... args) {
  return absl::OutOfRangeError(fmt::format(format, std::forward<Args>(args)...));
}

// The command worked and its answer is no: exit 1.
template <typename... Args>
Status AnswerIsNo(fmt::format_string<Args...> format, Args&&... args) {
  return absl::NotFoundError(fmt::format(format, std::forward<Args>(args)...));
}

inline bool IsInvalid(const Status& status) { return absl::IsInvalidArgument(status); }
inline bool IsTooLarge(const Status& status) { return absl::IsResourceExhausted(status); }
inline bool IsUnsure(const Status& status) { return absl::IsUnimplemented(status); }
inline bool IsPostponed(const Status& status) { return absl::IsDeadlineExceeded(status); }
inline bool IsRefusal(const Status& status) { return absl::IsOutOfRange(status); }
inline bool IsAnswerNo(const Status& status) { return absl::IsNotFound(status); }
inline bool IsSurprise(const Status& status) { return absl::IsAborted(status); }
inline bool IsUnsafe(const Status& status) { return absl::IsFailedPrecondition(status); }

inline std::string_view Message(const Status& status) {
  return {status.message().data(), status.message().size()};
}

inline const Status& StatusOf(const Status& status) { return status; }
template <typename T>
const Status& StatusOf(const StatusOr<T>& result) {
  return result.status();
}

// The same error, as "`context`: message".
Status Within(std::string_view context, const Status& status);

[[noreturn]] void ReportBug(std::source_location where);

// For bugs, never for outside input. Stays on in release builds.
inline void Require(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) ReportBug(where);
}

}  // namespace cellsync

#define CELLSYNC_PASTE_TOKENS(a, b) a##b
#define CELLSYNC_PASTE(a, b) CELLSYNC_PASTE_TOKENS(a, b)
#define CELLSYNC_UNIQUE CELLSYNC_PASTE(result_, __COUNTER__)

// NOLINTBEGIN(bugprone-macro-parentheses): `leave` is a keyword and `target` may be a declaration.
#define CELLSYNC_TRY(leave, status, expression) \
  do {                                          \
    ::absl::Status status = (expression);       \
    if (!status.ok()) leave status;             \
  } while (false)

#define CELLSYNC_ASSIGN(leave, result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) leave result.status();                 \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define RETURN_IF_ERROR(expression) CELLSYNC_TRY(return, CELLSYNC_UNIQUE, expression)
#define ASSIGN_OR_RETURN(target, expression) \
  CELLSYNC_ASSIGN(return, CELLSYNC_UNIQUE, target, expression)
#define CO_RETURN_IF_ERROR(expression) CELLSYNC_TRY(co_return, CELLSYNC_UNIQUE, expression)
#define CO_ASSIGN_OR_RETURN(target, expression) \
  CELLSYNC_ASSIGN(co_return, CELLSYNC_UNIQUE, target, expression)

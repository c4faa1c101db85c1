#include "daemon/stores/visitors.h"

namespace cellsync {
namespace {

// So that a stream of sessions cannot keep the turn open.
constexpr absl::Duration kAdmission = absl::Milliseconds(50);
constexpr absl::Duration kShortestPause = absl::Milliseconds(1);
constexpr absl::Duration kLongestPause = absl::Milliseconds(20);

bool IsHosting(const Visitor& visitor) { return visitor.is_host && visitor.IsInside(); }

}  // namespace

Task<Status> DrainTurn(Scope& scope, Database& database, uint64_t turn,
                       const VisitorListener& listener) {
  const absl::Duration began = scope.Clock().Elapsed();
  for (bool admits = true;;) {
    CO_ASSIGN_OR_RETURN(const std::vector<Visitor> visitors,
                        co_await Persist(scope, [&] { return database.ReadVisitors(); }));
    if (!listener(visitors)) co_return OkStatus();
    const absl::Duration elapsed = scope.Clock().Elapsed() - began;
    const bool expects_more =
        std::ranges::any_of(visitors, IsHosting) ||
        (elapsed < kAdmission && std::ranges::any_of(visitors, &Visitor::IsWaiting));
    if (admits && !expects_more) {
      CO_RETURN_IF_ERROR(co_await Persist(scope, [&] { return database.StopAdmitting(turn); }));
      admits = false;
      continue;
    }
    if (!admits && std::ranges::none_of(visitors, &Visitor::IsInside)) co_return OkStatus();
    CO_RETURN_IF_ERROR(
        co_await scope.Sleep(std::clamp(elapsed / 4, kShortestPause, kLongestPause)));
  }
}

}  // namespace cellsync

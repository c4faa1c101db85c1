#include "daemon/pipeline/memory_watch.h"

#include "core/redis/growth.h"

namespace cellsync {
namespace {

constexpr absl::Duration kUsualPause = absl::Milliseconds(250);
constexpr absl::Duration kLeastPause = absl::Milliseconds(3);
constexpr size_t kRoomWithoutHope = size_t{256} << 10U;

}  // namespace

Task<Status> MemoryWatch::Run(std::function<void()> on_look) {
  for (;;) {
    CO_RETURN_IF_ERROR(co_await Persist(stores_.scope, [this] { return Look(); }));
    on_look();
    CO_RETURN_IF_ERROR(co_await stores_.scope.Sleep(kLeastPause));
    if (growth_ <= free_.value_or(SIZE_MAX) / 2)
      CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(hurry_, kUsualPause));
  }
}

Task<Status> MemoryWatch::Look() {
  const uint64_t look = ++looks_begun_;
  const int64_t applied = committer_.Applied().offset;
  const Commands ask{"INFO", "memory"};
  std::optional<size_t> least_free;
  for (const auto& follower : stores_.followers) {
    if (stores_.out.contains(follower->Server())) {
      shares_[follower->Server()] = 0;
      continue;
    }
    CO_ASSIGN_OR_RETURN(const Replies info, co_await follower->Reader().Send(ask));
    const double limit = ToNumber<double>(InfoField(info[0].text, "maxmemory")).value_or(0);
    const double used = ToNumber<double>(InfoField(info[0].text, "used_memory")).value_or(0);
    shares_[follower->Server()] = limit > 0 ? used / limit : 0;
    if (limit > 0)
      least_free = std::min(least_free.value_or(SIZE_MAX),
                            static_cast<size_t>(std::max((kFull * limit) - used, 0.0)));
  }
  free_ = least_free;
  for (; !growths_.empty() && growths_.front().first <= applied; growths_.pop_front())
    growth_ -= growths_.front().second;
  looks_ended_ = look;
  looked_.Notify();
  co_return OkStatus();
}

Task<Status> MemoryWatch::AwaitLook() {
  for (const uint64_t look = looks_begun_ + 1; looks_ended_ < look;) {
    hurry_.Notify();
    CO_RETURN_IF_ERROR(co_await stores_.scope.Wait(looked_, kLeastPause));
  }
  co_return OkStatus();
}

size_t MemoryWatch::Room() const {
  if (!free_) return SIZE_MAX;
  return std::max(*free_ - std::min(*free_, growth_), is_hopeless_ ? kRoomWithoutHope : 0);
}

void MemoryWatch::NoteSubmitted(const Entry& entry, int64_t offset) {
  if (!free_) return;
  growth_ += growths_.emplace_back(offset, GrowthOf(model_, entry)).second;
  if (growth_ > *free_ / 2) hurry_.Notify();
}

}  // namespace cellsync

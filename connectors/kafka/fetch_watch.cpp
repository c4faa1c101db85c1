#include "connectors/kafka/fetch_watch.h"

#include <algorithm>

namespace cellsync {
namespace {

// Kafka's numbers for its requests. A client asks for metadata after each error of a partition, and
// for the versions on each new connection.
constexpr int16_t kFetch = 1;
constexpr int16_t kMetadata = 3;
constexpr int16_t kApiVersions = 18;

constexpr absl::Duration kSlack = absl::Milliseconds(250);
// Where every fetch is slow, reading must still get past the records that it reads again.
constexpr int kExcusedFetches = 3;

}  // namespace

void FetchWatch::Restart(absl::Duration longest_wait) {
  const std::lock_guard lock(mutex_);
  usual_gap_ = longest_wait + kSlack;
  last_fetches_.clear();
  has_doubt_ = false;
  fetches_ = 0;
}

void FetchWatch::NoteResponse(int32_t broker, int16_t api, bool failed, absl::Duration now) {
  const std::lock_guard lock(mutex_);
  if (api == kFetch && !failed) return NoteFetch(broker, now);
  const bool reconnects = (api == kFetch || api == kApiVersions) && last_fetches_.contains(broker);
  if (reconnects || (api == kMetadata && !last_fetches_.empty())) has_doubt_ = true;
}

void FetchWatch::NoteFetch(int32_t broker, absl::Duration now) {
  absl::Duration& last = last_fetches_.try_emplace(broker, now).first->second;
  const absl::Duration gap = now - std::exchange(last, now);
  const bool is_excused =
      ++fetches_ <= kExcusedFetches * std::ssize(last_fetches_) && gap <= 2 * doubted_gap_;
  if (gap <= usual_gap_ || is_excused) return;
  has_doubt_ = true;
  doubted_gap_ = gap;
}

bool FetchWatch::HasDoubt() const {
  const std::lock_guard lock(mutex_);
  return has_doubt_;
}

}  // namespace cellsync

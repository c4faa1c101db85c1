// librdkafka 2.0 goes on by offset through a topic that was made anew, or cut short and filled
// again. Neither can happen unseen between two fetches that follow each other closely on one
// connection, so this watches the client's traffic for anything else. Any thread may call it.
#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace cellsync {

class FetchWatch {
 public:
  // For when reading starts over. A broker holds a fetch back for `longest_wait` at most.
  void Restart(absl::Duration longest_wait);
  void NoteResponse(int32_t broker, int16_t api, bool failed, absl::Duration now);
  bool HasDoubt() const;

 private:
  void NoteFetch(int32_t broker, absl::Duration now);

  mutable std::mutex mutex_;
  absl::Duration usual_gap_;
  std::map<int32_t, absl::Duration> last_fetches_;  // By broker, since the restart.
  bool has_doubt_ = false;
  absl::Duration doubted_gap_;
  int fetches_ = 0;  // Since the restart.
};

}  // namespace cellsync

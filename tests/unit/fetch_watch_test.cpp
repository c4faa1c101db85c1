#include "connectors/kafka/fetch_watch.h"

#include <gmock/gmock.h>

namespace cellsync {
namespace {

constexpr int16_t kFetch = 1;
constexpr int16_t kMetadata = 3;
constexpr int16_t kApiVersions = 18;

class FetchWatchTest : public testing::Test {
 protected:
  FetchWatchTest() { Restart(); }

  void Restart() { watch.Restart(absl::Milliseconds(100)); }

  // Returns whether there is doubt after it.
  bool Respond(int16_t api, int64_t millis_later, int32_t broker = 1) {
    watch.NoteResponse(broker, api, false, now += absl::Milliseconds(millis_later));
    return watch.HasDoubt();
  }

  FetchWatch watch;
  absl::Duration now;
};

TEST_F(FetchWatchTest, TrustsFetchesThatFollowEachOtherClosely) {
  EXPECT_FALSE(Respond(kMetadata, 0));
  for (int i = 0; i < 10; ++i) EXPECT_FALSE(Respond(kFetch, 100));
  EXPECT_FALSE(Respond(kApiVersions, 0, 2));
  EXPECT_TRUE(Respond(kFetch, 1000));
}

TEST_F(FetchWatchTest, DoubtsANewConnectionOrLeader) {
  for (const int16_t api : {kMetadata, kApiVersions}) {
    Restart();
    EXPECT_FALSE(Respond(kFetch, 1));
    EXPECT_TRUE(Respond(api, 1));
  }
}

TEST_F(FetchWatchTest, LetsReadingGetOnWhereEveryFetchIsSlow) {
  Respond(kFetch, 1000);
  EXPECT_TRUE(Respond(kFetch, 1000));
  Restart();
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(Respond(kFetch, 1000));
  EXPECT_TRUE(Respond(kFetch, 1000));
}

}  // namespace
}  // namespace cellsync

#include "core/resp/commands.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace cellsync {
namespace {

TEST(Commands, WordsOfEveryLengthAreEncodedAsRedisReadsThem) {
  for (size_t length = 0; length <= 1100; ++length) {
    const std::string word(length, '\n');
    Arguments more;
    more.Add(word);
    Commands commands{"GET", word};
    commands.Add({"GET"}, more);
    const std::string expected = fmt::format("*2\r\n$3\r\nGET\r\n${}\r\n{}\r\n", length, word);
    ASSERT_EQ(commands.Encoded(0), expected);
    ASSERT_EQ(commands.Encoded(1), expected);
    ASSERT_THAT(commands.Words(1), testing::ElementsAre("GET", word));
  }
}

}  // namespace
}  // namespace cellsync

#include "daemon/terminal/event_splitter.h"

#include <gmock/gmock.h>

namespace cellsync {
namespace {

using testing::ElementsAre;

// A byte at a time, since a piece can end anywhere. Such as "2 {}", with the line first.
std::vector<std::string> Split(std::string_view text) {
  EventSplitter splitter;
  Status status;
  for (size_t i = 0; i < text.size() && status.ok(); ++i) status = splitter.Add(text.substr(i, 1));
  status.Update(splitter.End());
  std::vector<std::string> events;
  for (const EventText& event : splitter.Take())
    events.push_back(fmt::format("{} {}", event.line, event.text));
  if (!status.ok()) events.emplace_back("error");
  return events;
}

TEST(EventSplitter, TakesLinesAndEventsOfSeveralLines) {
  EXPECT_THAT(Split("\xEF\xBB\xBF{\"a\": \"}\\\"{\"}\r\n\r\n{\n  \"b\": [\n    {}\n  ]\n}\n{}"),
              ElementsAre("1 {\"a\": \"}\\\"{\"}", "3 {\n  \"b\": [\n    {}\n  ]\n}", "8 {}"));
}

TEST(EventSplitter, KeepsTheOpsOfAnUnindentedEventTogether) {
  EXPECT_THAT(Split("{\"ops\": [\n{},\n{}\n]}\n"), ElementsAre("1 {\"ops\": [\n{},\n{}\n]}"));
}

TEST(EventSplitter, TakesArraysApart) {
  EXPECT_THAT(Split("[{\"a\": [1]},\n {}]\n[]\n[\n]\n{}"),
              ElementsAre("1 {\"a\": [1]}", "2 {}", "6 {}"));
  EXPECT_THAT(Split("[{}, 1]"), ElementsAre("1 {}", "error"));
  EXPECT_THAT(Split("[{}, {"), ElementsAre("1 {}", "error"));
}

TEST(EventSplitter, ABrokenLineTakesNoOtherWithIt) {
  for (const std::string broken :
       {"{", "{\"a\": 1", "{\"a\":", "{\"a\": [", "{\"a", "[1", "[1]", "junk"}) {
    EXPECT_THAT(Split(broken + "\n{}\n{}"), ElementsAre("1 " + broken, "2 {}", "3 {}"));
    EXPECT_THAT(Split(broken + "\n{}"), ElementsAre("1 " + broken, "2 {}"));
  }
}

TEST(EventSplitter, ABrokenEventKeepsItsOps) {
  EXPECT_THAT(Split("{\n  \"ops\": [\n    {}\n{}"),
              ElementsAre("1 {\n  \"ops\": [\n    {}", "4 {}"));
}

}  // namespace
}  // namespace cellsync

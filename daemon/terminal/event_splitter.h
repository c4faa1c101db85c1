// Finds the events in text that arrives in pieces: JSON Lines, events of several lines each, or
// JSON arrays of events. It only finds where each ends, so a broken one is passed on to be
// rejected, and takes no other with it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/errors.h"

namespace cellsync {

struct EventText {
  int64_t line = 0;  // Where it starts.
  std::string text;
};

class EventSplitter {
 public:
  static constexpr size_t kMaxEventBytes = size_t{32} << 20U;

  // An error is about the line that Line() then gives.
  Status Add(std::string_view piece);
  Status End();
  std::vector<EventText> Take() { return std::exchange(events_, {}); }
  int64_t Line() const { return line_; }

 private:
  enum class State : uint8_t {
    kBetweenEvents,
    kInLine,
    kAtNextLine,  // Of an event whose brackets are still open.
    kAfterBracket,
    kBetweenElements,
    kInElement,
  };

  Status Read(char byte);
  void ReadBetweenEvents(char byte);
  void ReadInLine(char byte);
  void ReadAtNextLine(char byte);
  Status ReadAfterBracket(char byte);
  Status ReadBetweenElements(char byte);

  void Begin(State state, char byte);
  void Append(char byte);
  void Emit();
  void EmitUnfinished();

  State state_ = State::kBetweenEvents;
  int64_t line_ = 1;
  size_t column_ = 0;
  std::vector<EventText> events_;

  // Of the event that is being read.
  EventText event_;
  size_t indentation_ = 0;
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  char last_token_ = 0;
  // Where its last line starts, if that would be an event of its own were this one cut short.
  size_t doubtful_start_ = 0;
  int64_t doubtful_line_ = 0;
};

}  // namespace cellsync

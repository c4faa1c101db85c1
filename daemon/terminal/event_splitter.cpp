#include "daemon/terminal/event_splitter.h"

#include <absl/strings/ascii.h>

namespace cellsync {
namespace {

bool IsOneOf(char byte, std::string_view choices) {
  return choices.find(byte) != std::string_view::npos;
}

bool IsSpace(char byte) { return absl::ascii_isspace(static_cast<unsigned char>(byte)); }

}  // namespace

Status EventSplitter::Add(std::string_view piece) {
  for (const char byte : piece) {
    RETURN_IF_ERROR(Read(byte));
    line_ += byte == '\n' ? 1 : 0;
    column_ = byte == '\n' ? 0 : column_ + 1;
  }
  if (event_.text.size() > kMaxEventBytes)
    return Invalid("the event is longer than {} bytes", kMaxEventBytes);
  return OkStatus();
}

Status EventSplitter::End() {
  if (state_ == State::kBetweenElements || state_ == State::kInElement)
    return Invalid("the array of events has no end");
  if (state_ == State::kBetweenEvents) return OkStatus();
  depth_ > 0 ? EmitUnfinished() : Emit();
  return OkStatus();
}

Status EventSplitter::Read(char byte) {
  switch (state_) {
    case State::kBetweenEvents: ReadBetweenEvents(byte); break;
    case State::kInLine: ReadInLine(byte); break;
    case State::kAtNextLine: ReadAtNextLine(byte); break;
    case State::kAfterBracket: return ReadAfterBracket(byte);
    case State::kBetweenElements: return ReadBetweenElements(byte);
    case State::kInElement:
      Append(byte);
      if (depth_ > 0) break;
      Emit();
      state_ = State::kBetweenElements;
  }
  return OkStatus();
}

void EventSplitter::ReadBetweenEvents(char byte) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (!IsSpace(byte) && !IsOneOf(byte, kByteOrderMark))
    Begin(byte == '[' ? State::kAfterBracket : State::kInLine, byte);
}

void EventSplitter::ReadInLine(char byte) {
  if (byte != '\n') return Append(byte);
  if (depth_ <= 0) return Emit();
  if (in_string_ || !event_.text.starts_with('{')) return EmitUnfinished();
  Append(byte);
  state_ = State::kAtNextLine;
}

void EventSplitter::ReadAtNextLine(char byte) {
  if (IsSpace(byte)) return Append(byte);
  const bool surely_goes_on = column_ > indentation_ || IsOneOf(byte, "\"}]");
  if (!surely_goes_on && !IsOneOf(last_token_, "[,:")) {
    EmitUnfinished();
    return ReadBetweenEvents(byte);
  }
  doubtful_start_ = surely_goes_on ? 0 : event_.text.size();
  doubtful_line_ = line_;
  state_ = State::kInLine;
  Append(byte);
}

Status EventSplitter::ReadAfterBracket(char byte) {
  if (byte == '{' || byte == ']') {
    state_ = State::kBetweenElements;
    return ReadBetweenElements(byte);
  }
  if (IsSpace(byte)) {
    Append(byte);
  } else if (line_ > event_.line) {
    Emit();
    ReadBetweenEvents(byte);
  } else {
    state_ = State::kInLine;
    Append(byte);
  }
  return OkStatus();
}

Status EventSplitter::ReadBetweenElements(char byte) {
  if (byte == '{') {
    Begin(State::kInElement, byte);
  } else if (byte == ']') {
    state_ = State::kBetweenEvents;
  } else if (byte != ',' && !IsSpace(byte)) {
    return Invalid("the array holds something other than events");
  }
  return OkStatus();
}

void EventSplitter::Begin(State state, char byte) {
  state_ = state;
  event_ = {.line = line_, .text = ""};
  // A byte order mark is no indentation.
  indentation_ = line_ == 1 ? 0 : column_;
  depth_ = 0;
  in_string_ = escaped_ = false;
  doubtful_start_ = 0;
  Append(byte);
}

void EventSplitter::Append(char byte) {
  event_.text += byte;
  if (in_string_) {
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
  } else if (!IsSpace(byte)) {
    last_token_ = byte;
    in_string_ = byte == '"';
    if (byte == '{' || byte == '[') ++depth_;
    if (byte == '}' || byte == ']') --depth_;
  }
}

void EventSplitter::Emit() {
  event_.text.erase(event_.text.find_last_not_of("\r\n") + 1);
  events_.push_back(std::exchange(event_, {}));
  state_ = State::kBetweenEvents;
}

void EventSplitter::EmitUnfinished() {
  if (doubtful_start_ == 0) return Emit();
  EventText next{.line = doubtful_line_, .text = event_.text.substr(doubtful_start_)};
  event_.text.resize(doubtful_start_);
  Emit();
  event_ = std::move(next);
  Emit();
}

}  // namespace cellsync

// The events in a file as people save it, with a byte order mark, CRs or blank lines.
#pragma once

#include <string>
#include <vector>

#include "core/base/errors.h"
#include "daemon/terminal/event_splitter.h"

namespace cellsync {

class EventInput {
 public:
  // "-" is standard input.
  explicit EventInput(std::string path) : path_(std::move(path)) {}
  ~EventInput();
  EventInput(const EventInput&) = delete;
  EventInput& operator=(const EventInput&) = delete;

  Status Open();
  // Waits a short while at most, so the result can be empty before the end.
  StatusOr<std::vector<EventText>> Read();
  bool AtEnd() const { return at_end_; }

  std::string Name() const { return path_ == "-" ? "stdin" : path_; }
  int64_t BytesRead() const { return bytes_read_; }
  // 0 for a pipe.
  int64_t Size() const { return size_; }

 private:
  const std::string path_;
  int file_ = -1;
  bool at_end_ = false;
  int64_t size_ = 0;
  int64_t bytes_read_ = 0;
  EventSplitter splitter_;
};

}  // namespace cellsync

// The lines of a file as people save them: without a byte order mark, CRs or blank lines.
#pragma once

#include <string>
#include <vector>

#include "core/base/errors.h"

namespace cellsync {

class LineReader {
 public:
  static constexpr size_t kMaxLineBytes = size_t{32} << 20U;

  struct Line {
    int64_t number = 0;
    std::string text;
  };

  // "-" is standard input.
  explicit LineReader(std::string path) : path_(std::move(path)) {}
  ~LineReader();
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;

  Status Open();
  // Waits a short while at most, so the result can be empty before the end.
  StatusOr<std::vector<Line>> Read();
  bool AtEnd() const { return at_end_; }

  std::string Name() const { return path_ == "-" ? "stdin" : path_; }
  int64_t BytesRead() const { return bytes_read_; }
  // 0 for a pipe.
  int64_t Size() const { return size_; }

 private:
  Status EndLine(std::vector<Line>& lines);

  const std::string path_;
  int file_ = -1;
  bool at_end_ = false;
  int64_t size_ = 0;
  int64_t bytes_read_ = 0;
  int64_t number_ = 0;
  std::string partial_;
};

}  // namespace cellsync

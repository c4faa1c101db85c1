#include "daemon/terminal/line_reader.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "core/base/text.h"

namespace cellsync {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20U;
constexpr int kWaitMillis = 200;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

LineReader::~LineReader() {
  if (file_ > STDIN_FILENO) close(file_);
}

Status LineReader::Open() {
  file_ = path_ == "-" ? STDIN_FILENO : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat facts{};
  if (file_ < 0 || fstat(file_, &facts) != 0)
    return Invalid("cannot read {}: {}", Name(), std::strerror(errno));
  size_ = facts.st_size;
  return OkStatus();
}

StatusOr<std::vector<LineReader::Line>> LineReader::Read() {
  std::vector<Line> lines;
  pollfd input{.fd = file_, .events = POLLIN, .revents = 0};
  if (poll(&input, 1, kWaitMillis) <= 0) return lines;
  std::string chunk(kChunkBytes, '\0');
  const ssize_t count = read(file_, chunk.data(), chunk.size());
  if (count < 0) return Invalid("cannot read {}: {}", Name(), std::strerror(errno));
  chunk.resize(static_cast<size_t>(count));
  bytes_read_ += count;
  at_end_ = count == 0;
  const auto pieces = Split(chunk, '\n');
  for (size_t i = 0; i < pieces.size(); ++i) {
    partial_ += pieces[i];
    if (partial_.size() > kMaxLineBytes)
      return Invalid("{}:{}: the line is longer than {} bytes", Name(), number_ + 1, kMaxLineBytes);
    if (i + 1 < pieces.size() || at_end_) RETURN_IF_ERROR(EndLine(lines));
  }
  return lines;
}

Status LineReader::EndLine(std::vector<Line>& lines) {
  std::string text = std::exchange(partial_, {});
  // Sent on, each of its lines would be rejected with a less useful cause.
  if (++number_ == 1 && (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")))
    return Invalid("{} is UTF-16; save it as UTF-8", Name());
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.ends_with('\r')) text.pop_back();
  if (!Trim(text).empty()) lines.push_back({.number = number_, .text = std::move(text)});
  return OkStatus();
}

}  // namespace cellsync

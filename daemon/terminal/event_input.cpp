#include "daemon/terminal/event_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <utility>

namespace cellsync {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20U;
constexpr int kWaitMillis = 200;

}  // namespace

EventInput::~EventInput() {
  if (file_ > STDIN_FILENO) close(file_);
}

Status EventInput::Open() {
  file_ = path_ == "-" ? STDIN_FILENO : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat facts{};
  if (file_ < 0 || fstat(file_, &facts) != 0)
    return Invalid("cannot read {}: {}", Name(), std::strerror(errno));
  size_ = facts.st_size;
  return OkStatus();
}

StatusOr<std::vector<EventText>> EventInput::Read() {
  pollfd input{.fd = file_, .events = POLLIN, .revents = 0};
  if (poll(&input, 1, kWaitMillis) <= 0) return std::vector<EventText>();
  std::string chunk(kChunkBytes, '\0');
  const ssize_t count = read(file_, chunk.data(), chunk.size());
  if (count < 0) return Invalid("cannot read {}: {}", Name(), std::strerror(errno));
  chunk.resize(static_cast<size_t>(count));
  // Sent on, each of its lines would be rejected with a less useful cause.
  if (bytes_read_ == 0 && (chunk.starts_with("\xFF\xFE") || chunk.starts_with("\xFE\xFF")))
    return Invalid("{} is UTF-16; save it as UTF-8", Name());
  bytes_read_ += count;
  at_end_ = count == 0;
  const Status split = at_end_ ? splitter_.End() : splitter_.Add(chunk);
  RETURN_IF_ERROR(Within(fmt::format("{}:{}", Name(), splitter_.Line()), split));
  return splitter_.Take();
}

}  // namespace cellsync

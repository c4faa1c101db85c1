#include "connectors/http/exchange.h"

#include <sys/socket.h>

#include "core/base/text.h"

namespace cellsync {
namespace {

// What a request takes beside its body, with its connection's buffer.
constexpr size_t kRequestBytes = size_t{16} << 10U;
// A stream can be this far behind, beside its start and the socket's buffer.
constexpr size_t kStreamBacklogBytes = size_t{256} << 10U;
// One event can put it further behind at once, so it gets this long to catch up.
constexpr absl::Duration kTimeToCatchUp = absl::Seconds(2);
constexpr absl::Duration kLongestStall = absl::Seconds(10);
// Streams with less than this unsent are not to blame if all have too much.
constexpr size_t kSmallBacklogBytes = size_t{4} << 10U;
constexpr int kStreamSocketBytes = 64 << 10;
constexpr size_t kStreamBlockBytes = 1024;

int SocketOf(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

std::string Unescaped(std::string_view escaped) {
  std::string text(escaped);
  text.resize(MHD_http_unescape(text.data()));
  return text;
}

MHD_Result AddParameter(void* parameters, MHD_ValueKind /*kind*/, const char* name,
                        const char* value) {
  static_cast<NamedTexts*>(parameters)
      ->emplace_back(Unescaped(name), Unescaped(value != nullptr ? value : ""));
  return MHD_YES;
}

}  // namespace

void HangUp(MHD_Connection* connection) { shutdown(SocketOf(connection), SHUT_RDWR); }

Exchange::Exchange(std::shared_ptr<ExchangeHost> host, MHD_Connection* connection, const char* verb,
                   const char* escaped_path)
    : host_(std::move(host)), connection_(connection) {
  method = verb;
  const std::vector<std::string_view> segments = Split(escaped_path, '/');
  // It is /PATH, or http://HOST/PATH.
  const size_t first = segments[0].empty() ? 1 : 3;
  for (const std::string_view segment :
       std::span(segments).subspan(std::min(first, segments.size())))
    path.push_back(Unescaped(segment));
  MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, &AddParameter, &parameters);
  Hold(kRequestBytes);
}

Value Exchange::Header(const char* name) const {
  const char* value = MHD_lookup_connection_value(connection_, MHD_HEADER_KIND, name);
  return value != nullptr ? Value(Trim(value)) : std::nullopt;
}

size_t Exchange::HeaderBytes() const {
  constexpr size_t kBytesOfEntry = 64;
  const auto all_kinds =
      static_cast<MHD_ValueKind>(MHD_HEADER_KIND | MHD_COOKIE_KIND | MHD_GET_ARGUMENT_KIND);
  // Cookies are copied.
  return MHD_get_connection_info(connection_, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
             ->header_size +
         Header("Cookie").value_or("").size() +
         (kBytesOfEntry * MHD_get_connection_values(connection_, all_kinds, nullptr, nullptr));
}

void Exchange::Hold(size_t bytes) {
  held_bytes_ += bytes;
  host_->held_bytes += bytes;
}

void Exchange::AddToBody(std::string_view bytes) {
  body += bytes;
  Hold(bytes.size());
}

void Exchange::Answer(HttpAnswer answer) {
  if (connection_ == nullptr || answer_) return;
  Hold(answer.body.size());
  answer_ = std::move(answer);
  Resume();
}

void Exchange::Suspend() {
  is_suspended_ = true;
  MHD_suspend_connection(connection_);
}

void Exchange::Resume() {
  if (!std::exchange(is_suspended_, false)) return;
  MHD_resume_connection(connection_);
  host_->wake();
}

MHD_Result Exchange::SendOrSuspend() {
  if (!answer_) {
    Suspend();
    return MHD_YES;
  }
  const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
      is_stream_ ? NewStreamResponse()
                 : MHD_create_response_from_buffer(answer_->body.size(), answer_->body.data(),
                                                   MHD_RESPMEM_PERSISTENT),
      MHD_destroy_response);
  MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE,
                          answer_->content_type.c_str());
  for (const auto& [name, value] : answer_->headers)
    MHD_add_response_header(response.get(), name.c_str(), value.c_str());
  if (!host_->keeps_alive || is_stream_)
    MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONNECTION, "close");
  return MHD_queue_response(connection_, answer_->status, response.get());
}

Status Exchange::OpenStream(HttpAnswer head, std::function<void()> on_close) {
  if (connection_ == nullptr || answer_) return Unavailable("the client has gone");
  if (head.body.size() > kSmallBacklogBytes &&
      host_->unsent_stream_bytes > host_->most_held_bytes / 2)
    return Unavailable("too many streams are behind");
  is_stream_ = true;
  on_close_ = std::move(on_close);
  most_unsent_bytes_ = head.body.size() + kStreamBacklogBytes;
  auto start = std::make_shared<const std::string>(std::exchange(head.body, {}));
  answer_ = std::move(head);
  // Streams are limited by their number.
  host_->held_bytes -= std::exchange(held_bytes_, 0);
  Write(std::move(start));
  return OkStatus();
}

MHD_Response* Exchange::NewStreamResponse() {
  const int socket = SocketOf(connection_);
  setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &kStreamSocketBytes, sizeof(kStreamSocketBytes));
  // libmicrohttpd does not look at a suspended connection.
  hang_up_watch_ = Handle<uv_poll_t>::New([this] { Abandon(); });
  uv_poll_init(host_->loop->Raw(), &hang_up_watch_->raw, socket);
  uv_poll_start(&hang_up_watch_->raw, UV_DISCONNECT,
                [](uv_poll_t* poll, int, int) { Handle<uv_poll_t>::Call(poll); });
  const auto read = [](void* self, uint64_t /*position*/, char* buffer, size_t size) {
    return static_cast<Exchange*>(self)->ReadStream({buffer, size});
  };
  return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, kStreamBlockBytes, read, this,
                                           nullptr);
}

bool Exchange::IsTooFarBehind() const {
  const absl::Duration now = host_->loop->Elapsed();
  if (now - last_sent_ > kLongestStall) return true;
  if (unsent_bytes_ > most_unsent_bytes_ && now - behind_since_ > kTimeToCatchUp) return true;
  return unsent_bytes_ > kSmallBacklogBytes && host_->unsent_stream_bytes > host_->most_held_bytes;
}

bool Exchange::Write(std::shared_ptr<const std::string> text) {
  if (connection_ == nullptr || has_ended_) return true;
  if (unsent_.empty()) {
    behind_since_ = last_sent_ = host_->loop->Elapsed();
  } else if (IsTooFarBehind()) {
    Abandon();
    return false;
  }
  unsent_bytes_ += text->size();
  host_->unsent_stream_bytes += text->size();
  unsent_.push_back(std::move(text));
  Resume();
  return true;
}

ssize_t Exchange::ReadStream(std::span<char> buffer) {
  size_t filled = 0;
  while (filled < buffer.size() && !unsent_.empty()) {
    const size_t copied =
        unsent_.front()->copy(&buffer[filled], buffer.size() - filled, sent_of_first_);
    filled += copied;
    sent_of_first_ += copied;
    if (sent_of_first_ < unsent_.front()->size()) break;
    unsent_.pop_front();
    sent_of_first_ = 0;
  }
  last_sent_ = host_->loop->Elapsed();
  unsent_bytes_ -= filled;
  host_->unsent_stream_bytes -= filled;
  if (filled == 0 && has_ended_) return MHD_CONTENT_READER_END_OF_STREAM;
  if (filled == 0) Suspend();
  return static_cast<ssize_t>(filled);
}

// A client that has stopped reading would never get to the end.
void Exchange::End() {
  on_close_ = nullptr;
  if (!unsent_.empty()) return Abandon();
  has_ended_ = true;
  Resume();
}

void Exchange::Abandon() {
  if (connection_ == nullptr) return;
  has_ended_ = true;
  hang_up_watch_.reset();
  if (!answer_) answer_ = {.status = 503};
  HangUp(connection_);
  Resume();
}

void Exchange::Complete() {
  connection_ = nullptr;
  hang_up_watch_.reset();
  unsent_.clear();
  host_->held_bytes -= std::exchange(held_bytes_, 0);
  host_->unsent_stream_bytes -= std::exchange(unsent_bytes_, 0);
  if (on_close_) std::exchange(on_close_, nullptr)();
}

}  // namespace cellsync

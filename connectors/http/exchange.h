// One request on a connection of libmicrohttpd's, which is suspended while there is nothing to
// send.
#pragma once

#include <microhttpd.h>

#include <deque>
#include <span>

#include "connectors/http/server.h"

namespace cellsync {

// What the exchanges of one server share. One that is complete may outlive the server.
struct ExchangeHost {
  Loop* loop = nullptr;
  std::function<void()> wake;
  bool keeps_alive = false;
  size_t held_bytes = 0;
  size_t unsent_stream_bytes = 0;
  size_t most_held_bytes = 0;  // For each of the two.
};

// libmicrohttpd sees it, and closes the connection.
void HangUp(MHD_Connection* connection);

class Exchange final : public HttpExchange {
 public:
  Exchange(std::shared_ptr<ExchangeHost> host, MHD_Connection* connection, const char* verb,
           const char* escaped_path);

  Value Header(const char* name) const override;
  void Answer(HttpAnswer answer) override;
  Status OpenStream(HttpAnswer head, std::function<void()> on_close) override;
  bool Write(std::shared_ptr<const std::string> text) override;
  void End() override;

  bool HasAnswer() const { return answer_.has_value(); }
  bool IsStream() const { return is_stream_; }
  // What they take of the connection's buffer.
  size_t HeaderBytes() const;
  void AddToBody(std::string_view bytes);
  MHD_Result SendOrSuspend();
  // Ends it with whatever has been sent.
  void Abandon();
  // The connection is done with it.
  void Complete();

 private:
  void Hold(size_t bytes);
  bool IsTooFarBehind() const;
  void Suspend();
  void Resume();
  MHD_Response* NewStreamResponse();
  ssize_t ReadStream(std::span<char> buffer);

  const std::shared_ptr<ExchangeHost> host_;
  MHD_Connection* connection_;
  std::optional<HttpAnswer> answer_;
  size_t held_bytes_ = 0;
  bool is_suspended_ = false;

  bool is_stream_ = false;
  bool has_ended_ = false;
  std::function<void()> on_close_;
  std::deque<std::shared_ptr<const std::string>> unsent_;
  size_t sent_of_first_ = 0;
  size_t unsent_bytes_ = 0;
  size_t most_unsent_bytes_ = 0;
  absl::Duration behind_since_;
  absl::Duration last_sent_;
  Handle<uv_poll_t>::Ptr hang_up_watch_;
};

}  // namespace cellsync

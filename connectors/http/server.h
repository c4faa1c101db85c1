// An HTTP server on the loop. A client costs it a socket and a small buffer, and no thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "connectors/loop/loop.h"
#include "core/values/type.h"

namespace cellsync {

using NamedTexts = std::vector<std::pair<std::string, std::string>>;

struct HttpAnswer {
  int status = 200;
  std::string body{};
  std::string content_type = "text/plain; charset=utf-8";
  NamedTexts headers{};
};

// One request. It gets one answer or one stream, at once or later.
class HttpExchange : public Pinned {
 public:
  std::string method;
  // Both are decoded, and can hold any bytes.
  std::vector<std::string> path;
  NamedTexts parameters;
  std::string body;

  // Only before the answer.
  virtual Value Header(const char* name) const = 0;
  virtual void Answer(HttpAnswer answer) = 0;

  // `head.body` is the start of the stream. `on_close` is called if it ends before End.
  virtual Status OpenStream(HttpAnswer head, std::function<void()> on_close) = 0;
  // False if the client is too far behind, and has been cut off.
  virtual bool Write(std::shared_ptr<const std::string> text) = 0;
  virtual void End() = 0;
};

struct HttpSettings {
  std::string host;
  int port = 0;
  std::string certificate{};  // Both in PEM, or empty.
  std::string private_key{};
  size_t most_connections = 4096;
  size_t connection_bytes = size_t{16} << 10U;  // They hold the request line and the headers.
  size_t most_body_bytes = 0;
  // Of all requests, and of the answers that are still to be sent.
  size_t most_held_bytes = size_t{64} << 20U;
  // For receiving a request, and again for sending its answer.
  absl::Duration deadline = absl::Seconds(5);
  absl::Duration keep_alive{};

  // Sees a request before its body is kept, and may answer it.
  std::function<void(HttpExchange&)> screen{};
  std::function<void(const std::shared_ptr<HttpExchange>&)> handle{};
  // Words the server's own refusals.
  std::function<HttpAnswer(int status, const std::string& cause)> refusal{};
};

// It serves until it is destroyed.
class HttpServer : public Pinned {
 public:
  static StatusOr<std::unique_ptr<HttpServer>> Open(Loop& loop, HttpSettings settings);

  // Takes no more connections, and closes each after its next answer.
  virtual void Drain() = 0;
  virtual size_t Connections() const = 0;
  // Fewer than the settings say, if the process may not have so many files.
  virtual size_t MostConnections() const = 0;
  virtual size_t OpenExchanges() const = 0;
};

using HttpRoutes = std::map<std::string, std::function<HttpAnswer()>>;

// Serves GET on these paths, each of one segment.
StatusOr<std::unique_ptr<HttpServer>> ServePages(Loop& loop, const std::string& host, int port,
                                                 HttpRoutes routes);

const char* ReasonPhrase(int status);

}  // namespace cellsync

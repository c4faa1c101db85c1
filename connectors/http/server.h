// An HTTP server on the loop. A client costs it a socket and a small buffer, for a few seconds.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "connectors/loop/loop.h"

namespace cellsync {

struct HttpAnswer {
  int status = 200;
  std::string body{};
  std::string content_type = "text/plain; charset=utf-8";
};

using HttpRoutes = std::map<std::string, std::function<HttpAnswer()>>;

// Serves GET on these paths until the result is destroyed.
StatusOr<std::unique_ptr<Pinned>> ServeHttp(Loop& loop, const std::string& host, int port,
                                            HttpRoutes routes);

}  // namespace cellsync

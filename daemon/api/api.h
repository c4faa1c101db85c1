// The HTTP API: finds each request's token and route, and counts what it answers.
#pragma once

#include <prometheus/histogram.h>

#include "daemon/api/event_routes.h"
#include "daemon/api/read_routes.h"
#include "daemon/api/streams.h"

namespace cellsync {

class Api : public Pinned {
 public:
  Api(Context& context, Tokens tokens);

  // `settings` says where to listen. It serves until the context's scope ends.
  Status Start(HttpSettings settings);
  // A stream ends if its token has gone or changed.
  void SetTokens(Tokens tokens);
  // Takes no new connections, and returns once the requests under way are answered.
  Task<Status> Drain();

 private:
  enum class Route : uint8_t {
    kEvents,
    kCall,
    kRows,
    kQuery,
    kChanges,
    kDescription,
    kMetrics,
    kHealth,
    kReadiness,
    kNone
  };
  struct RouteFacts;
  static const RouteFacts& FactsOf(Route route);
  static Route RouteOf(const HttpExchange& request);

  std::shared_ptr<const Token> TokenOf(const HttpExchange& request) const;
  std::optional<HttpAnswer> Refusal(const HttpExchange& request, Route route) const;
  void Answer(HttpExchange& request, Route route, HttpAnswer answer);
  Task<Status> Serve(std::shared_ptr<HttpExchange> request);
  Task<StatusOr<HttpAnswer>> Respond(const Token& token, HttpExchange& request, Route route);
  Task<StatusOr<HttpAnswer>> Read(const Token& token, HttpExchange& request, Route route,
                                  CacheReader& reader);
  Task<Status> Stream(const Token& token, HttpExchange& request);
  Task<StatusOr<HttpAnswer>> Describe(const Token& token, CacheReader& reader);
  Task<Status> WatchReadiness();
  Status Readiness() const;
  std::string MetricsText() const;

  Context& context_;
  Tokens tokens_;
  Channels channels_;
  Readers readers_;
  EventRoutes events_;
  ReadRoutes reads_;
  Streams streams_;
  Status stores_ = Unavailable("starting");
  bool is_draining_ = false;
  std::map<std::pair<Route, int>, uint64_t> answers_;
  std::map<Route, prometheus::Histogram> seconds_;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace cellsync

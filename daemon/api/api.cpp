#include "daemon/api/api.h"

#include "daemon/api/answers.h"
#include "daemon/api/openapi.h"
#include "daemon/service/metrics_page.h"

namespace cellsync {
namespace {

constexpr absl::Duration kPauseBetweenLooks = absl::Milliseconds(250);
constexpr absl::Duration kDrainPoll = absl::Milliseconds(10);

bool IsText(const HttpExchange& request) {
  const auto is_text = [](const auto& parameter) {
    return IsStorableText(parameter.first) && IsStorableText(parameter.second);
  };
  return std::ranges::all_of(request.path, IsStorableText) &&
         std::ranges::all_of(request.parameters, is_text);
}

Task<StatusOr<HttpAnswer>> LookAtCommon(CacheReader& reader) {
  CO_RETURN_IF_ERROR(co_await reader.CheckDescription());
  co_return HttpAnswer();
}

}  // namespace

struct Api::RouteFacts {
  std::string_view name;  // Its segment of the path.
  std::string_view method;
  bool is_versioned = true;
  // How many more segments it has.
  size_t least = 0;
  size_t most = 0;
  bool needs_token = true;
};

const Api::RouteFacts& Api::FactsOf(Route route) {
  // In the order of Route.
  static constexpr auto kRoutes = std::to_array<RouteFacts>({
      {.name = "events", .method = "POST"},
      {.name = "call", .method = "POST", .least = 1, .most = 1},
      {.name = "rows", .method = "GET", .least = 1, .most = SIZE_MAX},
      {.name = "query", .method = "POST"},
      {.name = "changes", .method = "GET", .least = 1, .most = SIZE_MAX},
      {.name = "openapi.json", .method = "GET"},
      {.name = "metrics", .method = "GET", .is_versioned = false},
      {.name = "healthz", .method = "GET", .is_versioned = false, .needs_token = false},
      {.name = "readyz", .method = "GET", .is_versioned = false, .needs_token = false},
      {.name = "none", .method = ""},
  });
  return kRoutes.at(static_cast<size_t>(route));
}

Api::Route Api::RouteOf(const HttpExchange& request) {
  const bool is_versioned = !request.path.empty() && request.path[0] == "v1";
  const auto path = std::span(request.path).subspan(is_versioned ? 1 : 0);
  for (uint8_t number = 0; !path.empty() && static_cast<Route>(number) != Route::kNone; ++number) {
    const RouteFacts& facts = FactsOf(static_cast<Route>(number));
    const size_t more = path.size() - 1;
    if (facts.is_versioned == is_versioned && facts.name == path[0] && more >= facts.least &&
        more <= facts.most)
      return static_cast<Route>(number);
  }
  return Route::kNone;
}

Api::Api(Context& context, Tokens tokens)
    : context_(context),
      tokens_(std::move(tokens)),
      channels_(context),
      readers_(context),
      events_(context, channels_),
      reads_(context, readers_),
      streams_(context, channels_, readers_) {}

Status Api::Start(HttpSettings settings) {
  RETURN_IF_ERROR(events_.Open());
  settings.most_connections = context_.config.api.most_connections;
  // It is most of what a stream costs.
  settings.connection_bytes = size_t{8} << 10U;
  settings.most_body_bytes = kMaxRecordBytes;
  settings.deadline = absl::Seconds(10);
  settings.keep_alive = absl::Seconds(65);
  settings.screen = [this](HttpExchange& request) {
    const Route route = RouteOf(request);
    if (auto refusal = Refusal(request, route)) return Answer(request, route, *std::move(refusal));
    // These are answered however full the server is.
    if (route == Route::kHealth) Answer(request, route, {.body = "serving\n"});
    if (route == Route::kReadiness)
      Answer(request, route,
             Readiness().ok() ? HttpAnswer{.body = "ready\n"} : Problem(503, "not ready"));
    if (route == Route::kMetrics)
      Answer(request, route, {.body = MetricsText(), .content_type = kMetricsContentType});
  };
  settings.handle = [this](const std::shared_ptr<HttpExchange>& request) {
    if (context_.scope.Ended()) return request->Answer(Problem(503, "the server is stopping"));
    context_.scope.Spawn(Serve(request));
  };
  settings.refusal = [this](int status, const std::string& cause) {
    ++answers_[{Route::kNone, status}];
    return Problem(status, cause);
  };
  ASSIGN_OR_RETURN(server_, HttpServer::Open(context_.loop, std::move(settings)));
  context_.scope.Spawn(channels_.Run());
  context_.scope.Spawn(WatchReadiness());
  return OkStatus();
}

void Api::SetTokens(Tokens tokens) {
  tokens_ = std::move(tokens);
  streams_.EndWhere([this](const Token& token) { return !tokens_.Has(token); });
}

Task<Status> Api::Drain() {
  is_draining_ = true;
  server_->Drain();
  streams_.EndWhere([](const Token&) { return true; });
  const absl::Duration deadline =
      context_.loop.Elapsed() + context_.config.api.timeout + absl::Seconds(2);
  while (server_->OpenExchanges() > 0 && context_.loop.Elapsed() < deadline)
    CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(kDrainPoll));
  co_return OkStatus();
}

std::shared_ptr<const Token> Api::TokenOf(const HttpExchange& request) const {
  return tokens_.Find(request.Header("Authorization").value_or(""));
}

std::optional<HttpAnswer> Api::Refusal(const HttpExchange& request, Route route) const {
  const RouteFacts& facts = FactsOf(route);
  if (facts.needs_token && !TokenOf(request))
    return Problem(401, "send the header `Authorization: Bearer SECRET`, with a token's secret");
  if (route == Route::kNone) return Problem(404, "there is no such route; see /v1/openapi.json");
  const bool is_head =
      request.method == "HEAD" && facts.method == "GET" && route != Route::kChanges;
  if (request.method != facts.method && !is_head) {
    HttpAnswer refusal = Problem(405, fmt::format("this route takes {}", facts.method));
    refusal.headers.emplace_back("Allow", facts.method);
    return refusal;
  }
  if (!IsText(request)) return Problem(400, "the URL is not UTF-8 text, or has a NUL");
  return std::nullopt;
}

void Api::Answer(HttpExchange& request, Route route, HttpAnswer answer) {
  ++answers_[{route, answer.status}];
  request.Answer(std::move(answer));
}

Task<Status> Api::Serve(std::shared_ptr<HttpExchange> request) {
  const Route route = RouteOf(*request);
  // It may have been withdrawn while the body came.
  const std::shared_ptr<const Token> token = TokenOf(*request);
  if (!token) {
    Answer(*request, route, Problem(401, "the token has been withdrawn"));
  } else if (route == Route::kChanges) {
    const Status status = co_await Stream(*token, *request);
    Answer(*request, route, status.ok() ? HttpAnswer() : ProblemOf(status));
  } else {
    const absl::Duration began = context_.loop.Elapsed();
    auto answer = co_await Respond(*token, *request, route);
    Answer(*request, route, answer.ok() ? *std::move(answer) : ProblemOf(answer.status()));
    if (!seconds_.contains(route)) seconds_.try_emplace(route, SecondsBuckets());
    seconds_.at(route).Observe(absl::ToDoubleSeconds(context_.loop.Elapsed() - began));
  }
  co_return OkStatus();
}

Task<Status> Api::Stream(const Token& token, HttpExchange& request) {
  if (is_draining_) co_return Unavailable("the server is stopping");
  // A quarter of the connections is left for other requests.
  if (streams_.Count() >= server_->MostConnections() / 4 * 3)
    co_return Unavailable("too many streams are open");
  const Status status = co_await streams_.Serve(token, request);
  co_return status;
}

Task<StatusOr<HttpAnswer>> Api::Respond(const Token& token, HttpExchange& request, Route route) {
  const Readers::Work read = [&](CacheReader& reader) {
    return Read(token, request, route, reader);
  };
  const auto start = [&] {
    if (route == Route::kEvents) return events_.PostEvent(token, request);
    return route == Route::kCall ? events_.PostCall(token, request, request.path.back())
                                 : readers_.Run(read);
  };
  auto responding = start();
  auto answer = co_await responding;
  co_return answer;
}

Task<StatusOr<HttpAnswer>> Api::Read(const Token& token, HttpExchange& request, Route route,
                                     CacheReader& reader) {
  if (route == Route::kRows) return reads_.GetRow(token, request, reader);
  return route == Route::kQuery ? reads_.PostQuery(token, request, reader)
                                : Describe(token, reader);
}

// Only PostgreSQL knows the functions.
Task<StatusOr<HttpAnswer>> Api::Describe(const Token& token, CacheReader& reader) {
  CO_RETURN_IF_ERROR(co_await reader.CheckDescription());
  Model model = reader.Tables();
  if (!context_.config.wanted.functions().listed().empty()) {
    const auto current = co_await context_.ModelInCatalog();
    if (!current.ok()) co_return Unavailable("{}", Message(current.status()));
    model.functions = current->functions;
  }
  co_return JsonAnswer(DescribeApi(model, token));
}

Task<Status> Api::WatchReadiness() {
  const Readers::Work look = LookAtCommon;
  for (;;) {
    const auto looked = co_await readers_.Run(look);
    stores_ = looked.status();
    CO_RETURN_IF_ERROR(context_.scope.Alive());
    if (!stores_.ok()) WarnRarely(fmt::format("not ready: {}", Message(stores_)));
    CO_RETURN_IF_ERROR(co_await context_.scope.Sleep(kPauseBetweenLooks));
  }
}

Status Api::Readiness() const {
  if (is_draining_) return Unavailable("stopping");
  return stores_.ok() ? channels_.State() : stores_;
}

std::string Api::MetricsText() const {
  MetricsPage page(context_.config.group);
  page.Counter("api_requests_total", "Requests that were answered, and streams that have ended.");
  for (const auto& [kind, count] : answers_)
    page.Add(count, {{"route", std::string(FactsOf(kind.first).name)},
                     {"status", std::to_string(kind.second)}});
  page.Histograms("api_request_seconds", "From a request's last byte until its answer is ready.");
  for (const auto& [route, seconds] : seconds_)
    page.AddHistogram(seconds, {{"route", std::string(FactsOf(route).name)}});
  page.Gauge("api_connections", "Open connections.").Add(server_->Connections());
  page.Gauge("api_streams", "Open streams.").Add(streams_.Count());
  page.Counter("api_dropped_streams_total", "Streams that were cut off for being too far behind.")
      .Add(streams_.Dropped());
  page.Gauge("api_ready", "1 while /readyz answers 200.").Add(Readiness().ok());
  return page.Text();
}

}  // namespace cellsync

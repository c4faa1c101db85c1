#include "config/urls.h"

#include <curl/curl.h>

#include <memory>

#include "core/base/text.h"

namespace cellsync {
namespace {

class Url {
 public:
  bool Parse(const std::string& text) {
    return curl_url_set(parsed_.get(), CURLUPART_URL, text.c_str(), CURLU_NON_SUPPORT_SCHEME) ==
           CURLUE_OK;
  }

  std::string Part(CURLUPart which) const {
    char* text = nullptr;
    curl_url_get(parsed_.get(), which, &text, CURLU_URLDECODE);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
    return text != nullptr ? text : "";
  }

  std::string Host() const {
    const std::string host = Part(CURLUPART_HOST);
    return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed_{curl_url(), curl_url_cleanup};
};

}  // namespace

StatusOr<RedisAddress> ParseRedisUrl(const std::string& text, int default_port) {
  Status refusal = Invalid(
      "must look like redis://[user:password@]host[:port][/database], with reserved characters of "
      "the password percent-encoded");
  Url url;
  if (!url.Parse(text)) return refusal;
  const std::string scheme = url.Part(CURLUPART_SCHEME);
  const std::string path = url.Part(CURLUPART_PATH);
  const auto database = path.size() <= 1 ? 0 : ToNumber<uint16_t>(path.substr(1));
  if ((scheme != "redis" && scheme != "rediss") || !database ||
      !url.Part(CURLUPART_QUERY).empty() || !url.Part(CURLUPART_FRAGMENT).empty()) {
    return refusal;
  }
  return RedisAddress{.host = url.Host(),
                      .port = ToNumber<int>(url.Part(CURLUPART_PORT)).value_or(default_port),
                      .database = *database,
                      .user = url.Part(CURLUPART_USER),
                      .password = url.Part(CURLUPART_PASSWORD),
                      .tls = scheme == "rediss"};
}

StatusOr<Endpoint> ParseEndpoint(const std::string& text) {
  Url url;
  const bool parsed = text.find_first_of("@/?#") == std::string::npos && url.Parse("tcp://" + text);
  const int port = parsed ? ToNumber<int>(url.Part(CURLUPART_PORT)).value_or(0) : 0;
  if (port == 0) return Invalid(R"(must be host:port, such as "127.0.0.1:9464" or "[::]:9464")");
  return Endpoint{.host = url.Host(), .port = port};
}

}  // namespace cellsync

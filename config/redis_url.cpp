#include "config/redis_url.h"

#include <curl/curl.h>

#include <memory>

#include "core/base/text.h"

namespace cellsync {

StatusOr<RedisAddress> ParseRedisUrl(const std::string& url, int default_port) {
  Status refusal = Invalid(
      "must look like redis://[user:password@]host[:port][/database], with reserved characters of "
      "the password percent-encoded");
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
    return refusal;
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_URLDECODE);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
    return std::string(text != nullptr ? text : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  const std::string path = part(CURLUPART_PATH);
  const auto database = path.size() <= 1 ? 0 : ToNumber<uint16_t>(path.substr(1));
  if ((scheme != "redis" && scheme != "rediss") || !database || !part(CURLUPART_QUERY).empty() ||
      !part(CURLUPART_FRAGMENT).empty()) {
    return refusal;
  }
  std::string host = part(CURLUPART_HOST);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  return RedisAddress{.host = host,
                      .port = ToNumber<int>(part(CURLUPART_PORT)).value_or(default_port),
                      .database = *database,
                      .user = part(CURLUPART_USER),
                      .password = part(CURLUPART_PASSWORD),
                      .tls = scheme == "rediss"};
}

}  // namespace cellsync

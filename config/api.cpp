#include "config/api.h"

#include <re2/re2.h>

#include "config/section.h"

namespace cellsync {
namespace {

// `what` is "tables" or "functions".
std::vector<std::string> ReadRight(const Section& root, const Section& token,
                                   const std::string& right, const std::string& what) {
  std::vector<std::string> known = root.Child(what).Keys();
  known.emplace_back("*");
  return token.ListAmong(right, known, what);
}

ApiConfig::Token ReadToken(const Section& root, const std::string& name) {
  static const RE2 kSha256("[0-9a-fA-F]{64}");
  const Section token = root.Child("api").Child("tokens").Child(name);
  token.Allow({"secret", "sha256", "read", "write", "call"});
  if (token.Has("secret") == token.Has("sha256"))
    token.Refuse("secret", "or else sha256 must be set, and not both");
  if (token.Has("sha256") && !RE2::FullMatch(token.Text("sha256"), kSha256))
    token.Refuse("sha256", "must be 64 hex digits");
  return {.name = name,
          .secret = token.TextOrError("secret"),
          .sha256 = token.Text("sha256"),
          .read = ReadRight(root, token, "read", "tables"),
          .write = ReadRight(root, token, "write", "tables"),
          .call = ReadRight(root, token, "call", "functions")};
}

}  // namespace

ApiConfig ReadApi(const Section& root, const std::vector<std::string>& topics) {
  const Section api = root.Child("api");
  api.Allow({"listen", "tls", "tokens", "topic", "timeout", "max_rows", "max_connections"});
  ApiConfig config;
  config.listen = api.Address("listen").value_or(config.listen);
  const Section tls = api.Child("tls");
  tls.Allow({"cert", "key"});
  if (api.Has("tls")) {
    tls.Need({"cert", "key"});
    config.certificate_file = tls.TextOrError("cert");
    config.key_file = tls.TextOrError("key");
  }
  config.topic = api.Has("topic") || topics.empty() ? api.OneOf("topic", topics) : topics[0];
  config.timeout = api.Duration("timeout", config.timeout);
  if (config.timeout < absl::Milliseconds(10) || config.timeout > absl::Minutes(1))
    api.Refuse("timeout", "must be from 10ms to 1m");
  config.most_rows = api.Number("max_rows", config.most_rows, 1, 1'000'000);
  config.most_connections = static_cast<size_t>(
      api.Number("max_connections", static_cast<int64_t>(config.most_connections), 16, 1'000'000));
  for (const std::string& name : api.Child("tokens").Keys())
    config.tokens.push_back(ReadToken(root, name));
  return config;
}

}  // namespace cellsync

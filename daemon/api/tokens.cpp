#include "daemon/api/tokens.h"

#include <openssl/crypto.h>

#include <algorithm>

#include "core/base/hex.h"
#include "core/base/text.h"

namespace cellsync {

StatusOr<Token> Token::From(const ApiConfig::Token& settings) {
  Token token;
  if (settings.sha256.empty()) {
    ASSIGN_OR_RETURN(const std::string secret, settings.secret);
    token.hash_ = Sha256Of(Trim(secret));
  } else {
    std::ranges::copy(BytesOfHex(settings.sha256), token.hash_.begin());
  }
  if (token.hash_ == Sha256Of(""))
    return Invalid("api.tokens.{} has an empty secret", settings.name);
  token.name_ = settings.name;
  token.read_ = settings.read;
  token.write_ = settings.write;
  token.call_ = settings.call;
  return token;
}

Status Token::May(std::string_view verb, const std::vector<std::string>& names,
                  std::string_view name) const {
  if (std::ranges::any_of(names, [&](const std::string& one) { return one == "*" || one == name; }))
    return OkStatus();
  return absl::PermissionDeniedError(
      fmt::format("the token {} may not {} {}", Quoted(name_), verb, Quoted(name)));
}

// It tests every name, whatever the op's shape. The daemon rejects an op that has none.
Status Token::MayRun(const Json& op) const {
  if (!op.IsObject()) return OkStatus();
  const bool returns = op.Find("returning") != nullptr;
  for (const Json& member : op) {
    if (member.key == "function") RETURN_IF_ERROR(MayCall(member.text));
    if (member.key == "table") RETURN_IF_ERROR(MayWrite(member.text));
    if (member.key == "table" && returns) RETURN_IF_ERROR(MayRead(member.text));
  }
  return OkStatus();
}

Status Token::MaySend(const Json& event) const {
  if (write_.empty() && call_.empty())
    return absl::PermissionDeniedError(
        fmt::format("the token {} may send no events", Quoted(name_)));
  RETURN_IF_ERROR(MayRun(event));
  for (const Json& member : event) {
    if (member.key != "ops") continue;
    for (const Json& op : member) RETURN_IF_ERROR(MayRun(op));
  }
  return OkStatus();
}

StatusOr<Tokens> Tokens::From(const ApiConfig& config) {
  if (config.tokens.empty()) {
    return Invalid(
        "`serve` needs a token. Put this under [api]:\n    "
        R"(tokens.game = {{ secret = "${{GAME_TOKEN}}", read = ["*"], write = [], call = ["*"] }})");
  }
  Tokens all;
  for (const ApiConfig::Token& settings : config.tokens) {
    ASSIGN_OR_RETURN(Token token, Token::From(settings));
    for (const auto& other : all.tokens_) {
      if (other->hash_ == token.hash_)
        return Invalid("api.tokens.{} and {} have the same secret", other->name_, token.name_);
    }
    all.tokens_.push_back(std::make_shared<const Token>(std::move(token)));
  }
  return all;
}

std::shared_ptr<const Token> Tokens::Find(std::string_view authorization) const {
  constexpr std::string_view kScheme = "bearer ";
  if (AsciiLower(authorization.substr(0, kScheme.size())) != kScheme) return nullptr;
  const Sha256 hash = Sha256Of(Trim(authorization.substr(kScheme.size())));
  std::shared_ptr<const Token> found;
  for (const auto& token : tokens_) {
    if (CRYPTO_memcmp(hash.data(), token->hash_.data(), hash.size()) == 0) found = token;
  }
  return found;
}

bool Tokens::Has(const Token& token) const {
  return std::ranges::any_of(tokens_, [&](const auto& one) { return *one == token; });
}

}  // namespace cellsync

// Who may do what.
#pragma once

#include <array>
#include <memory>

#include "config/api.h"
#include "core/base/sha256.h"
#include "core/values/json.h"

namespace cellsync {

// It keeps only the hash of its secret. Each test gives PermissionDenied, or OK.
class Token {
 public:
  static StatusOr<Token> From(const ApiConfig::Token& settings);

  Status MayRead(std::string_view table) const { return May("read", read_, table); }
  Status MayWrite(std::string_view table) const { return May("write", write_, table); }
  Status MayCall(std::string_view function) const { return May("call", call_, function); }
  Status MaySend(const Json& event) const;

  bool operator==(const Token&) const = default;

 private:
  friend class Tokens;
  Status May(std::string_view verb, const std::vector<std::string>& names,
             std::string_view name) const;
  Status MayRun(const Json& op) const;

  std::string name_;
  Sha256 hash_{};
  std::vector<std::string> read_;
  std::vector<std::string> write_;
  std::vector<std::string> call_;
};

class Tokens {
 public:
  static StatusOr<Tokens> From(const ApiConfig& config);

  // Null unless the Authorization header has a token's secret. The time says nothing of any secret.
  std::shared_ptr<const Token> Find(std::string_view authorization) const;
  // Whether it is still there, with the same rights.
  bool Has(const Token& token) const;

 private:
  std::vector<std::shared_ptr<const Token>> tokens_;
};

}  // namespace cellsync

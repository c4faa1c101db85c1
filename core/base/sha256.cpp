#include "core/base/sha256.h"

#include <openssl/evp.h>

#include <memory>

#include "core/base/errors.h"

namespace cellsync {

Sha256 Sha256Of(std::string_view bytes) {
  // OpenSSL takes longer to look these up than to hash an id.
  static const std::unique_ptr<EVP_MD, decltype(&EVP_MD_free)> kSha256(
      EVP_MD_fetch(nullptr, "SHA256", nullptr), EVP_MD_free);
  thread_local const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> kContext(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  Require(EVP_DigestInit_ex2(kContext.get(), kSha256.get(), nullptr) == 1);
  Require(EVP_DigestUpdate(kContext.get(), bytes.data(), bytes.size()) == 1);
  Sha256 hash{};
  Require(EVP_DigestFinal_ex(kContext.get(), hash.data(), nullptr) == 1);
  return hash;
}

}  // namespace cellsync

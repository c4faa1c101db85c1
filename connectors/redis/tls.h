// TLS for Redis connections, where hiredis has it.
#pragma once

#include <memory>
#include <string>

#include "core/base/errors.h"
#include "core/resp/address.h"

// NOLINTBEGIN(readability-identifier-naming)
struct redisContext;
struct ssl_ctx_st;
struct ssl_st;
// NOLINTEND(readability-identifier-naming)

namespace cellsync {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// Reads files, so it blocks. Invalid in a build whose hiredis has no TLS.
StatusOr<TlsContext> LoadTlsContext(const TlsFiles& files);

// Starts the handshake, which fails unless the server's certificate is trusted and is for `host`.
// The connection owns the result.
StatusOr<ssl_st*> StartTls(const TlsContext& context, const std::string& host,
                           redisContext& connection);

// Why the server's certificate was refused; empty if it was not.
std::string CertificateFault(const ssl_st& session);

}  // namespace cellsync

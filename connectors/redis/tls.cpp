#include "connectors/redis/tls.h"

#ifdef CELLSYNC_REDIS_TLS

#include <hiredis/hiredis.h>
#include <hiredis/hiredis_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace cellsync {
namespace {

Status Unreadable(std::string_view setting, const std::string& path) {
  ERR_clear_error();
  return Invalid("redis.tls.{}: cannot use {}; it must be a readable, unencrypted PEM file",
                 setting, path);
}

}  // namespace

// hiredis's own context would not compare the certificate with the host's name.
StatusOr<TlsContext> LoadTlsContext(const TlsFiles& files) {
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  Require(context != nullptr);
  SSL_CTX* raw = context.get();
  SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  SSL_CTX_set_verify(raw, SSL_VERIFY_PEER, nullptr);
  // Otherwise OpenSSL asks the terminal for an encrypted key's password.
  SSL_CTX_set_default_passwd_cb(raw, [](char*, int, int, void*) { return 0; });
  if ((files.ca.empty() ? SSL_CTX_set_default_verify_paths(raw)
                        : SSL_CTX_load_verify_file(raw, files.ca.c_str())) != 1)
    return Unreadable("ca", files.ca);
  if (files.cert.empty()) return context;
  if (SSL_CTX_use_certificate_chain_file(raw, files.cert.c_str()) != 1)
    return Unreadable("cert", files.cert);
  if (SSL_CTX_use_PrivateKey_file(raw, files.key.c_str(), SSL_FILETYPE_PEM) != 1)
    return Unreadable("key", files.key);
  return context;
}

StatusOr<ssl_st*> StartTls(const TlsContext& context, const std::string& host,
                           redisContext& connection) {
  std::unique_ptr<SSL, decltype(&SSL_free)> session(SSL_new(context.get()), SSL_free);
  Require(session != nullptr);
  SSL* raw = session.get();
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(raw), host.c_str()) == 1;
  if (!is_address) {
    SSL_ctrl(raw, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
             const_cast<char*>(host.c_str()));
    if (SSL_set1_host(raw, host.c_str()) != 1) return Invalid("{} is no host name", host);
  }
  if (redisInitiateSSL(&connection, raw) == REDIS_OK) return session.release();
  const std::string fault = CertificateFault(*raw);
  return Unavailable("{}", fault.empty() ? connection.errstr : fault);
}

std::string CertificateFault(const ssl_st& session) {
  const auto verdict = SSL_get_verify_result(&session);
  if (verdict == X509_V_OK) return "";
  return fmt::format("its certificate is refused: {}; see redis.tls.ca",
                     X509_verify_cert_error_string(verdict));
}

}  // namespace cellsync

#else

namespace cellsync {

StatusOr<TlsContext> LoadTlsContext(const TlsFiles& /*files*/) {
  return Invalid(
      "this cellsync was built with a hiredis that has no TLS, and will not use plain text for "
      "rediss://; use the build for Debian 13");
}

// Neither is reached without a context.
StatusOr<ssl_st*> StartTls(const TlsContext& /*context*/, const std::string& /*host*/,
                           redisContext& /*connection*/) {
  ReportBug(std::source_location::current());
}

std::string CertificateFault(const ssl_st& /*session*/) {
  ReportBug(std::source_location::current());
}

}  // namespace cellsync

#endif

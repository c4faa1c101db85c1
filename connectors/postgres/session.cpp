#include "connectors/postgres/session.h"

#include <fcntl.h>
#include <libpq-fe.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <pqxx/pqxx>

#if PQXX_VERSION_MAJOR < 7
// This libpqxx loses the result of a query whose connection breaks, about 2 KB each time.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:PQmakeEmptyPGresult"; }
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }  // NOLINT
#endif

namespace cellsync {
namespace {

#if PQXX_VERSION_MAJOR < 7
class SilentNotices : public pqxx::errorhandler {
 public:
  explicit SilentNotices(pqxx::connection& connection) : pqxx::errorhandler(connection) {}
  bool operator()(const char* /*message*/) noexcept override { return false; }
};
#else
struct SilentNotices {
  explicit SilentNotices(pqxx::connection& connection) {
    connection.set_notice_handler([](pqxx::zview) {});
  }
};
#endif

pqxx::result Send(pqxx::nontransaction& channel, const std::string& sql,
                  const std::vector<std::string>& parameters) {
  if (parameters.empty()) return channel.exec(sql);
#if PQXX_VERSION_MAJOR < 7
  return channel.exec_params(sql, pqxx::prepare::make_dynamic_params(parameters));
#else
  pqxx::params list;
  list.append_multi(parameters);
  return channel.exec(sql, list);
#endif
}

}  // namespace

std::optional<ConnectionInfo> ReadPostgresUrl(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!parsed) return std::nullopt;
  std::map<std::string, std::string> options = {{"connect_timeout", "5"},
                                                {"keepalives_idle", "10"},
                                                {"keepalives_interval", "3"},
                                                {"tcp_user_timeout", "20000"},
                                                {"application_name", "cellsync"}};
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) options[option->keyword] = option->val;
  }
  const auto given = [&](const char* keyword) {
    return options.count(keyword) > 0 ? options[keyword] : "";
  };
  // An unescaped '@' or '/' in a password puts a part of it here, and from here into messages.
  if ((given("host") + given("dbname")).find('@', 1) != std::string::npos ||
      given("port").find_first_not_of("0123456789,") != std::string::npos) {
    return std::nullopt;
  }
  ConnectionInfo info;
  info.name =
      given("host") + (given("port").empty() ? "" : ":" + given("port")) + "/" + given("dbname");
  options["client_encoding"] = "UTF8";
  for (const auto& [keyword, value] : options) {
    info.options += keyword + "='";
    for (const char letter : value) {
      if (letter == '\'' || letter == '\\') info.options += '\\';
      info.options += letter;
    }
    info.options += "' ";
  }
  return info;
}

// Transactions are plain SQL on a nontransaction: libpqxx's commit() can report a success that was
// a rollback.
struct Session::State {
  std::unique_ptr<pqxx::connection> connection;
  std::unique_ptr<SilentNotices> notices;
  std::unique_ptr<pqxx::nontransaction> channel;
  std::mutex mutex;
  int socket = -1;  // A duplicate, so that the number stays ours when libpq closes its own.
  bool interrupted = false;
};

Session::Session() : state_(std::make_unique<State>()) {}
Session::~Session() { Disconnect(); }

std::string Session::Connect(const std::string& options) {
  try {
    state_->connection = std::make_unique<pqxx::connection>(options);
#if PQXX_VERSION_MAJOR < 7
    state_->connection->inhibit_reactivation(true);
#endif
    state_->notices = std::make_unique<SilentNotices>(*state_->connection);
    state_->channel = std::make_unique<pqxx::nontransaction>(*state_->connection);
  } catch (const std::exception& error) {
    Disconnect();
    return error.what();
  }
  const std::lock_guard lock(state_->mutex);
  state_->socket = fcntl(state_->connection->sock(), F_DUPFD_CLOEXEC, 0);
  if (state_->interrupted) shutdown(state_->socket, SHUT_RDWR);
  return "";
}

void Session::Disconnect() {
  state_->channel.reset();
  state_->notices.reset();
  state_->connection.reset();
  const std::lock_guard lock(state_->mutex);
  if (state_->socket >= 0) close(state_->socket);
  state_->socket = -1;
}

bool Session::IsConnected() const { return state_->channel != nullptr; }

SqlResult Session::Execute(const std::string& sql, const std::vector<std::string>& parameters) {
  SqlResult out;
  try {
    const pqxx::result result = Send(*state_->channel, sql, parameters);
    out.affected = result.affected_rows();
    out.rows.reserve(result.size());
    for (const auto& row : result) {
      auto& values = out.rows.emplace_back();
      values.reserve(row.size());
      for (const auto& field : row) {
        values.emplace_back();
        if (!field.is_null()) values.back().emplace(field.c_str(), field.size());
      }
    }
  } catch (const pqxx::sql_error& error) {
    out.error = error.what();
    out.state = error.sqlstate();
  } catch (const std::exception& error) {
    out.error = std::string("ERROR:  ") + error.what();
  }
  return out;
}

void Session::Interrupt() {
  const std::lock_guard lock(state_->mutex);
  state_->interrupted = true;
  if (state_->socket >= 0) shutdown(state_->socket, SHUT_RDWR);
}

}  // namespace cellsync

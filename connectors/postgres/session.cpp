#include "connectors/postgres/session.h"

#include <fcntl.h>
#include <libpq-fe.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <pqxx/pqxx>
#include <string_view>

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

std::unique_ptr<pqxx::stream_from> OpenStream(pqxx::nontransaction& channel,
                                              const std::string& query) {
#if PQXX_VERSION_MAJOR < 7
  return std::make_unique<pqxx::stream_from>(channel, "(" + query + ")");
#else
  return std::make_unique<pqxx::stream_from>(channel, pqxx::from_query, query);
#endif
}

bool ReadLine(pqxx::stream_from& stream, std::string& line) {
#if PQXX_VERSION_MAJOR < 7
  if (!stream.get_raw_line(line)) return false;
#else
  const auto [text, size] = stream.get_raw_line();
  if (!text) return false;
  line.assign(text.get(), size);
#endif
  if (!line.empty() && line.back() == '\n') line.pop_back();
  return true;
}

// A field of COPY's text format. libpqxx 6 decodes only rows whose width is fixed at compile time.
std::optional<std::string> Unescaped(std::string_view field) {
  if (field == "\\N") return std::nullopt;
  constexpr std::string_view kLetters = "bfnrtv";
  constexpr std::string_view kMeanings = "\b\f\n\r\t\v";
  std::string text;
  for (size_t slash = 0; (slash = field.find('\\')) < field.size() - 1;
       field.remove_prefix(slash + 2)) {
    const size_t letter = kLetters.find(field[slash + 1]);
    text.append(field.substr(0, slash)) +=
        letter < kLetters.size() ? kMeanings[letter] : field[slash + 1];
  }
  return std::move(text.append(field));
}

void AddFields(std::string_view line, std::vector<std::optional<std::string>>& row) {
  for (size_t tab = 0; (tab = line.find('\t')) != std::string_view::npos;
       line.remove_prefix(tab + 1))
    row.push_back(Unescaped(line.substr(0, tab)));
  row.push_back(Unescaped(line));
}

template <typename Work>
SqlResult Catching(Work work) {
  SqlResult out;
  try {
    work(out);
  } catch (const pqxx::sql_error& error) {
    out.error = error.what();
    out.state = error.sqlstate();
  } catch (const std::exception& error) {
    out.error = error.what();
    if (out.error.empty()) out.error = "the connection failed";
  }
  return out;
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
  std::unique_ptr<pqxx::stream_from> stream;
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
  // Or the stream would be read to its end.
  if (state_->stream) HangUp();
  state_->stream.reset();
  state_->channel.reset();
  state_->notices.reset();
  state_->connection.reset();
  const std::lock_guard lock(state_->mutex);
  if (state_->socket >= 0) close(state_->socket);
  state_->socket = -1;
}

bool Session::IsConnected() const { return state_->channel != nullptr; }

SqlResult Session::Execute(const std::string& sql, const std::vector<std::string>& parameters) {
  return Catching([&](SqlResult& out) {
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
  });
}

SqlResult Session::Stream(const std::string& query) {
  return Catching([&](SqlResult&) { state_->stream = OpenStream(*state_->channel, query); });
}

SqlResult Session::NextRows(size_t most_rows, size_t enough_bytes) {
  return Catching([&](SqlResult& out) {
    std::string line;
    size_t width = 0;
    for (size_t bytes = 0; state_->stream && out.rows.size() < most_rows && bytes < enough_bytes;) {
      if (!ReadLine(*state_->stream, line)) return state_->stream.reset();
      auto& row = out.rows.emplace_back();
      row.reserve(width);
      AddFields(line, row);
      width = row.size();
      bytes += line.size() + (width * sizeof(row.front()));
    }
  });
}

void Session::HangUp() {
  const std::lock_guard lock(state_->mutex);
  if (state_->socket >= 0) shutdown(state_->socket, SHUT_RDWR);
}

void Session::Interrupt() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->interrupted = true;
  }
  HangUp();
}

}  // namespace cellsync

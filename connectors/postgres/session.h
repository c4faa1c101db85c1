// One blocking libpqxx connection. This header and its source are C++17.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace cellsync {

struct SqlResult {
  std::vector<std::vector<std::optional<std::string>>> rows;
  size_t affected = 0;
  std::string error;  // Empty on success.
  std::string state;  // The error's SQLSTATE, if it is known.
};

struct ConnectionInfo {
  std::string options;  // The URL's settings with cellsync's defaults, password included.
  std::string name;     // host:port/database
};

// Nullopt if libpq cannot read the URL.
std::optional<ConnectionInfo> ReadPostgresUrl(const std::string& url);

class Session {
 public:
  Session();
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Returns the error, or nothing. It never reconnects by itself.
  std::string Connect(const std::string& options);
  void Disconnect();
  bool IsConnected() const;

  // Without parameters, `sql` may be several statements.
  SqlResult Execute(const std::string& sql, const std::vector<std::string>& parameters);

  // Starts a query whose rows come as they are asked for. Nothing else can run until they have
  // ended, which a result without rows says.
  SqlResult Stream(const std::string& query);
  SqlResult NextRows(size_t most_rows, size_t enough_bytes);

  // From any thread. The first makes the current call fail, and the second every later one too.
  void HangUp();
  void Interrupt();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cellsync

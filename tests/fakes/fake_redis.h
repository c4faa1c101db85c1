#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "connectors/redis/redis.h"
#include "core/resp/effects.h"
#include "tests/fakes/world.h"

namespace cellsync {

// The commands that the pipeline sends.
class FakeRedisServer {
 public:
  struct Key {
    Atom::Shape shape = Atom::Shape::kString;
    std::map<std::string, std::string> members;
    bool expires = false;

    bool operator==(const Key&) const = default;
  };
  using Data = std::map<std::string, Key>;

  std::unique_ptr<Redis> Connect(Process& process, Scope& scope, std::string identity);

  // A restart or a failover: every connection is lost.
  void Replace(Data replacement);
  void FlushAll();
  // The time of every key that has one runs out.
  void Expire();
  // Outside any connection.
  void Write(const Commands& commands);

  Data data;
  bool up = true;
  bool has_lost_data = false;
  // What INFO says that a command inside an EXEC takes.
  int64_t micros_for_command = 1;
  // What INFO says that it has room for; 0 for no limit. It takes more all the same.
  size_t most_keys = 0;
  // Where a reader could look.
  std::function<void()> after_exec;
  std::function<void(std::string_view channel, std::string_view message)> on_publish;

 private:
  class Client;

  struct Session {
    std::optional<uint64_t> incarnation;
    std::map<std::string, uint64_t> watched;
  };

  StatusOr<Replies> Serve(Session& session, const Commands& commands);
  Reply Execute(const std::vector<std::string_view>& words);
  Reply ReadMembers(const std::vector<std::string_view>& words) const;
  Reply Change(const std::vector<std::string_view>& words);
  Reply OnScores(const std::vector<std::string_view>& words);
  bool Apply(const Effect& effect);

  uint64_t incarnation_ = 0;
  int64_t exec_micros_ = 0;
  std::map<std::string, uint64_t> versions_;
};

}  // namespace cellsync

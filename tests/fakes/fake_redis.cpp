#include "tests/fakes/fake_redis.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "core/base/text.h"

namespace cellsync {
namespace {

using Shape = Atom::Shape;

constexpr size_t kScanPage = 10;
constexpr size_t kBytesOfKey = 1000;

Reply Text(std::string text) { return {.shape = Reply::Shape::kText, .text = std::move(text)}; }
Reply Integer(size_t number) {
  return {.shape = Reply::Shape::kInteger, .integer = static_cast<int64_t>(number)};
}
Reply Array(Replies elements) {
  return {.shape = Reply::Shape::kArray, .elements = std::move(elements)};
}
Reply WrongType() { return {.shape = Reply::Shape::kError, .text = "WRONGTYPE"}; }

}  // namespace

class FakeRedisServer::Client final : public Redis {
 public:
  Client(FakeRedisServer& server, Process& process, Scope& scope, std::string identity)
      : server_(server), wire_(process, scope, server.up), identity_(std::move(identity)) {}

  Task<StatusOr<Replies>> Send(const Commands& commands) override {
    if (!session_) session_ = std::make_shared<Session>();
    return Continue(commands);
  }

  Task<StatusOr<Replies>> Continue(const Commands& commands) override {
    const std::shared_ptr<Session> session = session_;
    if (!session) co_return Unavailable("not connected");
    std::function<StatusOr<Replies>()> serve = [&server = server_, session, commands] {
      return server.Serve(*session, commands);
    };
    Task<StatusOr<Replies>> call =
        wire_.Ask(std::string(commands.Encoded(commands.Count() - 1)), std::move(serve));
    auto replies = co_await call;
    if (!replies.ok() && session_ == session) session_.reset();
    co_return replies;
  }

  std::string Identity() const override { return identity_; }

 private:
  FakeRedisServer& server_;
  Wire wire_;
  const std::string identity_;
  std::shared_ptr<Session> session_;
};

std::unique_ptr<Redis> FakeRedisServer::Connect(Process& process, Scope& scope,
                                                std::string identity) {
  return std::make_unique<Client>(*this, process, scope, std::move(identity));
}

void FakeRedisServer::Replace(Data replacement) {
  data = std::move(replacement);
  ++incarnation_;
  has_lost_data = true;
}

void FakeRedisServer::FlushAll() {
  for (const auto& [name, key] : std::exchange(data, {})) ++versions_[name];
  has_lost_data = true;
}

void FakeRedisServer::Expire() {
  std::erase_if(data, [](const auto& item) { return item.second.expires; });
}

void FakeRedisServer::Write(const Commands& commands) {
  for (size_t i = 0; i < commands.Count(); ++i) Execute(commands.Words(i));
}

StatusOr<Replies> FakeRedisServer::Serve(Session& session, const Commands& commands) {
  if (session.incarnation.value_or(incarnation_) != incarnation_)
    return Unavailable("the connection was reset");
  session.incarnation = incarnation_;
  Replies replies;
  std::optional<std::vector<std::vector<std::string_view>>> queued;
  for (size_t i = 0; i < commands.Count(); ++i) {
    const std::vector<std::string_view> words = commands.Words(i);
    Reply& reply = replies.emplace_back(Text("OK"));
    if (words[0] == "EXEC") {
      const bool intact = std::ranges::all_of(
          std::exchange(session.watched, {}),
          [&](const auto& item) { return versions_[item.first] == item.second; });
      reply = intact ? Array({}) : Reply();
      for (size_t next = 0; intact && next < queued->size(); ++next)
        reply.elements.push_back(Execute((*queued)[next]));
      exec_micros_ += micros_for_command * std::ssize(reply.elements);
      queued.reset();
      if (after_exec) after_exec();
    } else if (queued) {
      queued->push_back(words);
      replies.pop_back();
    } else if (words[0] == "MULTI") {
      queued.emplace();
    } else if (words[0] == "WATCH") {
      session.watched.emplace(words[1], versions_[std::string(words[1])]);
    } else if (words[0] == "UNWATCH") {
      session.watched.clear();
    } else {
      reply = Execute(words);
    }
  }
  return replies;
}

Reply FakeRedisServer::Execute(const std::vector<std::string_view>& words) {
  const std::string_view name = words[0];
  if (name == "INFO")
    return Text(
        fmt::format("maxmemory_policy:noeviction\r\nmaxmemory:{}\r\nused_memory:{}\r\ncmdstat_exec:"
                    "calls=1,usec={}\r\n",
                    most_keys * kBytesOfKey, data.size() * kBytesOfKey, exec_micros_));
  if (name == "TOUCH") return Integer(0);
  // Nothing may rest on it, so it is as good as random.
  if (name == "OBJECT") return Integer(static_cast<size_t>(exec_micros_) % 8);
  if (name == "SPOP") {
    Reply members = ReadMembers({"SRANDMEMBER", words[1], words[2]});
    for (const Reply& member : members.elements) Change({"SREM", words[1], member.text});
    return members;
  }
  if (name == "HMGET") {
    Replies values;
    for (const std::string_view field : std::span(words).subspan(2))
      values.push_back(ReadMembers({"HGET", words[1], field}));
    return Array(std::move(values));
  }
  if (name == "SET" && words.size() > 3) {
    Reply reply = Change({words.begin(), words.begin() + 3});
    data.at(std::string(words[1])).expires = true;
    return reply;
  }
  if (name.ends_with("BYSCORE") || name.ends_with("STORE")) return OnScores(words);
  if (name == "DBSIZE") return Integer(data.size());
  if (name == "PUBLISH" && on_publish) on_publish(words[1], words[2]);
  if (name == "MGET") {
    Replies values;
    for (const std::string_view key : std::span(words).subspan(1)) {
      const Reply value = ReadMembers({"GET", key});
      values.push_back(value.IsError() ? Reply() : value);
    }
    return Array(std::move(values));
  }
  if (name == "SCAN") {
    Replies names;
    auto next = words[1] == "0" ? data.begin() : data.lower_bound(std::string(words[1]));
    for (; next != data.end() && names.size() < kScanPage; ++next)
      names.push_back(Text(next->first));
    return Array({Text(next == data.end() ? "0" : next->first), Array(std::move(names))});
  }
  if (name == "SSCAN" || name == "HSCAN") {
    const Reply all = name == "SSCAN" ? ReadMembers({"SRANDMEMBER", words[1], "1000000"})
                                      : ReadMembers({"HGETALL", words[1]});
    return all.IsError() ? all : Array({Text("0"), all});
  }
  const bool reads = name.ends_with("GET") || name == "HGETALL" ||
                     name.find("RAND") != std::string_view::npos || name == "SISMEMBER" ||
                     name == "ZSCORE" || name == "SCARD" || name == "HLEN";
  return reads ? ReadMembers(words) : Change(words);
}

Reply FakeRedisServer::ReadMembers(const std::vector<std::string_view>& words) const {
  const std::string_view name = words[0];
  const Shape shape = name == "GET"    ? Shape::kString
                      : name[0] == 'H' ? Shape::kHash
                      : name[0] == 'S' ? Shape::kSet
                                       : Shape::kSortedSet;
  const auto found = data.find(std::string(words[1]));
  if (found != data.end() && found->second.shape != shape) return WrongType();
  const Key none;
  const auto& members = (found == data.end() ? none : found->second).members;
  if (name == "SCARD" || name == "HLEN") return Integer(members.size());
  if (name == "HGETALL" || name.find("RAND") != std::string_view::npos) {
    Replies items;
    for (const auto& [member, value] : members) {
      if (name != "HGETALL" && ToNumber<size_t>(words[2]) == items.size()) break;
      items.push_back(Text(member));
      if (name == "HGETALL") items.push_back(Text(value));
    }
    return Array(std::move(items));
  }
  const auto member = members.find(name == "GET" ? "" : std::string(words[2]));
  if (name == "SISMEMBER") return Integer(member == members.end() ? 0 : 1);
  return member == members.end() ? Reply() : Text(member->second);
}

// ZRANGEBYSCORE, ZREMRANGEBYSCORE, ZRANGESTORE with BYSCORE, and ZUNIONSTORE of two sets.
Reply FakeRedisServer::OnScores(const std::vector<std::string_view>& words) {
  using Members = std::map<std::string, std::string>;
  const auto between = [&](std::string_view key, std::string_view least, std::string_view most) {
    const auto number = [](std::string_view text) { return std::stod(std::string(text)); };
    const auto found = data.find(std::string(key));
    Members members = found != data.end() ? found->second.members : Members();
    std::erase_if(members, [&](const auto& member) {
      return number(member.second) < number(least) || number(member.second) > number(most);
    });
    return members;
  };
  const std::string_view name = words[0];
  const std::string_view key = words[1];
  if (name.ends_with("BYSCORE")) {
    Replies found;
    for (const auto& [member, score] : between(key, words[2], words[3])) {
      found.push_back(Text(member));
      if (name == "ZREMRANGEBYSCORE") Change({"ZREM", key, member});
    }
    return name == "ZRANGEBYSCORE" ? Array(std::move(found)) : Integer(found.size());
  }
  Members stored = name == "ZRANGESTORE" ? between(words[2], words[3], words[4])
                                         : between(words[3], "-inf", "+inf");
  if (name == "ZUNIONSTORE") stored.merge(between(words[4], "-inf", "+inf"));
  Change({"DEL", key});
  for (const auto& [member, score] : stored) Change({"ZADD", key, score, member});
  return Integer(stored.size());
}

// A write's reply says only whether it failed.
Reply FakeRedisServer::Change(const std::vector<std::string_view>& words) {
  Commands one;
  one.Add({words[0] == "UNLINK" ? "DEL" : words[0]},
          std::vector<std::string>(words.begin() + 1, words.end()));
  bool fits = true;
  ForEachEffect(one, [&](const Effect& effect) { fits = fits && Apply(effect); });
  return fits ? Integer(0) : WrongType();
}

bool FakeRedisServer::Apply(const Effect& effect) {
  const Atom& atom = effect.atom;
  const bool existed = data.contains(atom.key);
  if (effect.verb == Effect::Verb::kDeleteKey ||
      (effect.verb == Effect::Verb::kPut && atom.shape == Shape::kString))
    data.erase(atom.key);
  Key& key = data.try_emplace(atom.key, Key{.shape = atom.shape, .members = {}}).first->second;
  if (key.shape != atom.shape) return false;
  const auto before = key.members.extract(atom.member);
  if (const Value after = effect.On(before ? Value(before.mapped()) : std::nullopt))
    key.members[atom.member] = *after;
  if (existed || !key.members.empty()) ++versions_[atom.key];
  if (key.members.empty()) data.erase(atom.key);
  return true;
}

}  // namespace cellsync

#include "connectors/redis/client.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/text.h"
#include "core/resp/tagging.h"

namespace cellsync {
namespace {

constexpr absl::Duration kTimeout = absl::Seconds(5);
constexpr absl::Duration kSentinelTimeout = absl::Seconds(1);

using Ips = StatusOr<std::vector<std::string>>;

// hiredis would resolve the name on the loop.
Task<Ips> Resolve(Loop& loop, const std::string& host) {
  return loop.Offload<Ips>([host]() -> Ips {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found))
      return Unavailable("{}", gai_strerror(error));
    std::vector<std::string> ips;
    for (const addrinfo* item = found; item != nullptr; item = item->ai_next) {
      std::array<char, INET6_ADDRSTRLEN> ip{};
      if (uv_ip_name(item->ai_addr, ip.data(), ip.size()) == 0) ips.emplace_back(ip.data());
    }
    freeaddrinfo(found);
    return ips;
  });
}

Commands Greeting(const RedisAddress& server) {
  Commands commands;
  if (!server.user.empty()) {
    commands.Add({"AUTH", server.user, server.password});
  } else if (!server.password.empty()) {
    commands.Add({"AUTH", server.password});
  }
  if (server.database != 0) commands.Add({"SELECT", std::to_string(server.database)});
  commands.Add({"PING"});
  return commands;
}

// An error outside EXEC that is about the server rather than about a key.
Status ServerTrouble(const Replies& replies) {
  for (const Reply& reply : replies) {
    if (!reply.IsError() || reply.text.starts_with("WRONGTYPE")) continue;
    // Redis repeats the arguments of a command that it does not know.
    return Unavailable("{}", reply.text.substr(0, reply.text.find(", with args")));
  }
  return OkStatus();
}

// A SCAN comes alone, or first in a MULTI.
std::optional<size_t> FindScan(const Commands& commands) {
  const size_t place = commands.Count() > 1 ? 1 : 0;
  return commands.Words(place)[0] == "SCAN" ? std::optional(place) : std::nullopt;
}

}  // namespace

RedisClient::RedisClient(Loop& loop, Scope& scope, RedisAddress address, TlsFiles tls_files,
                         std::string name)
    : loop_(loop),
      scope_(scope),
      address_(std::move(address)),
      tls_files_(std::move(tls_files)),
      name_(std::move(name)),
      on_end_(scope.OnEnd([this] { CloseLinks(); })) {
  nodes_ = address_.seeds;
  if (!address_.sentinels.empty()) scope.Spawn(FollowFailovers());
}

void RedisClient::CloseLinks() {
  for (const auto& opened : opened_) {
    if (const auto link = opened.lock()) link->Close(scope_.Alive());
  }
}

Task<StatusOr<Replies>> RedisClient::Send(const Commands& commands) {
  while (connecting_) CO_RETURN_IF_ERROR(co_await scope_.Wait(connected_));
  if (!link_ || !link_->IsOpen()) {
    connecting_ = true;
    const Status status = co_await Connect();
    connecting_ = false;
    connected_.Notify();
    CO_RETURN_IF_ERROR(status);
  }
  auto replies = co_await Continue(commands);
  co_return replies;
}

Task<StatusOr<Replies>> RedisClient::Continue(const Commands& commands) {
  if (!IsInCluster() || commands.Count() == 0) {
    auto replies = co_await SendAsGiven(commands);
    co_return replies;
  }
  Commands tagged = Tagged(commands, Tag());
  const std::optional<size_t> scan = FindScan(commands);
  // By itself it names no key, and so would not show that the slot is leaving this node.
  if (scan == 0) tagged.Add({"GET", Tag() + address_.absent_key});
  CO_ASSIGN_OR_RETURN(Replies replies, co_await SendAsGiven(tagged));
  if (!scan) co_return replies;
  if (scan == 0) replies.pop_back();
  Reply& page = scan == 0 ? replies[0] : replies.back().elements.at(0);
  for (Reply& key : page.elements.at(1).elements) key.text.erase(0, Tag().size());
  co_return replies;
}

Task<StatusOr<Replies>> RedisClient::SendAsGiven(const Commands& commands) {
  const std::shared_ptr<Link> link = link_;
  if (!link) co_return Unavailable("{}: not connected", name_);
  const auto sent = link->Send(commands);
  auto replies = co_await sent;
  const Status trouble = replies.ok() ? ServerTrouble(*replies) : replies.status();
  if (trouble.ok()) co_return replies;
  // The next connection looks at the server afresh: it may have become a replica.
  link->Close(trouble);
  co_return Within(name_, trouble);
}

Task<StatusOr<std::shared_ptr<Link>>> RedisClient::TakeLink() {
  // No redirect tells a subscriber that the slot has moved.
  if (IsInCluster() && !std::exchange(follows_failovers_, true)) scope_.Spawn(FollowFailovers());
  CO_RETURN_IF_ERROR(co_await Connect());
  co_return link_;
}

Task<Status> RedisClient::Connect() {
  link_.reset();
  const auto server = co_await FindMaster();
  if (!server.ok()) co_return Within(name_, server.status());
  auto link = co_await Open(*server, kTimeout);
  if (!link.ok()) co_return Within(name_, link.status());
  const Commands ask_info{"INFO"};
  const auto sent = (*link)->Send(ask_info);
  const auto replies = co_await sent;
  CO_RETURN_IF_ERROR(Within(name_, replies.ok() ? ServerTrouble(*replies) : replies.status()));
  const std::string& info = replies->front().text;
  if (InfoField(info, "role") != "master") co_return Unavailable("{} is a replica", name_);
  const bool is_node = InfoField(info, "cluster_enabled") == "1";
  if (is_node && !IsInCluster())
    co_return Unsafe("{} is in a Redis Cluster; list its nodes in redis.cluster", name_);
  if (!is_node && IsInCluster())
    co_return Unsafe("{} is a plain server, though redis.cluster lists it", name_);
  CO_RETURN_IF_ERROR(CheckEviction(name_, info));
  identity_ = fmt::format("{}/{}{}", InfoField(info, "run_id"), server->database, Tag());
  master_ = server->Text();
  link_ = *std::move(link);
  co_return OkStatus();
}

Task<StatusOr<std::shared_ptr<Link>>> RedisClient::Open(const RedisAddress& server,
                                                        absl::Duration timeout) {
  // Kept only while it works, so that renewed files are read after a failure.
  TlsContext tls = server.tls ? std::exchange(tls_, nullptr) : nullptr;
  if (server.tls && !tls) {
    const std::function<StatusOr<TlsContext>()> load = [this] {
      return LoadTlsContext(tls_files_);
    };
    CO_ASSIGN_OR_RETURN(tls, co_await loop_.Offload(load));
  }
  CO_ASSIGN_OR_RETURN(const auto ips, co_await Resolve(loop_, server.host));
  const Commands greeting = Greeting(server);
  Status failure = Unavailable("{} has no address", server.host);
  for (const std::string& ip : ips) {
    CO_RETURN_IF_ERROR(scope_.Alive());
    auto link = std::make_shared<Link>(loop_, ip, server.port, timeout);
    if (tls) link->Encrypt(tls, server.host);
    std::erase_if(opened_, [](const auto& other) { return other.expired(); });
    opened_.push_back(link);
    const auto sent = link->Send(greeting);
    const auto replies = co_await sent;
    failure = replies.ok() ? ServerTrouble(*replies) : replies.status();
    if (failure.ok() && tls) tls_ = tls;
    if (failure.ok()) co_return link;
    if (replies.ok()) break;
  }
  co_return failure;
}

Task<StatusOr<RedisAddress>> RedisClient::FindMaster() {
  if (!IsInCluster() && address_.sentinels.empty()) co_return address_;
  Task<StatusOr<RedisAddress>> asking = IsInCluster() ? AskCluster() : AskSentinels();
  auto master = co_await asking;
  co_return master;
}

// Every master that it has met is remembered, so the seeds need not outlive the process.
Task<StatusOr<RedisAddress>> RedisClient::AskCluster() {
  Status failure;
  for (const std::vector<RedisAddress> nodes = nodes_; const RedisAddress& node : nodes) {
    auto master = co_await AskNode(node);
    failure = Within(node.Text(), master.status());
    if (!master.ok()) continue;
    std::ranges::stable_partition(
        nodes_, [&](const RedisAddress& one) { return one.Text() == node.Text(); });
    if (std::ranges::count(nodes_, master->Text(), &RedisAddress::Text) == 0)
      nodes_.push_back(*master);
    co_return master;
  }
  co_return failure;
}

Task<StatusOr<RedisAddress>> RedisClient::AskNode(const RedisAddress& node) {
  CO_ASSIGN_OR_RETURN(const auto link, co_await Open(node, kSentinelTimeout));
  const Commands probe{"GET", Tag() + address_.absent_key};
  const auto sent = link->Send(probe);
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await sent);
  const std::string& text = replies[0].text;
  if (text.starts_with("ASK ")) co_return Unavailable("the slot is being moved");
  if (!text.starts_with("MOVED ")) {
    CO_RETURN_IF_ERROR(ServerTrouble(replies));
    co_return node;
  }
  // "MOVED 3999 host:7000", where no host means the same one.
  const size_t start = text.rfind(' ') + 1;
  const size_t colon = text.rfind(':');
  RedisAddress master = node;
  if (colon > start) master.host = text.substr(start, colon - start);
  master.port = ToNumber<int>(text.substr(colon + 1)).value_or(0);
  co_return master;
}

Task<StatusOr<RedisAddress>> RedisClient::AskSentinels() {
  const Commands question{"SENTINEL", "get-master-addr-by-name", address_.host};
  Status failure;
  for (const RedisAddress& sentinel : address_.sentinels) {
    auto link = co_await Open(sentinel, kSentinelTimeout);
    failure = link.status();
    if (!link.ok()) continue;
    const auto sent = (*link)->Send(question);
    const auto replies = co_await sent;
    failure = replies.ok() ? Unavailable("it knows no master of that name") : replies.status();
    if (!replies.ok() || replies->front().elements.size() != 2) continue;
    RedisAddress master = address_;
    master.sentinels.clear();
    master.host = replies->front().elements[0].text;
    master.port = ToNumber<int>(replies->front().elements[1].text).value_or(0);
    co_return master;
  }
  co_return Within("no sentinel names the master", failure);
}

// An old master goes on taking writes for some seconds after a failover.
Task<Status> RedisClient::FollowFailovers() {
  for (;;) {
    CO_RETURN_IF_ERROR(co_await scope_.Sleep(absl::Seconds(1)));
    const auto master = co_await FindMaster();
    if (link_ && master.ok() && master->Text() != master_)
      link_->Close(Unavailable("its master is now {}", master->Text()));
  }
}

}  // namespace cellsync

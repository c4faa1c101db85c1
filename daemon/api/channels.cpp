#include "daemon/api/channels.h"

namespace cellsync {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(250);

}  // namespace

Channels::Subscription::Subscription(Channels& channels, std::string channel, Listener listener)
    : channels_(channels), channel_(std::move(channel)), listener_(std::move(listener)) {
  std::list<Subscription*>& all = channels_.subscriptions_[channel_];
  if (all.empty()) channels_.Request("SUBSCRIBE", channel_);
  place_ = all.insert(all.end(), this);
}

Channels::Subscription::~Subscription() {
  const auto all = channels_.subscriptions_.find(channel_);
  all->second.erase(place_);
  if (!all->second.empty()) return;
  channels_.subscriptions_.erase(all);
  channels_.Request("UNSUBSCRIBE", channel_);
}

Channels::Channels(Context& context)
    : scope_(context.scope),
      redis_(context.loop, context.scope, context.config.servers[context.config.topology.common],
             context.config.redis_tls, ServerName(context.config, context.config.topology.common)) {
}

void Channels::Request(std::string_view verb, const std::string& channel) {
  if (!link_) return;
  unsent_.Add({verb, redis_.Tag() + channel});
  has_unsent_.Notify();
}

Task<Status> Channels::Run() {
  for (;;) {
    state_ = co_await Listen();
    CO_RETURN_IF_ERROR(scope_.Alive());
    WarnRarely(fmt::format("{}; trying again", Message(state_)));
    if (std::exchange(link_, nullptr)) {
      for (const auto& [channel, all] : subscriptions_) {
        for (const Subscription* one : all) {
          if (one->listener_.on_gap) one->listener_.on_gap();
        }
      }
    }
    CO_RETURN_IF_ERROR(co_await scope_.Sleep(kPause));
  }
}

// Returns why the connection has ended.
Task<Status> Channels::Listen() {
  CO_ASSIGN_OR_RETURN(link_, co_await redis_.TakeLink());
  link_->Listen([this](std::string_view channel, std::string_view message) {
    const auto all = subscriptions_.find(channel.substr(redis_.Tag().size()));
    if (all == subscriptions_.end()) return;
    for (const Subscription* one : all->second) one->listener_.on_message(message);
  });
  unsent_ = {};
  for (const auto& [channel, all] : subscriptions_) Request("SUBSCRIBE", channel);
  CO_RETURN_IF_ERROR(co_await CatchUp());
  state_ = OkStatus();
  while (link_->IsOpen()) {
    if (unsent_.Count() == 0) CO_RETURN_IF_ERROR(co_await scope_.Wait(has_unsent_, kPause));
    // A server that has gone silent shows only when it owes an answer.
    if (unsent_.Count() == 0) unsent_.Add({"PING"});
    link_->Send(std::exchange(unsent_, {}));
  }
  const Status failure = co_await CatchUp();
  co_return failure;
}

Task<Status> Channels::CatchUp() {
  if (!link_) co_return state_;
  unsent_.Add({"PING"});
  const auto sent = link_->Send(std::exchange(unsent_, {}));
  const auto replies = co_await sent;
  co_return Within(redis_.Name(), replies.status());
}

}  // namespace cellsync

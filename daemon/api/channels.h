// Subscriptions to common's channels, all on one connection.
#pragma once

#include <list>

#include "connectors/redis/client.h"
#include "daemon/context/context.h"

namespace cellsync {

class Channels : public Pinned {
 public:
  // Neither callback may begin or end a subscription.
  struct Listener {
    std::function<void(std::string_view message)> on_message;
    // The connection has failed, so messages may be missed.
    std::function<void()> on_gap{};
  };

  // It starts within one turn of the loop, and goes on after a gap.
  class Subscription : public Pinned {
   public:
    Subscription(Channels& channels, std::string channel, Listener listener);
    ~Subscription() override;

   private:
    friend class Channels;
    Channels& channels_;
    const std::string channel_;
    const Listener listener_;
    std::list<Subscription*>::iterator place_;
  };

  explicit Channels(Context& context);

  Task<Status> Run();
  // OK while it is connected.
  const Status& State() const { return state_; }
  // Returns once every subscription stands, and all that was published before has been heard.
  Task<Status> CatchUp();

 private:
  Task<Status> Listen();
  void Request(std::string_view verb, const std::string& channel);

  Scope& scope_;
  RedisClient redis_;
  Status state_ = Unavailable("not connected to Redis yet");
  // A list stays where it is when the map moves it.
  TextMap<std::list<Subscription*>> subscriptions_;
  std::shared_ptr<Link> link_;
  Commands unsent_;
  Signal has_unsent_;
};

}  // namespace cellsync

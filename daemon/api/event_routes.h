// Publishes a request's event, and answers with its outcome.
#pragma once

#include "connectors/http/server.h"
#include "daemon/api/channels.h"
#include "daemon/api/tokens.h"
#include "daemon/publishing/new_ids.h"

namespace cellsync {

class EventRoutes : public Pinned {
 public:
  EventRoutes(Context& context, Channels& channels);

  Status Open();
  Task<StatusOr<HttpAnswer>> PostEvent(const Token& token, HttpExchange& request);
  Task<StatusOr<HttpAnswer>> PostCall(const Token& token, HttpExchange& request,
                                      std::string function);

 private:
  struct Draft {
    Value id{};
    std::string members{};  // All the others, as JSON.
    Value kafka_key{};
    bool is_async = false;
  };

  struct Outgoing {
    std::string id;
    std::string digest;
    std::string record;
    Value kafka_key;
  };

  StatusOr<Draft> ReadEvent(const Token& token, const HttpExchange& request);
  StatusOr<Draft> ReadCall(const Token& token, const HttpExchange& request,
                           const std::string& function);
  static Status ReadOptions(const HttpExchange& request, Draft& draft);
  Task<StatusOr<HttpAnswer>> Submit(Draft draft);
  Task<StatusOr<HttpAnswer>> Deliver(const Outgoing& event);
  Task<StatusOr<HttpAnswer>> Decide(const Outgoing& event);

  Context& context_;
  Channels& channels_;
  const OwnKeys keys_;
  NewIds new_ids_;
  JsonParser parser_;
  // Kafka spends more on a request than on dozens of records in it, so a crowd is better off
  // waiting to share one. A lone event is not.
  std::unique_ptr<TopicProducer> prompt_producer_;
  std::unique_ptr<TopicProducer> lingering_producer_;
  size_t under_way_ = 0;
};

}  // namespace cellsync

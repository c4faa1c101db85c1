// Sends events in order, and reads their outcomes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/context/context.h"
#include "daemon/publishing/new_ids.h"

namespace cellsync {

// An event on its way.
struct Sent {
  std::string label;  // Where it came from, for messages.
  std::optional<std::string> id{};
  // Known once it has been read, or at once if the event cannot have an id.
  std::optional<std::string> outcome{};
  bool refused = false;     // By Kafka, for its size.
  bool has_own_id = false;  // No earlier event can have had it.
  absl::Duration sent_at{};
  // What was under its id before it was sent. The daemon sets that again, unless it forgets the id
  // first and takes the event as a new one.
  std::optional<std::string> earlier_outcome{};
  bool was_asked_again = false;
};

class Publisher {
 public:
  static Task<StatusOr<std::unique_ptr<Publisher>>> Open(Context& context, std::string topic,
                                                         std::string key);

  // With `wants_outcome`, an event without an id is given one.
  void Send(std::string label, std::string event, bool wants_outcome);
  // Returns those sent since the last call, once Kafka has them.
  Task<StatusOr<std::vector<Sent>>> Flush();
  // Fills in each outcome. The answer is no if none arrives for `timeout`.
  Task<Status> AwaitOutcomes(std::vector<Sent>& events, absl::Duration timeout);

 private:
  Publisher(Context& context, std::unique_ptr<Producer> producer)
      : context_(context), producer_(std::move(producer)), new_ids_(context.loop) {}

  void Identify(std::string& event, Sent& sent);
  void AskAgainForExpired(std::span<Sent> events);

  Context& context_;
  std::unique_ptr<Producer> producer_;
  NewIds new_ids_;
  std::vector<std::pair<Sent, Future<StatusOr<int64_t>>>> pending_;
};

}  // namespace cellsync

// The feed's records as events. They are parsed one at a time, since an event can be a thousand
// times its record's size once it is read.
#pragma once

#include <deque>
#include <optional>

#include "core/values/json.h"
#include "daemon/pipeline/event_feed.h"

namespace cellsync {

class ParsedFeed : public Pinned {
 public:
  ParsedFeed(Stores& stores, const Model& model, EventFeed& records)
      : stores_(stores), model_(model), records_(records) {}

  std::optional<Event> Next();
  // As in EventFeed.
  void Rewind(size_t topic, int32_t partition, const Cursor& cursor);
  // Notified when there may be a next one.
  Signal& Arrivals() { return records_.Arrivals(); }
  // Parses a limited amount for Next, for as long as the daemon would only wait for `awaited`.
  Task<Status> ParseAhead(const Future<Status>& awaited);
  // Whether an event since the last call has named a column that the model lacks.
  bool TakeDoubtOfSchema() { return std::exchange(doubts_schema_, false); }

 private:
  std::optional<Event> Parse();

  Stores& stores_;
  const Model& model_;
  EventFeed& records_;
  JsonParser parser_;
  std::deque<Event> ahead_;
  size_t ahead_bytes_ = 0;
  bool doubts_schema_ = false;
  // By topic and partition: the first event that needs a table which is held up. It and all after
  // it are left for a later term.
  std::map<std::pair<size_t, int32_t>, int64_t> held_up_from_;
};

}  // namespace cellsync

// A row's notifications, as server-sent events.
#pragma once

#include <list>

#include "daemon/api/channels.h"
#include "daemon/api/readers.h"
#include "daemon/api/tokens.h"

namespace cellsync {

class Streams : public Pinned {
 public:
  Streams(Context& context, Channels& channels, Readers& readers);

  // Returns an error if the stream could not start, and otherwise when it has ended.
  Task<Status> Serve(const Token& token, HttpExchange& request);
  void EndWhere(const std::function<bool(const Token&)>& test);

  size_t Count() const { return open_.size(); }
  uint64_t Dropped() const { return dropped_; }

 private:
  struct Stream {
    const Token* token = nullptr;
    HttpExchange* exchange = nullptr;
    std::optional<Channels::Subscription> subscription{};
    bool has_started = false;
    bool is_over = false;
    Signal ended{};
    // Until it has started: the latest notice of each row, by table and key.
    std::map<std::string, std::string> early{};
    size_t early_bytes = 0;

    void End() {
      is_over = true;
      ended.Notify();
    }
  };
  // The last that was heard, so that all its streams share the work and the text.
  struct Heard {
    std::string notice;
    std::string table;
    std::shared_ptr<const std::string> event;
  };

  Task<StatusOr<HttpAnswer>> ReadStart(Stream& stream, CacheReader& reader);
  const Heard& Read(std::string_view notice);
  void Hear(Stream& stream, std::string_view notice);

  Context& context_;
  Channels& channels_;
  Readers& readers_;
  std::list<Stream> open_;
  uint64_t dropped_ = 0;
  Heard heard_;
  const Channels::Subscription rebuilds_;
};

}  // namespace cellsync

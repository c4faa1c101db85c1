// One TCP connection, driven by hiredis. Once it has failed it stays closed.
#pragma once

#include <deque>
#include <string>

#include "connectors/loop/loop.h"
#include "connectors/redis/reply_builder.h"
#include "connectors/redis/tls.h"
#include "core/resp/commands.h"

// NOLINTBEGIN(readability-identifier-naming)
struct redisAsyncContext;
struct redisReadTask;
// NOLINTEND(readability-identifier-naming)

namespace cellsync {

class Link : public Pinned {
 public:
  // It fails when a reply has been due for `timeout` and no byte has moved.
  Link(Loop& loop, const std::string& ip, int port, absl::Duration timeout);
  ~Link() override { Close(absl::CancelledError("stopped")); }

  // Before anything is sent.
  void Encrypt(const TlsContext& tls, const std::string& host);
  Future<StatusOr<Replies>> Send(const Commands& commands);
  // From now on the commands may subscribe, to one channel each. They get no replies, and an error
  // closes the link.
  using Hear = std::function<void(std::string_view channel, std::string_view message)>;
  void Listen(Hear hear);
  // Calls that wait get `reason`.
  void Close(const Status& reason);
  bool IsOpen() const { return context_ != nullptr; }

 private:
  struct Call {
    Future<StatusOr<Replies>> result;
    size_t unanswered;
    ReplyBuilder replies;
  };

  // Gives `add` the replies that the parser's item belongs to, and the item's depth.
  template <typename Add>
  static void* OnItem(const redisReadTask* task, Add add);
  void HookParser();

  static void OnReply(redisAsyncContext* context, void* reply, void* self);
  void Attach();
  void Watch(int events, bool wanted);
  void OnReady(int status, int events);
  void ReadPushed();
  void Detach();
  void WatchForSilence();

  Loop& loop_;
  const absl::Duration timeout_;
  redisAsyncContext* context_ = nullptr;
  ssl_st* session_ = nullptr;  // The context owns it.
  Handle<uv_poll_t>::Ptr poll_;
  int events_ = 0;
  std::deque<Call> calls_;
  Hear hear_;
  ReplyBuilder pushed_{Commands()};
  Status failure_;
  absl::Duration last_progress_;
  Timer timer_;
};

}  // namespace cellsync

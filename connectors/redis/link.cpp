#include "connectors/redis/link.h"

#include <hiredis/async.h>
#include <hiredis/hiredis.h>

#include <span>
#include <utility>

namespace cellsync {
namespace {

// hiredis wants an object for each item. It looks into one only if no command is waiting for it.
void* StandIn() {
  static std::string text = "a reply that nothing asked for";
  static redisReply reply = [] {
    redisReply error{};
    error.type = REDIS_REPLY_ERROR;
    error.str = text.data();
    error.len = text.size();
    return error;
  }();
  return &reply;
}

Link& LinkOf(void* self) { return *static_cast<Link*>(self); }

}  // namespace

Link::Link(Loop& loop, const std::string& ip, int port, absl::Duration timeout)
    : loop_(loop), timeout_(timeout), context_(redisAsyncConnect(ip.c_str(), port)) {
  Require(context_ != nullptr);
  if (context_->err != 0) {
    Close(Unavailable("{}", context_->errstr));
  } else {
    Attach();
  }
}

void Link::Encrypt(const TlsContext& tls, const std::string& host) {
  if (!IsOpen()) return;
  const auto session = StartTls(tls, host, context_->c);
  if (!session.ok()) return Close(session.status());
  session_ = *session;
}

// hiredis's own libuv adapter ignores a refused or reset connection.
void Link::Attach() {
  poll_ = Handle<uv_poll_t>::New(nullptr);
  uv_poll_init(loop_.Raw(), &poll_->raw, context_->c.fd);
  HookParser();
  context_->ev.data = this;
  context_->ev.addRead = [](void* self) { LinkOf(self).Watch(UV_READABLE, true); };
  context_->ev.delRead = [](void* self) { LinkOf(self).Watch(UV_READABLE, false); };
  context_->ev.addWrite = [](void* self) { LinkOf(self).Watch(UV_WRITABLE, true); };
  context_->ev.delWrite = [](void* self) { LinkOf(self).Watch(UV_WRITABLE, false); };
  context_->ev.cleanup = [](void* self) { LinkOf(self).Detach(); };
}

template <typename Add>
void* Link::OnItem(const redisReadTask* task, Add add) {
  size_t depth = 0;
  for (const redisReadTask* outer = task->parent; outer != nullptr; outer = outer->parent) ++depth;
  Link& link = LinkOf(task->privdata);
  if (link.hear_) {
    add(link.pushed_, depth);
  } else if (!link.calls_.empty()) {
    add(link.calls_.front().replies, depth);
  }
  return StandIn();
}

void Link::HookParser() {
  static redisReplyObjectFunctions hooks = [] {
    redisReplyObjectFunctions made{};
    made.createString = [](const redisReadTask* task, char* bytes, size_t length) {
      return OnItem(task, [&](ReplyBuilder& replies, size_t depth) {
        const std::string_view text(bytes, length);
        if (task->type == REDIS_REPLY_STATUS) return replies.AddStatus(depth, text);
        if (task->type == REDIS_REPLY_ERROR) return replies.AddError(depth, text);
        replies.AddText(depth, text);
      });
    };
    // The count's type differs between versions of hiredis.
    made.createArray = [](const redisReadTask* task, auto elements) -> void* {
      return OnItem(
          task, [&](ReplyBuilder& replies, size_t depth) { replies.AddArray(depth, elements); });
    };
    made.createInteger = [](const redisReadTask* task, long long integer) {
      return OnItem(
          task, [&](ReplyBuilder& replies, size_t depth) { replies.AddInteger(depth, integer); });
    };
    made.createNil = [](const redisReadTask* task) {
      return OnItem(task, [](ReplyBuilder& replies, size_t depth) { replies.AddNil(depth); });
    };
#if HIREDIS_MAJOR >= 1
    // Only a protocol that is never asked for has these.
    made.createDouble = [](const redisReadTask* task, double, char*, size_t) {
      return hooks.createNil(task);
    };
    made.createBool = [](const redisReadTask* task, int) { return hooks.createNil(task); };
#endif
    made.freeObject = [](void*) {};
    return made;
  }();
  context_->c.reader->fn = &hooks;
  context_->c.reader->privdata = this;
}

void Link::Watch(int events, bool wanted) {
  const int before = std::exchange(events_, wanted ? events_ | events : events_ & ~events);
  if (events_ == before || !poll_) return;
  poll_->raw.data = this;
  uv_poll_start(&poll_->raw, events_, [](uv_poll_t* poll, int status, int ready) {
    LinkOf(poll->data).OnReady(status, ready);
  });
}

void Link::OnReady(int status, int events) {
  if (status < 0 || (events & UV_READABLE) != 0)
    hear_ ? ReadPushed() : redisAsyncHandleRead(context_);
  if (IsOpen() && (status < 0 || (events & UV_WRITABLE) != 0)) redisAsyncHandleWrite(context_);
  // A short write succeeds though the server is silent. One that has filled the socket's buffer
  // goes on only as the server reads.
  const bool is_sending = (events & events_ & UV_WRITABLE) != 0;
  if ((events & UV_READABLE) != 0 || is_sending) last_progress_ = loop_.Elapsed();
  if (status < 0) Close(Unavailable("the connection failed"));
}

void Link::Listen(Hear hear) { hear_ = std::move(hear); }

// hiredis's own subscriptions look into replies, which the hooks above do not give it.
void Link::ReadPushed() {
  if (redisBufferRead(&context_->c) != REDIS_OK)
    return Close(Unavailable("{}", context_->c.errstr));
  for (void* item = nullptr; IsOpen();) {
    if (redisGetReplyFromReader(&context_->c, &item) != REDIS_OK)
      return Close(Unavailable("{}", context_->c.errstr));
    if (item == nullptr) return;
    const Reply reply = std::move(pushed_.Take().at(0));
    if (reply.IsError()) return Close(Unavailable("{}", reply.text));
    if (reply.elements.size() == 3 && reply.elements[0].text == "message") {
      hear_(reply.elements[1].text, reply.elements[2].text);
    } else {
      OnReply(context_, item, this);
    }
  }
}

// hiredis is freeing the context, by our wish or after an error.
void Link::Detach() {
  if (context_ == nullptr) return;
  if (const std::string fault = session_ != nullptr ? CertificateFault(*session_) : "";
      !fault.empty())
    failure_.Update(Unavailable("{}", fault));
  failure_.Update(
      Unavailable("{}", context_->c.err != 0 ? context_->c.errstr : "the connection was closed"));
  context_ = nullptr;
  if (poll_) poll_->raw.data = poll_.get();
  poll_.reset();
  timer_.reset();
  for (const Call& call : std::exchange(calls_, {})) call.result.Set(failure_);
}

void Link::Close(const Status& reason) {
  if (!IsOpen()) return;
  failure_.Update(reason);
  redisAsyncContext* context = context_;
  Detach();
  redisAsyncFree(context);
}

Future<StatusOr<Replies>> Link::Send(const Commands& commands) {
  Future<StatusOr<Replies>> result(loop_);
  if (!IsOpen()) result.Set(failure_);
  if (commands.Count() == 0) result.Set(Replies());
  if (result.IsSet()) return result;
  if (calls_.empty()) last_progress_ = loop_.Elapsed();
  calls_.push_back(
      {.result = result, .unanswered = commands.Count(), .replies = ReplyBuilder(commands)});
  for (size_t i = 0; i < commands.Count(); ++i) {
    const std::string_view command = commands.Encoded(i);
    if (hear_) {
      redisAppendFormattedCommand(&context_->c, command.data(), command.size());
    } else {
      redisAsyncFormattedCommand(context_, OnReply, this, command.data(), command.size());
    }
  }
  Watch(UV_WRITABLE, true);
  if (!timer_) WatchForSilence();
  return result;
}

void Link::OnReply(redisAsyncContext* /*context*/, void* reply, void* self) {
  std::deque<Call>& calls = LinkOf(self).calls_;
  if (reply == nullptr || calls.empty()) return;
  Call& call = calls.front();
  if (--call.unanswered > 0) return;
  call.result.Set(call.replies.Take());
  calls.pop_front();
}

void Link::WatchForSilence() {
  timer_ = loop_.After(last_progress_ + timeout_ - loop_.Elapsed(), [this] {
    if (calls_.empty()) {
      timer_.reset();
    } else if (loop_.Elapsed() - last_progress_ >= timeout_) {
      Close(Unavailable("no answer for {}", absl::FormatDuration(timeout_)));
    } else {
      WatchForSilence();
    }
  });
}

}  // namespace cellsync

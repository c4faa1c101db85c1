#include "connectors/redis/link.h"

#include <hiredis/async.h>
#include <hiredis/hiredis.h>

#include <span>
#include <utility>

namespace cellsync {
namespace {

// What hiredis makes its replies with.
const redisReplyObjectFunctions& OwnBuilders() {
  static const std::unique_ptr<redisReader, decltype(&redisReaderFree)> kReader(redisReaderCreate(),
                                                                                redisReaderFree);
  return *kReader->fn;
}

void Convert(const redisReply& raw, Reply& reply) {
  if (raw.type == REDIS_REPLY_STRING && raw.integer > 0) {
    reply.shape = Reply::Shape::kDropped;
    reply.integer = raw.integer;
  } else if (raw.type == REDIS_REPLY_INTEGER) {
    reply.shape = Reply::Shape::kInteger;
    reply.integer = raw.integer;
  } else if (raw.type == REDIS_REPLY_ARRAY) {
    reply.shape = Reply::Shape::kArray;
    reply.elements.reserve(raw.elements);
    for (const redisReply* element : std::span(raw.element, raw.elements))
      Convert(*element, reply.elements.emplace_back());
  } else if (raw.type != REDIS_REPLY_NIL) {
    reply.shape = raw.type == REDIS_REPLY_ERROR ? Reply::Shape::kError : Reply::Shape::kText;
    reply.text.append(raw.str, raw.len);
  }
}

bool IsQueued(const redisReply& raw) {
  return raw.type == REDIS_REPLY_STATUS && std::string_view(raw.str, raw.len) == "QUEUED";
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
  static redisReplyObjectFunctions builders = OwnBuilders();
  builders.createString = OnText;
  context_->c.reader->fn = &builders;
  context_->c.reader->privdata = this;
  context_->ev.data = this;
  context_->ev.addRead = [](void* self) { LinkOf(self).Watch(UV_READABLE, true); };
  context_->ev.delRead = [](void* self) { LinkOf(self).Watch(UV_READABLE, false); };
  context_->ev.addWrite = [](void* self) { LinkOf(self).Watch(UV_WRITABLE, true); };
  context_->ev.delWrite = [](void* self) { LinkOf(self).Watch(UV_WRITABLE, false); };
  context_->ev.cleanup = [](void* self) { LinkOf(self).Detach(); };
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
  last_progress_ = loop_.Elapsed();
  if (status < 0 || (events & UV_READABLE) != 0) redisAsyncHandleRead(context_);
  if (IsOpen() && (status < 0 || (events & UV_WRITABLE) != 0)) redisAsyncHandleWrite(context_);
  if (status < 0) Close(Unavailable("the connection failed"));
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
      {.result = result, .unanswered = commands.Count(), .room = commands.ReplyLimit()});
  for (size_t i = 0; i < commands.Count(); ++i) {
    const std::string_view command = commands.Encoded(i);
    redisAsyncFormattedCommand(context_, OnReply, this, command.data(), command.size());
  }
  if (!timer_) WatchForSilence();
  return result;
}

// hiredis would keep all of an EXEC's replies before it hands over any.
void* Link::OnText(const redisReadTask* task, char* text, size_t length) {
  std::deque<Call>& calls = LinkOf(task->privdata).calls_;
  if (calls.empty() || !calls.front().room) return OwnBuilders().createString(task, text, length);
  size_t& room = *calls.front().room;
  const bool drops = length > room && length > Reply::kAlwaysKept;
  room -= std::min(room, length);
  auto* reply =
      static_cast<redisReply*>(OwnBuilders().createString(task, text, drops ? 0 : length));
  if (drops && reply != nullptr) reply->integer = static_cast<int64_t>(length);
  return reply;
}

void Link::OnReply(redisAsyncContext* /*context*/, void* reply, void* self) {
  std::deque<Call>& calls = LinkOf(self).calls_;
  if (reply == nullptr || calls.empty()) return;
  Call& call = calls.front();
  const auto& raw = *static_cast<const redisReply*>(reply);
  if (!IsQueued(raw)) Convert(raw, call.replies.emplace_back());
  if (--call.unanswered > 0) return;
  call.result.Set(std::move(call.replies));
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

#include <algorithm>
#include <deque>
#include <functional>
#include <iostream>

#include "core/values/json.h"
#include "daemon/commands/commands.h"
#include "daemon/publishing/event_check.h"
#include "daemon/publishing/publisher.h"
#include "daemon/terminal/event_input.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// Below the length of librdkafka's queue.
constexpr size_t kLinesAtOnce = 20'000;
constexpr size_t kChunksAhead = 64;

using Lines = StatusOr<std::vector<EventText>>;

// One task sends while another reports, so that waiting for outcomes does not slow the sending.
class Publication {
 public:
  Publication(Context& context, const PublishOptions& options, EventInput& input,
              Publisher& publisher)
      : context_(context), options_(options), input_(input), publisher_(publisher) {}

  Task<Status> Run() {
    const auto reporting = Start(context_.loop, Report());
    const Status sent = co_await SendAll();
    all_sent_ = true;
    changed_.Notify();
    const Status reported = co_await reporting;
    if (!sent.ok()) co_return sent_ == 0 ? sent : Within(Counted(sent_, "event") + " sent", sent);
    if (!reported.ok()) co_return Within(Counted(sent_, "event") + " sent", reported);
    if (rejected_ > 0)
      co_return AnswerIsNo("{} of {} rejected", rejected_, Counted(sent_, "event"));
    if (!options_.wait) PrintNote(fmt::format("Published {}.", Counted(sent_, "event")));
    co_return OkStatus();
  }

 private:
  Task<Status> SendAll() {
    ProgressBar bar("Publishing", "byte");
    const std::function<Lines()> read = [this] { return input_.Read(); };
    while (!input_.AtEnd() && !gave_up_) {
      CO_ASSIGN_OR_RETURN(auto lines, co_await context_.loop.Offload(read));
      for (size_t i = 0; i < lines.size(); ++i) {
        publisher_.Send(fmt::format("{}:{}", input_.Name(), lines[i].line),
                        std::move(lines[i].text), options_.wait);
        if ((i + 1) % kLinesAtOnce != 0 && i + 1 < lines.size()) continue;
        CO_ASSIGN_OR_RETURN(std::vector<Sent> delivered, co_await publisher_.Flush());
        sent_ += std::ssize(delivered);
        chunks_.push_back(std::move(delivered));
        changed_.Notify();
      }
      if (input_.Size() > input_.BytesRead()) bar.Show(input_.BytesRead(), input_.Size());
      while (chunks_.size() > kChunksAhead && !gave_up_)
        CO_RETURN_IF_ERROR(co_await context_.scope.Wait(changed_));
    }
    co_return OkStatus();
  }

  Task<Status> Report() {
    for (;;) {
      while (chunks_.empty() && !all_sent_)
        CO_RETURN_IF_ERROR(co_await context_.scope.Wait(changed_));
      if (chunks_.empty()) co_return OkStatus();
      Status waited;
      if (options_.wait)
        waited = co_await publisher_.AwaitOutcomes(chunks_.front(), options_.timeout);
      Print(chunks_.front());
      chunks_.pop_front();
      gave_up_ = !waited.ok();
      changed_.Notify();
      CO_RETURN_IF_ERROR(waited);
    }
  }

  void Print(const std::vector<Sent>& events) {
    for (const Sent& sent : events) {
      if (!sent.outcome && options_.wait) break;
      if (!sent.outcome) continue;
      if (options_.wait) PrintLine(*sent.outcome);
      if (IsApplied(*sent.outcome)) continue;
      ++rejected_;
      const auto member = [&](std::string_view name) {
        return JsonParser::PeekString(*sent.outcome, name).value_or("");
      };
      PrintNote(
          fmt::format("{}: {}: {}", sent.label, member("code"), Printable(member("message"))));
    }
    std::cout.flush();
  }

  Context& context_;
  const PublishOptions& options_;
  EventInput& input_;
  Publisher& publisher_;
  std::deque<std::vector<Sent>> chunks_;
  Signal changed_;
  bool all_sent_ = false;
  bool gave_up_ = false;
  int64_t sent_ = 0;
  int64_t rejected_ = 0;
};

}  // namespace

Task<Status> PublishCommand(Context& context, const PublishOptions& options) {
  const std::vector<std::string>& topics = context.config.topics;
  const std::string topic = options.topic.empty() ? topics.front() : options.topic;
  if (std::ranges::count(topics, topic) == 0)
    co_return Invalid("topic {} is not in the configuration{}", Quoted(topic),
                      Suggestion(topic, topics));
  EventInput input(options.file);
  CO_RETURN_IF_ERROR(input.Open());
  if (options.dry_run) {
    const Status checked = co_await CheckEvents(context, topic, input);
    co_return checked;
  }
  // Nothing is sent whose outcome could not be read.
  if (options.wait) {
    const auto standing = co_await context.RedisServers()[context.config.topology.common]->Look();
    CO_RETURN_IF_ERROR(standing.status());
  }
  CO_ASSIGN_OR_RETURN(const auto publisher, co_await Publisher::Open(context, topic, options.key));
  Publication publication(context, options, input, *publisher);
  const Status status = co_await publication.Run();
  co_return status;
}

}  // namespace cellsync

#include "daemon/reading/shared_rounds.h"

#include <algorithm>

#include "core/base/read_pace.h"

namespace cellsync {

Commands AskForMarks(const OwnKeys& keys) {
  return {"MGET",         keys.Ready(),       keys.Buckets(),
          keys.Flushed(), keys.PartlyReady(), keys.Position()};
}

Task<StatusOr<MarkedReplies>> AskBetweenMarks(Follower& server, const OwnKeys& keys,
                                              const Commands& commands) {
  const Commands look = AskForMarks(keys);
  Commands bracketed = look;
  bracketed.Append(commands);
  bracketed.Append(look);
  CO_ASSIGN_OR_RETURN(Replies replies, co_await server.Reader().Send(bracketed));
  if (!replies.back().IsWhole()) {
    CO_ASSIGN_OR_RETURN(Replies whole, co_await server.Reader().Continue(look));
    replies.back() = std::move(whole[0]);
  }
  const auto marks = std::make_shared<Marks>();
  marks->before = std::move(replies.front().elements);
  marks->after = std::move(replies.back().elements);
  CO_ASSIGN_OR_RETURN(marks->standing, server.Interpret(marks->after.back()));
  replies.pop_back();
  replies.erase(replies.begin());
  co_return MarkedReplies{.marks = marks, .replies = std::move(replies)};
}

Task<StatusOr<MarkedReplies>> SharedRounds::Ask(Follower& server, const Commands& commands) {
  const Future<StatusOr<MarkedReplies>> mine(scope_.Clock());
  const auto [round, is_first] = gathered_.try_emplace(&server);
  round->second.commands.Append(commands);
  round->second.askers.push_back({.commands = commands.Count(), .answer = mine});
  if (is_first) (co_await Send(server)).IgnoreError();
  auto answer = co_await mine;
  // It did not fit beside the others.
  if (answer.ok() && !std::ranges::all_of(answer->replies, &Reply::IsWhole))
    answer = co_await AskBetweenMarks(server, keys_, commands);
  co_return answer;
}

Task<Status> SharedRounds::Send(Follower& server) {
  (co_await scope_.Sleep(absl::ZeroDuration())).IgnoreError();
  Gathered round = std::move(gathered_.extract(&server).mapped());
  round.commands.LimitReplies(ReadPace::kRoundBytes);
  auto all = co_await AskBetweenMarks(server, keys_, round.commands);
  if (!all.ok()) {
    for (const Asker& asker : round.askers) asker.answer.Set(all.status());
    co_return all.status();
  }
  auto next = std::make_move_iterator(all->replies.begin());
  for (const Asker& asker : round.askers) {
    const auto first = std::exchange(next, next + static_cast<ptrdiff_t>(asker.commands));
    asker.answer.Set(MarkedReplies{.marks = all->marks, .replies = Replies(first, next)});
  }
  co_return OkStatus();
}

}  // namespace cellsync

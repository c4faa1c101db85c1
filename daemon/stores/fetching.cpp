#include "daemon/stores/fetching.h"

namespace cellsync {

void Round::Send(const std::shared_ptr<Round>& round, Signal& answered) {
  const std::vector<Fetch::Request>& requests = round->fetch_.Requests();
  round->replies_.resize(requests.size());
  round->standings_.resize(requests.size());
  round->unanswered_ = requests.size();
  for (size_t i = 0; i < requests.size(); ++i) round->stores_.scope.Spawn(Ask(round, i, answered));
}

Task<Status> Round::Ask(std::shared_ptr<Round> round, size_t request, Signal& answered) {
  const auto& [server, commands] = round->fetch_.Requests()[request];
  auto replies =
      co_await round->stores_.followers[server]->Read(commands, round->standings_[request]);
  // After the scope's end, whoever was waiting may be gone.
  CO_RETURN_IF_ERROR(round->stores_.scope.Alive());
  round->failure_.Update(replies.status());
  round->replies_[request] = std::move(replies).value_or(Replies());
  --round->unanswered_;
  if (round->IsAnswered()) answered.Notify();
  co_return OkStatus();
}

Task<Status> Round::Teach(const StandingTest& is_expected, Facts& facts) {
  CO_RETURN_IF_ERROR(failure_);
  const auto follower_of = [&](size_t request) -> Follower& {
    return *stores_.followers[fetch_.Requests()[request].server];
  };
  for (size_t i = 0; i < standings_.size(); ++i) {
    if (!is_expected(standings_[i]))
      co_return Surprise("{} was read at an unexpected position: {}", follower_of(i).Name(),
                         standings_[i].text.value_or("none"));
  }
  const auto damaged = fetch_.Teach(std::move(replies_), facts);
  if (!damaged) co_return OkStatus();
  Follower& follower = follower_of(*damaged);
  CO_RETURN_IF_ERROR(co_await follower.Invalidate(standings_[*damaged].text));
  co_return Surprise("{} holds something that cellsync did not write", follower.Name());
}

}  // namespace cellsync

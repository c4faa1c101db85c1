#include "daemon/stores/fetching.h"

namespace cellsync {
namespace {

Task<Status> ReadFrom(Follower& follower, const Commands& reads, const StandingTest& is_expected,
                      Standing& standing, Replies& replies) {
  CO_ASSIGN_OR_RETURN(replies, co_await follower.Read(reads, standing));
  if (is_expected(standing)) co_return OkStatus();
  co_return Surprise("{} was read at an unexpected position: {}", follower.Name(),
                     standing.text.value_or("none"));
}

}  // namespace

Task<Status> FetchFacts(Stores& stores, const Fetch& fetch, const StandingTest& is_expected,
                        Facts& facts) {
  const std::vector<Fetch::Request>& requests = fetch.Requests();
  std::vector<Replies> replies(requests.size());
  std::vector<Standing> standings(requests.size());
  std::vector<Task<Status>> reads;
  for (size_t i = 0; i < requests.size(); ++i) {
    Follower& follower = *stores.followers[requests[i].server];
    reads.push_back(
        ReadFrom(follower, requests[i].commands, is_expected, standings[i], replies[i]));
  }
  CO_RETURN_IF_ERROR(co_await stores.scope.All(std::move(reads)));
  const auto damaged = fetch.Teach(std::move(replies), facts);
  if (!damaged) co_return OkStatus();
  Follower& follower = *stores.followers[requests[*damaged].server];
  CO_RETURN_IF_ERROR(co_await follower.Invalidate(standings[*damaged].text));
  co_return Surprise("{} holds something that cellsync did not write", follower.Name());
}

}  // namespace cellsync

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
  std::vector<Replies> replies(stores.followers.size());
  std::vector<Standing> standings(stores.followers.size());
  std::vector<Task<Status>> reads;
  for (size_t server = 0; server < replies.size(); ++server) {
    const Commands& request = fetch.Requests()[server];
    if (request.Count() > 0)
      reads.push_back(ReadFrom(*stores.followers[server], request, is_expected, standings[server],
                               replies[server]));
  }
  CO_RETURN_IF_ERROR(co_await stores.scope.All(std::move(reads)));
  const auto damaged = fetch.Teach(std::move(replies), facts);
  if (!damaged) co_return OkStatus();
  Follower& follower = *stores.followers[*damaged];
  CO_RETURN_IF_ERROR(co_await follower.Invalidate(standings[*damaged].text));
  co_return Surprise("{} holds something that cellsync did not write", follower.Name());
}

}  // namespace cellsync

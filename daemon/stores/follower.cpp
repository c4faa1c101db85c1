#include "daemon/stores/follower.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

namespace cellsync {
namespace {

// The position key is "FORMAT at POSITION ROLES" or "FORMAT rebuilding INSTALLATION TOKEN STEP".
constexpr int64_t kFormat = 2;

std::string PositionInFormat(int64_t format, const Position& position, const std::string& roles) {
  return fmt::format("{} at {} {}", format, position.Text(), roles);
}

}  // namespace

std::string ServerName(const Config& config, size_t server) {
  return fmt::format("Redis ({}) at {}", config.topology.RolesOf(server),
                     config.servers[server].Text());
}

Follower::Follower(Connectors& connectors, Scope& scope, const Config& config, size_t server)
    : scope_(scope),
      metrics_(connectors.metrics),
      server_(server),
      name_(ServerName(config, server)),
      roles_(config.topology.RolesOf(server)),
      keys_(config.wanted.prefix()),
      reader_(connectors.NewRedis(scope, config, server)),
      writer_(connectors.NewRedis(scope, config, server)) {}

std::string Follower::PositionText(const Position& position) const {
  return PositionInFormat(kFormat, position, roles_);
}

std::string Follower::TokenText(uint64_t installation, uint64_t token, uint64_t step) {
  return fmt::format("{} rebuilding {} {} {}", kFormat, installation, token, step);
}

StatusOr<Standing> Follower::Interpret(const Reply& reply) const {
  Standing standing;
  if (reply.IsError())
    return Unsafe("{}: something else has taken the key {}; delete it", name_, keys_.Position());
  if (reply.IsNil()) return standing;
  standing.text = reply.text;
  const auto words = Split(reply.text, ' ');
  if (ToNumber(words[0]) > kFormat)
    return Unsafe("{} holds keys of format {}, which needs a newer cellsync", name_, words[0]);
  if (words.size() < 3) return standing;
  if (const auto position = Position::Parse(words[2])) {
    standing.installation = position->installation;
    standing.has_old_format = reply.text == PositionInFormat(1, *position, roles_);
    if (standing.has_old_format || reply.text == PositionText(*position))
      standing.position = position;
  } else if (words[1] == "rebuilding") {
    standing.installation = ToNumber<uint64_t>(words[2]).value_or(0);
    standing.rebuilding = true;
  }
  return standing;
}

int Follower::CountSilence() {
  for (Lane* lane : {&reads_, &writes_}) lane->silences += lane->awaited > 0 ? 1 : 0;
  return std::max(reads_.silences, writes_.silences);
}

Task<StatusOr<Replies>> Follower::Ask(const Commands& commands) {
  return reads_.Await(Persist(scope_, [this, &commands] { return reader_->Send(commands); }));
}

Task<StatusOr<Standing>> Follower::Look() {
  const Commands look{"MGET", keys_.Position(), keys_.Ready(), keys_.PartlyReady()};
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await Ask(look));
  CO_ASSIGN_OR_RETURN(Standing standing, Interpret(replies[0].elements.at(0)));
  standing.ready = !replies[0].elements.at(1).IsNil() || !replies[0].elements.at(2).IsNil();
  co_return standing;
}

Task<StatusOr<Replies>> Follower::Read(const Commands& reads, Standing& standing) {
  Commands transaction{"MULTI"};
  transaction.Append(reads);
  transaction.Add({"GET", keys_.Position()});
  transaction.Add({"EXEC"});
  CO_ASSIGN_OR_RETURN(Replies replies, co_await Ask(transaction));
  Replies results = std::move(replies.back().elements);
  CO_ASSIGN_OR_RETURN(standing, Interpret(results.at(reads.Count())));
  results.pop_back();
  co_return results;
}

Task<Status> Follower::Apply(const Step& step, std::span<PartWrites> parts) {
  Require(parts.size() == step.Parts());
  std::string at = PositionText(step.from);
  for (uint32_t number = step.from.parts; number < parts.size(); ++number) {
    PartWrites& part = parts[number];
    const Position next = step.After(number + 1);
    // The position passes over a part that has nothing for this server.
    if (part.commands.Count() == 0 && next != step.to) continue;
    const Guarded guarded{.expected = std::move(at),
                          .next = PositionText(next),
                          .or_past = next,
                          .took = part.is_timed ? &part.took : nullptr};
    CO_RETURN_IF_ERROR(co_await writes_.Await(Transact(guarded, part.commands)));
    at = PositionText(next);
  }
  co_return OkStatus();
}

Task<Status> Follower::Swap(Value expected, Value next, const Commands& writes) {
  const Guarded guarded{.expected = std::move(expected), .next = std::move(next)};
  const Status status = co_await Transact(guarded, writes);
  co_return status;
}

Task<Status> Follower::Invalidate(Value expected) {
  const Commands unready{"DEL", keys_.Ready(), keys_.PartlyReady()};
  const Guarded guarded{.expected = std::move(expected), .next = std::nullopt};
  const Status status = co_await Transact(guarded, unready);
  co_return status;
}

Task<Status> Follower::Seize(Value token) {
  Commands transaction{"MULTI"};
  transaction.Add({"DEL", keys_.Ready(), keys_.PartlyReady(), keys_.Position()});
  if (token) transaction.Add({"SET", keys_.Position(), *token});
  transaction.Add({"EXEC"});
  const auto replies = co_await Ask(transaction);
  co_return replies.status();
}

// INFO is the only clock that cellsync's Redis user is allowed. It counts an EXEC once that is
// over.
Follower::Transaction Follower::Compose(const Guarded& guarded, const Commands& writes) const {
  Transaction transaction{.commands = {"MULTI"}, .exec_index = 1};
  Commands& commands = transaction.commands;
  commands.SkipPlainResults();
  if (guarded.took != nullptr) commands.Add({"INFO", "commandstats"});
  commands.Append(writes);
  if (guarded.next) {
    commands.Add({"SET", keys_.Position(), *guarded.next});
  } else {
    commands.Add({"DEL", keys_.Position()});
  }
  commands.Add({"EXEC"});
  if (guarded.took != nullptr) commands.Add({"INFO", "commandstats"});
  // For the next write, which then takes one round trip.
  AddWatch(commands);
  return transaction;
}

Task<Status> Follower::Transact(const Guarded& guarded, const Commands& writes) {
  const Transaction transaction = Compose(guarded, writes);
  for (Retry retry(scope_);;) {
    const auto done = co_await Persist(scope_, [&] { return Attempt(guarded, transaction); });
    if (absl::IsDataLoss(done.status())) {
      // The position has moved, but not all that goes with it.
      CO_RETURN_IF_ERROR(co_await Invalidate(guarded.next));
      co_return Surprise("{}", Message(done.status()));
    }
    if (!done.ok() || *done) co_return done.status();
    CO_RETURN_IF_ERROR(co_await retry.Pause());
  }
}

// False if the EXEC was aborted. The position says whether an attempt whose reply was lost ran.
Task<StatusOr<bool>> Follower::Attempt(const Guarded& guarded, const Transaction& transaction) {
  while (writing_) CO_RETURN_IF_ERROR(co_await scope_.Wait(writer_free_));
  writing_ = true;
  const absl::Cleanup release = [this] {
    writing_ = false;
    writer_free_.Notify();
  };
  const Value watched = TakeWatchedPosition();
  const bool is_watched = watched && watched == guarded.expected;
  if (!is_watched) {
    CO_ASSIGN_OR_RETURN(const bool is_done, co_await WatchAnew(guarded));
    if (is_done) co_return true;
  }
  const auto replies = co_await writer_->Continue(transaction.commands);
  if (!replies.ok()) {
    ++metrics_.watch_retries;
    // The connection may only have gone stale since that WATCH.
    if (is_watched && absl::IsUnavailable(replies.status())) co_return false;
    co_return replies.status();
  }
  const Reply& position = replies->back();
  if (position.shape == Reply::Shape::kText) watched_ = position.text;
  const Reply& executed = replies->at(transaction.exec_index);
  if (executed.IsNil()) {
    ++metrics_.watch_retries;
    co_return false;
  }
  const auto failed = std::ranges::find_if(executed.elements, &Reply::IsError);
  if (failed != executed.elements.end())
    co_return absl::DataLossError(fmt::format("{} failed a command: {}", name_, failed->text));
  if (guarded.took != nullptr) {
    const Reply& info_before = executed.elements.at(0);
    const Reply& info_after = replies->at(transaction.exec_index + 1);
    *guarded.took = ExecTime(info_after.text) - ExecTime(info_before.text);
  }
  co_return true;
}

// True if the server has the writes already, and false if it is where they start.
Task<StatusOr<bool>> Follower::WatchAnew(const Guarded& guarded) {
  Commands watch{"UNWATCH"};
  AddWatch(watch);
  CO_ASSIGN_OR_RETURN(const Replies replies, co_await writer_->Send(watch));
  CO_ASSIGN_OR_RETURN(const Standing found, Interpret(replies.back()));
  if (found.text == guarded.expected) co_return false;
  const std::optional<Position>& goal = guarded.or_past;
  const bool is_past = goal && found.position && found.position->epoch == goal->epoch &&
                       found.position->Reached() > goal->Reached();
  if (found.text == guarded.next || is_past) co_return true;
  co_return Surprise("{} is not where it was: its position is {}", name_,
                     found.text.value_or("gone"));
}

void Follower::AddWatch(Commands& commands) const {
  commands.Add({"WATCH", keys_.Position()});
  commands.Add({"GET", keys_.Position()});
}

}  // namespace cellsync

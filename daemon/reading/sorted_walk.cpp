#include "daemon/reading/sorted_walk.h"

#include <algorithm>

#include "core/keyspace/ranking.h"
#include "core/keyspace/row_format.h"

namespace cellsync {
namespace {

constexpr size_t kMostStreams = Access::kMostStreams;
constexpr size_t kMembersAtOnce = 100'000;

// Many values in each of many groups would be a stream for each pair, so one range takes them all
// in.
std::vector<Range> RangesOf(const Access& access) {
  std::vector<Range> ranges = access.ranges.value_or(std::vector<Range>(1));
  if (ranges.size() < 2 || access.values.size() < 2 ||
      ranges.size() * access.values.size() <= kMostStreams)
    return ranges;
  const auto [first, last] =
      std::ranges::minmax(ranges, {}, [](const Range& range) { return range.low->place; });
  return {{.low = first.low, .high = last.high}};
}

std::string ScoreBound(const std::optional<Range::End>& end, bool low) {
  if (!end) return low ? "-inf" : "+inf";
  return fmt::format("{}{}", end->included ? "" : "(", end->place.score);
}

// The members at a place are after its text, and before that with `past` added.
std::string MemberBound(const std::optional<Range::End>& end, bool low, char past) {
  if (!end) return low ? "-" : "+";
  std::string bound = (low ? '[' : '(') + end->place.text;
  if (end->included != low) bound += past;
  return bound;
}

}  // namespace

SortedWalk::SortedWalk(CacheReader& reader, const Table& table, const Access& access,
                       const SortKey& direction)
    : reader_(reader),
      table_(table),
      access_(access),
      sort_fields_(access.sort_fields),
      type_(table.columns[access.index->column.value_or(0)].type),
      is_by_member_(access.index->IsRanking() || IsOrderedByMember(type_)),
      direction_(direction),
      nulls_(reader, table) {
  const Keys keys(reader.Tables());
  const std::vector<Range> ranges = RangesOf(access);
  for (const std::string& group : access.values) {
    for (const Range& range : ranges) {
      for (const size_t server : ServersOf(reader.Servers(), table)) {
        streams_.push_back({.server = server,
                            .name = keys.Index(table, *access.index, group),
                            .group = group,
                            .unread = range});
      }
    }
    if (!access.ranges && access.index->column &&
        !table.columns[access.index->column.value_or(0)].not_null)
      nulls_.AddSet(keys.Unordered(table, *access.index, group));
  }
  for (Stream& stream : streams_) Queue(stream);
}

void SortedWalk::Queue(Stream& stream) {
  if (!stream.members.empty()) {
    by_first_member_.emplace(stream.members.back().place, &stream);
  } else if (!stream.ended) {
    dry_.push_back(&stream);
  }
}

std::vector<std::string> SortedWalk::Bounds(const Range& range) const {
  if (!is_by_member_) return {ScoreBound(range.low, true), ScoreBound(range.high, false)};
  // A NUL follows a text.
  const char past = sort_fields_ > 0 ? kPastMembers : '\x01';
  return {MemberBound(range.low, true, past), MemberBound(range.high, false, past)};
}

Task<StatusOr<int64_t>> SortedWalk::Count() {
  std::vector<Commands> requests(reader_.Servers().servers);
  for (const Stream& stream : streams_)
    requests[stream.server].Add({is_by_member_ ? "ZLEXCOUNT" : "ZCOUNT", stream.name},
                                Bounds(stream.unread));
  CO_ASSIGN_OR_RETURN(const std::vector<Replies> replies, co_await reader_.AskAll(requests));
  int64_t count = 0;
  for (const Replies& of_server : replies) {
    for (const Reply& reply : of_server) count += reply.integer;
  }
  co_return count;
}

void SortedWalk::Ask(const Stream& stream, const Range& range, std::optional<size_t> most,
                     Commands& commands) const {
  std::vector<std::string> words = Bounds(range);
  words.emplace_back(is_by_member_ ? "BYLEX" : "BYSCORE");
  if (direction_.descending) {
    std::swap(words[0], words[1]);
    words.emplace_back("REV");
  }
  if (most) words.insert(words.end(), {"LIMIT", "0", std::to_string(*most)});
  if (!is_by_member_) words.emplace_back("WITHSCORES");
  commands.Add({"ZRANGE", stream.name}, words);
}

std::vector<SortedWalk::Member> SortedWalk::Members(Reply reply) const {
  std::vector<Member> members;
  for (size_t i = 0; i < reply.elements.size(); ++i) {
    std::string& member = reply.elements[i].text;
    if (is_by_member_) {
      const size_t end = member.find('\0');
      const size_t place_end = sort_fields_ > 0 ? FirstFields(member, sort_fields_).size() : end;
      Place place{.text = member.substr(0, place_end)};
      members.push_back({.place = std::move(place), .text = std::move(member)});
    } else {
      members.push_back(
          {.place = {.score = ToNumber<double>(reply.elements.at(++i).text).value_or(0)},
           .text = std::move(member)});
    }
  }
  return members;
}

void SortedWalk::Take(const Stream& stream, Member member, Candidates& found) const {
  if (access_.has_columns)
    found.rows.push_back(RowOfMember(table_, *access_.index, stream.group, member.text));
  if (is_by_member_) member.text.erase(0, member.text.find('\0') + 1);
  found.Add(std::move(member.text), stream.server);
}

Task<Status> SortedWalk::Refill(size_t wanted) {
  if (dry_.empty()) co_return OkStatus();
  const std::vector<Stream*> dry = std::exchange(dry_, {});
  wanted = std::clamp<size_t>(kMembersAtOnce / dry.size(), 1, std::max<size_t>(wanted, 1));
  for (size_t first = 0; first < dry.size(); first += kMostStreams) {
    const auto some = std::span(dry).subspan(first, std::min(kMostStreams, dry.size() - first));
    CO_RETURN_IF_ERROR(co_await Fill(some, wanted));
  }
  co_return OkStatus();
}

// One more than is wanted shows whether the last of them has a tie.
Task<Status> SortedWalk::Fill(std::span<Stream* const> streams, size_t wanted) {
  std::vector<Commands> requests(reader_.Servers().servers);
  for (const Stream* stream : streams)
    Ask(*stream, stream->unread, wanted + 1, requests[stream->server]);
  CO_ASSIGN_OR_RETURN(std::vector<Replies> replies, co_await reader_.AskAll(requests));
  std::vector<size_t> used(requests.size());
  for (Stream* stream : streams) {
    stream->members = Members(std::move(replies[stream->server][used[stream->server]++]));
    std::ranges::reverse(stream->members);
    stream->ended = stream->members.size() <= wanted;
    Queue(*stream);
  }
  co_return OkStatus();
}

Task<StatusOr<SortedWalk::Tie>> SortedWalk::TakeTie(Place place) {
  Tie tie{.rows = {}, .exact = is_by_member_ || IsExactScore(type_, place.score)};
  const Range::End here{.place = place};
  std::vector<const Stream*> cut_short;
  while (const auto head = by_first_member_.extract(place)) {
    Stream& stream = *head.mapped();
    (direction_.descending ? stream.unread.high : stream.unread.low) = {.place = place,
                                                                        .included = false};
    if (!stream.ended && stream.members.front().place == place) {
      // The page ended inside the tie.
      stream.members.clear();
      cut_short.push_back(&stream);
    }
    for (; !stream.members.empty() && stream.members.back().place == place;
         stream.members.pop_back()) {
      Take(stream, std::move(stream.members.back()), tie.rows);
    }
    Queue(stream);
  }
  if (cut_short.empty()) co_return tie;
  std::vector<Commands> requests(reader_.Servers().servers);
  for (const Stream* stream : cut_short)
    Ask(*stream, {.low = here, .high = here}, std::nullopt, requests[stream->server]);
  CO_ASSIGN_OR_RETURN(std::vector<Replies> replies, co_await reader_.AskAll(requests));
  std::vector<size_t> used(requests.size());
  for (const Stream* stream : cut_short) {
    for (Member& member : Members(std::move(replies[stream->server][used[stream->server]++])))
      Take(*stream, std::move(member), tie.rows);
  }
  co_return tie;
}

Task<StatusOr<SortedWalk::Tie>> SortedWalk::TakeNulls() {
  Tie tie;
  CO_ASSIGN_OR_RETURN(tie.rows, co_await nulls_.Rest());
  co_return tie;
}

Task<StatusOr<SortedWalk::Tie>> SortedWalk::Next(size_t wanted) {
  Tie tie;
  if (direction_.nulls_first) {
    CO_ASSIGN_OR_RETURN(tie, co_await TakeNulls());
  }
  while (tie.rows.keys.empty()) {
    CO_RETURN_IF_ERROR(co_await Refill(wanted));
    if (by_first_member_.empty()) {
      auto nulls = co_await TakeNulls();
      co_return nulls;
    }
    const Place place =
        direction_.descending ? by_first_member_.rbegin()->first : by_first_member_.begin()->first;
    CO_ASSIGN_OR_RETURN(tie, co_await TakeTie(place));
  }
  co_return tie;
}

}  // namespace cellsync

#include "daemon/reading/listing.h"

namespace cellsync {
namespace {

constexpr size_t kCursorsAtOnce = 100;
constexpr std::string_view kPage = "500";

}  // namespace

void Listing::AddWholeTable() {
  if (table_.IsCollection() && !table_.owner) {
    open_.push_back({.holds = Holds::kFields,
                     .server = reader_.Servers().common,
                     .name = keys_.Row(table_, "")});
    return;
  }
  for (const size_t server : ServersOf(reader_.Servers(), table_)) {
    open_.push_back({.holds = table_.IsCollection() ? Holds::kOwners : Holds::kRowKeys,
                     .server = server,
                     .name = keys_.KeySet(table_)});
  }
}

void Listing::AddSet(const std::string& name) {
  for (const size_t server : ServersOf(reader_.Servers(), table_))
    open_.push_back({.holds = Holds::kRowKeys, .server = server, .name = name});
}

Task<Status> Listing::AddReferrers(const ForeignKey& key,
                                   const std::vector<std::string>& referents) {
  if (!key.is_collection) {
    for (const std::string& referent : referents) AddSet(keys_.Referrers(key, referent));
    co_return OkStatus();
  }
  CO_ASSIGN_OR_RETURN(const auto servers, co_await reader_.Locate(table_, referents));
  for (size_t i = 0; i < referents.size(); ++i) {
    if (servers[i])
      open_.push_back({.holds = Holds::kFields,
                       .server = *servers[i],
                       .name = keys_.Row(table_, referents[i]),
                       .owner = referents[i]});
  }
  co_return OkStatus();
}

Task<StatusOr<Candidates>> Listing::Next() {
  std::vector<Cursor> asked;
  std::vector<Commands> requests(reader_.Servers().servers);
  // A map's values come with its fields, and are not needed here.
  for (Commands& request : requests) request.LimitReplies(ReadPace::kRoundBytes);
  // More owners are listed only when the last ones' rows have been, which bounds the queue.
  while (!open_.empty() && asked.size() < kCursorsAtOnce &&
         (asked.empty() || asked.back().holds == open_.front().holds)) {
    const Cursor& cursor = asked.emplace_back(std::move(open_.front()));
    open_.pop_front();
    const bool is_hash = cursor.holds == Holds::kFields && table_.layout == Layout::kMap;
    requests[cursor.server].Add(
        {is_hash ? "HSCAN" : "SSCAN", cursor.name, cursor.place, "COUNT", kPage});
  }
  CO_ASSIGN_OR_RETURN(std::vector<Replies> replies, co_await reader_.AskAll(requests));
  std::vector<size_t> used(requests.size());
  Candidates found;
  for (Cursor& cursor : asked) {
    Reply& page = replies[cursor.server][used[cursor.server]++];
    Take(std::move(cursor), std::move(page), found);
  }
  co_return found;
}

void Listing::Take(Cursor cursor, Reply page, Candidates& found) {
  Replies& items = page.elements.at(1).elements;
  const size_t stride = cursor.holds == Holds::kFields && table_.layout == Layout::kMap ? 2 : 1;
  for (size_t i = 0; i < items.size(); i += stride) {
    std::string& item = items[i].text;
    if (cursor.holds == Holds::kOwners) {
      open_.push_front({.holds = Holds::kFields,
                        .server = cursor.server,
                        .name = keys_.Row(table_, item),
                        .owner = item});
    } else {
      found.Add(cursor.holds == Holds::kFields ? Keys::RowKeyOfField(table_, cursor.owner, item)
                                               : std::move(item),
                cursor.server);
    }
  }
  cursor.place = page.elements[0].text;
  if (cursor.place == "0") return;
  if (cursor.holds == Holds::kFields) {
    open_.push_front(std::move(cursor));
  } else {
    open_.push_back(std::move(cursor));
  }
}

Task<StatusOr<Candidates>> Listing::Rest() {
  Candidates all;
  TextSet seen;
  while (!Done()) {
    CO_ASSIGN_OR_RETURN(Candidates page, co_await Next());
    for (size_t i = 0; i < page.keys.size(); ++i) {
      if (seen.insert(page.keys[i]).second)
        all.Add(std::move(page.keys[i]), page.servers[i].value_or(0));
    }
  }
  co_return all;
}

}  // namespace cellsync

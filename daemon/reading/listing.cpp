#include "daemon/reading/listing.h"
#include "core/query/query_plan.h"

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
  if (table_.family) {
    lists_cold_table_ = true;
    reader_.WishForNothing();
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
  if (key.is_unbuilt) co_return StillBuilding(table_);
  if (table_.family) {
    cold_key_ = &key;
    if (key.is_ownership) {
      const Status status = co_await AddOwned(key, referents);
      co_return status;
    }
    cold_referents_ = referents;
  }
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

// PostgreSQL is not needed for a resident owner whose rows fit one page.
Task<Status> Listing::AddOwned(const ForeignKey& key, const std::vector<std::string>& owners) {
  const auto cursor_of = [&](const std::string& owner, size_t server) {
    return key.is_collection ? Cursor{.holds = Holds::kFields,
                                      .server = server,
                                      .name = keys_.Row(table_, owner),
                                      .owner = owner}
                             : Cursor{.holds = Holds::kRowKeys,
                                      .server = server,
                                      .name = keys_.Referrers(key, owner)};
  };
  const CacheReader::Question question = [&](const std::string& owner, Commands& commands) {
    Ask(cursor_of(owner, 0), commands);
  };
  for (size_t first = 0; first < owners.size(); first += kCursorsAtOnce) {
    const auto span =
        std::span(owners).subspan(first, std::min(kCursorsAtOnce, owners.size() - first));
    const std::vector<std::string> some(span.begin(), span.end());
    CO_ASSIGN_OR_RETURN(auto sights, co_await reader_.Look(table_, some, question));
    for (size_t i = 0; i < some.size(); ++i) {
      Reply& page = sights[i].reply;
      if (!sights[i].is_resident || page.elements.at(0).text != "0")
        cold_referents_.push_back(some[i]);
      if (sights[i].is_resident)
        Take(cursor_of(some[i], sights[i].server), std::move(page), found_early_);
    }
  }
  co_return OkStatus();
}

void Listing::Ask(const Cursor& cursor, Commands& commands) const {
  const bool is_hash = cursor.holds == Holds::kFields && table_.layout == Layout::kMap;
  commands.Add({is_hash ? "HSCAN" : "SSCAN", cursor.name, cursor.place, "COUNT", kPage});
}

Task<StatusOr<Candidates>> Listing::NextCold() {
  std::vector<std::string> keys;
  if (lists_cold_table_) {
    const std::string every_row = "true";
    if (!cold_table_) {
      CO_ASSIGN_OR_RETURN(cold_table_, co_await reader_.ListCold(table_, every_row));
    }
    CO_ASSIGN_OR_RETURN(keys, co_await cold_table_->Next());
    lists_cold_table_ = !keys.empty();
  } else {
    const size_t left = cold_referents_.size() - std::min(cold_referents_.size(), kCursorsAtOnce);
    const auto last = std::span(cold_referents_).subspan(left);
    const std::vector<std::string> some(last.begin(), last.end());
    cold_referents_.resize(left);
    const FactId like = FactId::Of(FactId::Kind::kReferrers, table_.id, cold_key_->id, "");
    CO_ASSIGN_OR_RETURN(FoundKeys found, co_await reader_.FindCold(like, some));
    for (auto& [place, key] : found.keys) keys.push_back(std::move(key));
  }
  Candidates found;
  for (std::string& key : keys) found.Add(std::move(key), 0);
  co_return found;
}

Task<StatusOr<Candidates>> Listing::Next() {
  if (!found_early_.keys.empty()) co_return std::exchange(found_early_, {});
  if (open_.empty()) {
    auto cold = co_await NextCold();
    co_return cold;
  }
  std::vector<Cursor> asked;
  std::vector<Commands> requests(reader_.Servers().servers);
  // A map's values come with its fields, and are not needed here.
  for (Commands& request : requests) request.LimitReplies(ReadPace::kRoundBytes);
  // More owners are listed only when the last ones' rows have been, which bounds the queue.
  while (!open_.empty() && asked.size() < kCursorsAtOnce &&
         (asked.empty() || asked.back().holds == open_.front().holds)) {
    const Cursor& cursor = asked.emplace_back(std::move(open_.front()));
    open_.pop_front();
    Ask(cursor, requests[cursor.server]);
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
  auto [place, items] = ScanPage(std::move(page));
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
  cursor.place = place;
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

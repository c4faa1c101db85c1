#include "core/plan/facts.h"

#include <array>
#include <set>
#include <utility>

#include "core/model/prefetch.h"

namespace cellsync {
namespace {

// Most parents have few children, and most questions need only one.
constexpr size_t kFirstLimit = 64;
constexpr size_t kLimitGrowth = 16;
constexpr size_t kReferrerBytes = 16;

}  // namespace

PackedRow TextFact(std::string_view text) { return PackedRow(std::array{ValueView(text)}); }

Facts::Facts(const Model& model, size_t cache_bytes) : model_(model), cache_bytes_(cache_bytes) {
  for (const Table& table : model.tables) paces_.emplace_back(table.CanHaveLargeRows());
  paces_.emplace_back();
}

void Facts::BeginEntry(uint64_t applied) {
  ++entry_;
  learnt_bytes_ = 0;
  puts_.clear();
  rests_on_.clear();
  links_.clear();
  lacking_.clear();
  for (const Read& read : std::exchange(reads_, {})) Forget(read);
  for (auto next = referring_.begin(); next != referring_.end();) {
    const auto current = next++;
    std::vector<Referring::Link> links = std::move(current->second.links);
    std::erase_if(links, [&](const Referring::Link& link) { return link.entry <= applied; });
    if (links.empty()) {
      referring_.erase(current);
    } else {
      current->second = {.links = std::move(links)};
    }
  }
  table_.Evict(cache_bytes_, applied);
}

void Facts::AskIfUnknown(const FactRef& ref, uint32_t place) {
  Fact& fact = table_[place];
  if (fact.known) return;
  if (fact.cold) return AskBeyondRedis(ref.Id(), fact);
  ++misses_;
  if (!fact.asked) reads_.push_back({.id = ref.Id(), .place = place});
  fact.asked = true;
}

void Facts::AskAll(std::span<FactRef> refs) {
  table_.FindAll(refs);
  for (const FactRef& ref : refs) AskIfUnknown(ref, ref.hint.place);
}

PackedRow Facts::Get(const FactRef& ref) {
  const uint32_t place = table_.Find(ref);
  AskIfUnknown(ref, place);
  table_[place].was_read = true;
  return table_[place].value;
}

std::optional<PackedRow> Facts::Peek(const FactRef& ref) {
  const Fact* fact = table_.Peek(ref);
  return fact != nullptr && fact->known ? std::optional(fact->value) : std::nullopt;
}

Value Facts::GetText(const FactRef& ref) {
  const PackedRow fact = Get(ref);
  return fact ? Value(fact[0]) : std::nullopt;
}

void Facts::Referring::LayLinksOver() {
  for (; laid < links.size(); ++laid) {
    Link& link = links[laid];
    link.changed_children =
        link.refers ? children.insert(link.child).second : children.erase(link.child) > 0;
  }
}

void Facts::Referring::TakeBackLink() {
  const Link link = std::move(links.back());
  links.pop_back();
  if (laid <= links.size()) return;
  laid = links.size();
  if (!link.changed_children) return;
  if (link.refers) {
    children.erase(link.child);
  } else {
    children.insert(link.child);
  }
}

void Facts::AskForReferrers(const FactId& id, Referring& referring, size_t limit) {
  ++misses_;
  if (!std::exchange(referring.asked, true)) reads_.push_back({.id = id, .limit = limit});
}

bool Facts::HasReferrers(const FactId& id) {
  Referring& referring = referring_[id];
  referring.LayLinksOver();
  if (referring.children.empty() && !referring.complete)
    AskForReferrers(id, referring, std::max(kFirstLimit, referring.limit * kLimitGrowth));
  if (referring.children.empty()) AskForColdReferrers(id);
  return !referring.children.empty();
}

std::optional<std::vector<std::string>> Facts::Referrers(const FactId& id, size_t most) {
  Referring& referring = referring_[id];
  referring.LayLinksOver();
  const std::set<std::string>& children = referring.children;
  if (children.size() > most) return std::nullopt;
  AskForColdReferrers(id);
  if (referring.complete) return std::vector(children.begin(), children.end());
  if (referring.count) {
    const size_t removals = std::ranges::count(referring.links, false, &Referring::Link::refers);
    if (*referring.count > most + removals) return std::nullopt;
    AskForReferrers(id, referring, std::max(*referring.count + 1, 2 * referring.limit));
  } else {
    AskForReferrers(id, referring, referring.limit == 0 ? kFirstLimit : 0);
  }
  return std::vector<std::string>();
}

Facts::Note Facts::Put(const FactRef& ref, PackedRow value) {
  Fact& fact = table_[table_.Find(ref)];
  puts_.push_back({.fact = &fact,
                   .value = table_.Replace(fact, std::move(value)),
                   .changed_in = fact.changed_in,
                   .known = fact.known,
                   .cold = fact.cold});
  if (fact.changed_in != entry_) fact.changed_by = Fact::kNoEvent;
  fact.changed_in = entry_ & Fact::kLastEntry;
  fact.known = true;
  fact.cold = fact.was_read = false;
  return {.place = &fact.note, .is_first = puts_.back().changed_in != entry_};
}

void Facts::KnowAbsent(const FactRef& ref) {
  Fact& fact = table_[table_.Find(ref)];
  fact.known = true;
  fact.cold = false;
}

void Facts::Link(FactId id, std::string child, bool refers) {
  Referring& referring = referring_[std::move(id)];
  referring.links.push_back({.child = std::move(child), .refers = refers, .entry = entry_});
  links_.push_back(&referring);
}

void Facts::RollBack(Mark mark) {
  for (; puts_.size() > mark.puts; puts_.pop_back()) {
    Undo& undo = puts_.back();
    table_.Replace(*undo.fact, std::move(undo.value));
    undo.fact->known = undo.known;
    undo.fact->cold = undo.cold;
    undo.fact->changed_in = undo.changed_in & Fact::kLastEntry;
  }
  for (; links_.size() > mark.links; links_.pop_back()) links_.back()->TakeBackLink();
}

ReadPace& Facts::PaceOf(const FactId& id) {
  return id.kind == FactId::Kind::kRow ? paces_[id.table] : paces_.back();
}

std::vector<Read> Facts::TakeReads() {
  for (ReadPace& pace : paces_) pace.Settle();
  size_t bytes = 0;
  size_t taken = 0;
  for (; taken < reads_.size(); ++taken) {
    bytes += PaceOf(reads_[taken].id).BytesEach() + (reads_[taken].limit * kReferrerBytes);
    if (taken > 0 && bytes > ReadPace::kRoundBytes) break;
  }
  for (; reads_.size() > taken; reads_.pop_back()) Forget(reads_.back());
  return std::exchange(reads_, {});
}

void Facts::Forget(const Read& read) {
  if (read.id.ListsRows()) {
    referring_[read.id].asked = false;
  } else {
    table_[read.place].asked = false;
  }
}

void Facts::LearnOnlySize(const Read& read, size_t reply_bytes) {
  PaceOf(read.id).Saw(reply_bytes);
  Forget(read);
}

void Facts::Learn(const Read& read, PackedRow value, size_t reply_bytes) {
  LearnOnlySize(read, reply_bytes);
  Fact& fact = table_[read.place];
  learnt_bytes_ += FactTable::BytesBesideValue(read.id.key) + value.Bytes();
  if (fact.known || fact.cold) return;
  const bool is_of_row = read.id.kind <= FactId::Kind::kUniqueOwner;
  if (!value && is_of_row && model_.tables[read.id.table].family) {
    fact.cold = true;
    lacking_.push_back(read.id);
    return;
  }
  table_.Replace(fact, std::move(value));
  fact.known = true;
}

void Facts::LearnTombstone(const FactId& head, bool has_one) {
  const FactRef ref = FactRef::OfTombstone(head.table, head.key);
  Fact& fact = table_[table_.Find(ref)];
  if (!fact.known && has_one) table_.Replace(fact, TextFact(""));
  fact.known = true;
}

void Facts::LearnReferrers(const Read& read, std::vector<std::string> children, bool complete) {
  Referring& referring = referring_[read.id];
  for (const std::string& child : children) learnt_bytes_ += FactTable::BytesBesideValue(child);
  referring.children = {std::make_move_iterator(children.begin()),
                        std::make_move_iterator(children.end())};
  referring.laid = 0;
  referring.limit = read.limit;
  referring.complete = complete;
  referring.asked = false;
}

void Facts::LearnCount(const Read& read, size_t referrers) {
  Referring& referring = referring_[read.id];
  referring.count = referrers;
  referring.asked = false;
}

}  // namespace cellsync

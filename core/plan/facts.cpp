#include "core/plan/facts.h"

#include <array>
#include <set>
#include <utility>

#include "core/model/prefetch.h"

namespace cellsync {
namespace {

constexpr size_t kSlotBytes = 112;  // A fact, and its share of the index.
constexpr size_t kLookAhead = 12;
// Most parents have few children, and most questions need only one.
constexpr size_t kFirstLimit = 64;
constexpr size_t kLimitGrowth = 16;
constexpr size_t kReferrerBytes = 16;

}  // namespace

PackedRow TextFact(std::string_view text) { return PackedRow(std::array{ValueView(text)}); }

Facts::Facts(const Model& model, size_t cache_bytes) : cache_bytes_(cache_bytes) {
  for (const Table& table : model.tables) paces_.emplace_back(table.CanHaveLargeRows());
  paces_.emplace_back();
}

void Facts::BeginEntry(uint64_t applied) {
  ++entry_;
  puts_.clear();
  links_.clear();
  ForgetReads();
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
  Evict(applied);
}

// Round and round, with a second chance for what was used since it last came up.
void Facts::Evict(uint64_t applied) {
  for (size_t left = facts_.size(); left > 0 && bytes_ > cache_bytes_; --left) {
    hand_ = (hand_ + 1) % facts_.size();
    if (const Fact& far = facts_[(hand_ + kLookAhead) % facts_.size()]; far.held && !far.used) {
      index_.prefetch(Indexed{.hash = far.hash, .fact = nullptr});
      Prefetch(far.value.Address());
    }
    Fact& fact = facts_[hand_];
    if (!fact.held || std::exchange(fact.used, false) || fact.changed_in > applied) continue;
    bytes_ -= kSlotBytes + fact.id.key.size() + fact.value.Bytes();
    index_.erase(Indexed{.hash = fact.hash, .fact = &fact});
    // Assigning to a string would keep its buffer.
    std::exchange(fact, {});
    free_.push_back(hand_);
  }
}

Facts::Fact& Facts::Find(const Sought& sought) {
  const auto add = [&](const auto& construct) {
    if (free_.empty()) {
      free_.push_back(facts_.size());
      facts_.emplace_back();
    }
    Fact& added = facts_[free_.back()];
    added.place = static_cast<uint32_t>(free_.back());
    free_.pop_back();
    added.held = true;
    added.hash = sought.hash;
    added.id = sought.id;
    bytes_ += kSlotBytes + sought.id.key.size();
    construct(Indexed{.hash = sought.hash, .fact = &added});
  };
  Fact& fact = *index_.lazy_emplace(sought, add)->fact;
  fact.used = true;
  return fact;
}

PackedRow Facts::Replace(Fact& fact, PackedRow value) {
  bytes_ += value.Bytes() - fact.value.Bytes();
  return std::exchange(fact.value, std::move(value));
}

void Facts::Ask(Fact& fact) {
  ++misses_;
  if (!std::exchange(fact.asked, true)) reads_.push_back({.id = fact.id, .place = fact.place});
}

PackedRow Facts::Get(const FactId& id) {
  Fact& fact = Find(id);
  if (!fact.known) Ask(fact);
  return fact.value;
}

Value Facts::GetText(const FactId& id) {
  const PackedRow fact = Get(id);
  return fact ? Value(fact[0]) : std::nullopt;
}

// In passes, so that the waits for memory in each overlap.
void Facts::Want(std::span<const FactId> ids) {
  absl::InlinedVector<Sought, 64> sought;
  for (const FactId& id : ids)
    index_.prefetch(sought.emplace_back(Sought{.hash = absl::HashOf(id), .id = id}));
  for (const Sought& one : sought) {
    if (const auto found = index_.find(Hashed{one.hash}); found != index_.end())
      Prefetch(found->fact);
  }
  for (const Sought& one : sought) {
    Fact& fact = Find(one);
    if (!fact.known) Ask(fact);
    Prefetch(fact.value.Address());
  }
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
  return !referring.children.empty();
}

std::optional<std::vector<std::string>> Facts::Referrers(const FactId& id, size_t most) {
  Referring& referring = referring_[id];
  referring.LayLinksOver();
  const std::set<std::string>& children = referring.children;
  if (children.size() > most) return std::nullopt;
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

bool Facts::Put(const FactId& id, PackedRow value) {
  Fact& fact = Find(id);
  puts_.push_back({.fact = &fact,
                   .value = Replace(fact, std::move(value)),
                   .changed_in = std::exchange(fact.changed_in, entry_),
                   .known = std::exchange(fact.known, true)});
  return puts_.back().changed_in != entry_;
}

void Facts::Link(FactId id, std::string child, bool refers) {
  Referring& referring = referring_[std::move(id)];
  referring.links.push_back({.child = std::move(child), .refers = refers, .entry = entry_});
  links_.push_back(&referring);
}

void Facts::RollBack(Mark mark) {
  for (; puts_.size() > mark.puts; puts_.pop_back()) {
    Undo& undo = puts_.back();
    Replace(*undo.fact, std::move(undo.value));
    undo.fact->known = undo.known;
    undo.fact->changed_in = undo.changed_in;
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
  if (read.id.kind == FactId::Kind::kReferrers) {
    referring_[read.id].asked = false;
  } else {
    facts_[read.place].asked = false;
  }
}

void Facts::ForgetReads() {
  for (const Read& read : reads_) Forget(read);
  reads_.clear();
}

void Facts::LearnOnlySize(const Read& read, size_t reply_bytes) {
  PaceOf(read.id).Saw(reply_bytes);
  Forget(read);
}

void Facts::Learn(const Read& read, PackedRow value, size_t reply_bytes) {
  LearnOnlySize(read, reply_bytes);
  Fact& fact = facts_[read.place];
  if (!std::exchange(fact.known, true)) Replace(fact, std::move(value));
}

void Facts::LearnReferrers(const Read& read, std::vector<std::string> children, bool complete) {
  Referring& referring = referring_[read.id];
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

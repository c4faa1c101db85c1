#include "core/plan/facts.h"

#include <set>
#include <utility>

#include "core/journal/entry.h"

namespace cellsync {
namespace {

constexpr size_t kSlotBytes = 128;
// Most parents have few children, and most questions need only one.
constexpr size_t kFirstLimit = 64;
constexpr size_t kLimitGrowth = 16;

}  // namespace

RowPtr TextFact(std::string text) { return std::make_shared<const Row>(1, std::move(text)); }

void Facts::BeginEntry(uint64_t applied) {
  ++entry_;
  puts_.clear();
  links_.clear();
  for (const Read& read : TakeReads()) {
    if (const auto found = facts_.find(read.id); found != facts_.end()) found->second.asked = false;
  }
  for (auto next = referring_.begin(); next != referring_.end();) {
    const auto current = next++;
    std::vector<Referring::Link> links = std::move(current->second.links);
    std::erase_if(links, [&](const Referring::Link& link) { return link.entry <= applied; });
    if (links.empty()) {
      referring_.erase(current);
    } else {
      current->second = {.links = std::move(links), .stored = {}};
    }
  }
  Evict(applied);
}

// Oldest first, with a second chance for what was used since it last came up.
void Facts::Evict(uint64_t applied) {
  for (size_t left = by_age_.size(); left > 0 && bytes_ > cache_bytes_; --left) {
    Slot* slot = by_age_.front();
    by_age_.pop_front();
    if (std::exchange(slot->second.used, false) || slot->second.changed_in > applied) {
      by_age_.push_back(slot);
    } else {
      bytes_ -= kSlotBytes + slot->first.key.size() + BytesOf(slot->second.value);
      facts_.erase(facts_.find(slot->first));
    }
  }
}

Facts::Slot& Facts::SlotFor(FactId id) {
  const auto [slot, added] = facts_.try_emplace(std::move(id));
  if (added) {
    by_age_.push_back(&*slot);
    bytes_ += kSlotBytes + slot->first.key.size();
  }
  slot->second.used = true;
  return *slot;
}

void Facts::Store(Fact& fact, RowPtr value, bool known) {
  bytes_ += BytesOf(value) - BytesOf(fact.value);
  fact.value = std::move(value);
  fact.known = known;
}

RowPtr Facts::Get(FactId id) {
  auto& [key, fact] = SlotFor(std::move(id));
  if (fact.known) return fact.value;
  ++misses_;
  if (!std::exchange(fact.asked, true)) reads_.push_back({.id = key});
  return nullptr;
}

Value Facts::GetText(FactId id) {
  const RowPtr fact = Get(std::move(id));
  return fact ? fact->front() : std::nullopt;
}

std::vector<std::string> Facts::Referrers(const FactId& id, size_t enough) {
  Referring& referring = referring_[id];
  std::set<std::string_view> children(referring.stored.begin(), referring.stored.end());
  for (const Referring::Link& link : referring.links) {
    if (link.refers) {
      children.insert(link.child);
    } else {
      children.erase(link.child);
    }
  }
  if (!referring.complete && children.size() < enough) {
    ++misses_;
    if (!std::exchange(referring.asked, true)) {
      reads_.push_back({.id = id, .limit = std::max(kFirstLimit, referring.limit * kLimitGrowth)});
    }
  }
  return {children.begin(), children.end()};
}

void Facts::Put(FactId id, RowPtr value) {
  Fact& fact = SlotFor(std::move(id)).second;
  puts_.push_back(
      {.fact = &fact, .value = fact.value, .changed_in = fact.changed_in, .known = fact.known});
  Store(fact, std::move(value), true);
  fact.changed_in = entry_;
}

void Facts::Link(FactId id, std::string child, bool refers) {
  Referring& referring = referring_[std::move(id)];
  referring.links.push_back({.child = std::move(child), .refers = refers, .entry = entry_});
  links_.push_back(&referring);
}

void Facts::RollBack(Mark mark) {
  for (; puts_.size() > mark.puts; puts_.pop_back()) {
    Undo& undo = puts_.back();
    Store(*undo.fact, std::move(undo.value), undo.known);
    undo.fact->changed_in = undo.changed_in;
  }
  for (; links_.size() > mark.links; links_.pop_back()) links_.back()->links.pop_back();
}

void Facts::Learn(const Read& read, RowPtr value) {
  Fact& fact = SlotFor(read.id).second;
  fact.asked = false;
  if (!fact.known) Store(fact, std::move(value), true);
}

void Facts::LearnReferrers(const Read& read, std::vector<std::string> children, bool complete) {
  Referring& referring = referring_[read.id];
  referring.stored = std::move(children);
  referring.limit = read.limit;
  referring.complete = complete;
  referring.asked = false;
}

}  // namespace cellsync

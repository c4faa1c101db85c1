#include "daemon/verifying/inspector.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <span>

#include "core/base/read_pace.h"

namespace cellsync {
namespace {

using Shape = Atom::Shape;

constexpr size_t kKeysAtOnce = 200;
constexpr std::string_view kOtherType = "(a key of another type)";

// In the order of Atom::Shape.
constexpr std::array kTypeNames = {"string", "hash", "set", "zset"};
constexpr std::array kReadOne = {"GET", "HGET", "SISMEMBER", "ZSCORE"};
constexpr std::array kReadPage = {"GET", "HSCAN", "SSCAN", "ZSCAN"};

uint64_t HashOf(const Atom& atom) { return absl::HashOf(atom.key, atom.shape, atom.member); }

// Stands for all the fields of a row.
Atom WholeRow(const std::string& key) {
  return {.key = key, .shape = Shape::kString, .member = "row"};
}

Value ValueOf(Shape shape, Reply reply) {
  if (reply.IsError()) return std::string(kOtherType);
  if (!reply.IsWhole()) return fmt::format("({} bytes)", reply.integer);
  if (shape == Shape::kSet) return reply.integer == 1 ? Value("") : std::nullopt;
  if (reply.IsNil()) return std::nullopt;
  return shape == Shape::kSortedSet ? ScoreText(reply.text) : std::move(reply.text);
}

}  // namespace

Task<StatusOr<Replies>> Inspector::Read(const Commands& reads) {
  Standing standing;
  CO_ASSIGN_OR_RETURN(Replies replies, co_await follower_.Read(reads, standing));
  if (!standing.position || standing.position->epoch != snapshot_.epoch ||
      standing.position->offset < snapshot_.offset) {
    co_return Unavailable("{} was emptied, replaced or rebuilt meanwhile; verify again",
                          follower_.Name());
  }
  read_at_ = standing.position->Reached();
  co_return replies;
}

void Inspector::Suspect(Atom atom, Value expected, Value found, bool from_sequence) {
  if (expected == found) return;
  suspects_.Add({.server = follower_.Server(),
                 .atom = std::move(atom),
                 .expected = std::move(expected),
                 .found = std::move(found),
                 .read_at = read_at_,
                 .from_sequence = from_sequence});
}

Task<Status> Inspector::Expect(std::vector<Expected> atoms, const TextSet& rows,
                               bool from_sequences) {
  std::map<std::string, std::map<std::string, std::string>> fields;
  std::vector<Expected> singles;
  Commands reads;
  for (Expected& one : atoms) {
    const Atom& atom = one.atom;
    if (rows.contains(atom.key)) {
      fields[atom.key][atom.member] = std::move(one.value);
      continue;
    }
    expected_.push_back(HashOf(atom));
    reads.Add({kReadOne.at(static_cast<size_t>(atom.shape)), atom.key},
              std::span(&atom.member, atom.shape == Shape::kString ? 0 : 1));
    singles.push_back(std::move(one));
  }
  for (const auto& row : fields) {
    expected_.push_back(HashOf(WholeRow(row.first)));
    reads.Add({"HGETALL", row.first});
  }
  CO_ASSIGN_OR_RETURN(Replies replies, co_await Read(reads));
  auto reply = replies.begin();
  for (Expected& one : singles)
    Suspect(one.atom, std::move(one.value), ValueOf(one.atom.shape, std::move(*reply++)),
            from_sequences);
  for (auto& [key, values] : fields) CompareRow(key, std::move(values), std::move(*reply++));
  co_return OkStatus();
}

void Inspector::CompareRow(const std::string& key, std::map<std::string, std::string> fields,
                           Reply reply) {
  for (size_t i = 0; i + 1 < reply.elements.size(); i += 2) {
    const auto field = fields.extract(reply.elements[i].text);
    Suspect({.key = key, .shape = Shape::kHash, .member = reply.elements[i].text},
            field ? Value(field.mapped()) : std::nullopt, std::move(reply.elements[i + 1].text));
  }
  for (auto& [name, value] : fields) {
    Suspect({.key = key, .shape = Shape::kHash, .member = name}, std::move(value),
            reply.IsError() ? Value(kOtherType) : std::nullopt);
  }
}

bool Inspector::WasExpected(const Atom& atom) const {
  return std::ranges::binary_search(expected_, HashOf(atom));
}

Task<Status> Inspector::FindStrays() {
  std::ranges::sort(expected_);
  std::string cursor = "0";
  do {
    const Commands scan{"SCAN", cursor, "COUNT", "1000"};
    CO_ASSIGN_OR_RETURN(Replies replies, co_await Read(scan));
    ScanPage page(std::move(replies[0]));
    cursor = page.cursor;
    std::vector<std::string> names;
    for (Reply& name : page.items) {
      const Atom text{.key = name.text};
      if (WasExpected(text) || WasExpected(WholeRow(name.text)) || keys_.IsOwn(name.text) ||
          !keys_.Owns(name.text))
        continue;
      names.push_back(std::move(name.text));
    }
    CO_RETURN_IF_ERROR(co_await InspectKeys(std::move(names)));
  } while (cursor != "0");
  co_return OkStatus();
}

Task<Status> Inspector::InspectKeys(std::vector<std::string> names) {
  if (names.empty()) co_return OkStatus();
  Commands ask_types;
  for (const std::string& name : names) ask_types.Add({"TYPE", name});
  CO_ASSIGN_OR_RETURN(const Replies types, co_await Read(ask_types));
  // An atom here stands for its key, with the cursor in place of the member.
  std::deque<Atom> open;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto* type = std::ranges::find(kTypeNames, types[i].text);
    if (type != kTypeNames.end())
      open.push_back(
          {.key = names[i], .shape = static_cast<Shape>(type - kTypeNames.begin()), .member = "0"});
    if (type == kTypeNames.end() && types[i].text != "none")
      Suspect({.key = names[i]}, std::nullopt, std::string(kOtherType));
  }
  while (!open.empty()) {
    Commands reads;
    reads.LimitReplies(ReadPace::kRoundBytes);
    for (size_t i = 0; i < std::min(open.size(), kKeysAtOnce); ++i) {
      const std::vector<std::string> paging = {open[i].member, "COUNT", "500"};
      reads.Add({kReadPage.at(static_cast<size_t>(open[i].shape)), open[i].key},
                std::span(paging).first(open[i].shape == Shape::kString ? 0 : 3));
    }
    CO_ASSIGN_OR_RETURN(Replies pages, co_await Read(reads));
    for (Reply& page : pages) {
      Atom key = std::move(open.front());
      open.pop_front();
      if (key.shape == Shape::kString || page.IsError()) {
        Suspect({.key = key.key}, std::nullopt, ValueOf(Shape::kString, std::move(page)));
        continue;
      }
      auto [cursor, items] = ScanPage(std::move(page));
      for (size_t i = 0; i < items.size(); ++i) {
        const Atom atom{.key = key.key, .shape = key.shape, .member = items[i].text};
        const Value found =
            key.shape == Shape::kSet ? "" : ValueOf(key.shape, std::move(items.at(++i)));
        if (!WasExpected(atom)) Suspect(atom, std::nullopt, found);
      }
      key.member = cursor;
      if (key.member != "0") open.push_back(std::move(key));
    }
    if (suspects_.Many()) CO_RETURN_IF_ERROR(co_await suspects_.Judge());
  }
  co_return OkStatus();
}

}  // namespace cellsync

#include "core/redis/footprint.h"

#include "core/model/row_keys.h"
#include "core/redis/writer.h"
#include "core/resp/effects.h"

namespace cellsync {
namespace {

// Redis 7's overheads, in bytes. It packs a collection of few and short members.
constexpr size_t kKeyBytes = 60;
constexpr size_t kPackedMemberBytes = 4;
constexpr size_t kMemberBytes = 50;
constexpr size_t kSortedMemberBytes = 100;
constexpr size_t kMostPackedMembers = 128;
constexpr size_t kLongestPackedMember = 64;

struct Key {
  Atom::Shape shape = Atom::Shape::kString;
  size_t members = 0;
  size_t text_bytes = 0;
  bool has_long_member = false;

  size_t Bytes() const {
    const bool packed =
        shape == Atom::Shape::kString || (members <= kMostPackedMembers && !has_long_member);
    const size_t loose = shape == Atom::Shape::kSortedSet ? kSortedMemberBytes : kMemberBytes;
    return kKeyBytes + text_bytes + (members * (packed ? kPackedMemberBytes : loose));
  }
};

}  // namespace

std::vector<double> Footprint(const Model& model, const Placement& placement, const Table& table,
                              const std::vector<Row>& rows) {
  Writer writer(model, placement);
  for (const Row& row : rows) {
    if (table.family) {
      writer.WriteLasting(table, RowKey(table, row), {}, row);
    } else {
      writer.WriteRow(table, RowKey(table, row), {}, row);
    }
  }
  std::vector<double> bytes;
  for (const Commands& commands : writer.Finish()) {
    TextMap<Key> keys;
    ForEachEffect(commands, [&](const Effect& effect) {
      Key& key = keys[effect.atom.key];
      key.shape = effect.atom.shape;
      ++key.members;
      key.text_bytes += effect.atom.member.size() + effect.value.size();
      key.has_long_member |=
          std::max(effect.atom.member.size(), effect.value.size()) > kLongestPackedMember;
    });
    size_t total = 0;
    for (const auto& [name, key] : keys) total += name.size() + key.Bytes();
    bytes.push_back(static_cast<double>(total));
  }
  return bytes;
}

}  // namespace cellsync

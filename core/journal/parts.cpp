#include "core/journal/parts.h"

namespace cellsync {
namespace {

void DealChanges(const std::vector<Change>& changes, std::vector<Part>& parts) {
  struct Place {
    uint32_t part;
    uint32_t row;
  };
  std::vector<Place> places;
  places.reserve(changes.size());
  for (const Change& change : changes) {
    if (change.previous) {
      places.push_back(places[*change.previous]);
    } else {
      std::vector<Part::RowChanges>& rows = parts[change.part].rows;
      places.push_back({.part = change.part, .row = static_cast<uint32_t>(rows.size())});
      rows.push_back({.first = &change, .last = &change});
    }
    Part& part = parts[places.back().part];
    part.rows[places.back().row].last = &change;
    if (!change.before || change.empties_collection) part.fills_and_empties.push_back(&change);
  }
}

}  // namespace

std::vector<Part> PartsOf(const Entry& entry) {
  std::vector<Part> parts;
  for (uint32_t number = 0; number < entry.parts; ++number)
    parts.push_back({.entry = &entry, .number = number});
  DealChanges(entry.changes, parts);
  for (const Family& family : entry.loaded) parts[family.part].loaded.push_back(&family);
  for (const Family& family : entry.evicted) parts[family.part].evicted.push_back(&family);
  for (const Tally& tally : entry.tallies) parts[tally.part].tallies.push_back(&tally);
  for (const Remembered& id : entry.forgotten) parts[id.part].forgotten.push_back(&id);
  for (const Remembered& id : entry.outcomes) parts[id.part].outcomes.push_back(&id);
  for (const Remembered& id : entry.repeated) parts[id.part].repeated.push_back(&id);
  return parts;
}

}  // namespace cellsync

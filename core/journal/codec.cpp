#include "core/journal/codec.h"

#include <map>

#include "core/journal/journal.pb.h"
#include "core/journal/omitted.h"
#include "core/model/prefetch.h"
#include "core/model/row_keys.h"
#include "core/placement/placement.h"

namespace cellsync {
namespace {

using ColumnSet = std::vector<bool>;

// Those that keys, indexes and the order of a flush are worked out from.
ColumnSet ColumnsInUse(const Model& model, const Table& table) {
  ColumnSet used(table.columns.size());
  const auto use = [&](const Columns& columns) {
    for (const size_t column : columns) used[column] = true;
  };
  use(table.key);
  for (const Unique& unique : table.uniques) use(unique.inputs);
  for (const size_t key : table.foreign_keys) use(model.foreign_keys[key].columns);
  for (const Grouping& index : table.indexes) use(index.inputs);
  return used;
}

// For each large row that the entry only updates: the columns to store, by its first change.
std::map<size_t, ColumnSet> PartialRows(const Model& model, const Entry& entry,
                                        size_t whole_row_bytes) {
  std::map<size_t, ColumnSet> partial;
  std::vector<size_t> first(entry.changes.size());
  for (size_t i = 0; i < entry.changes.size(); ++i) {
    PrefetchAhead(i, entry.changes);
    const Change& change = entry.changes[i];
    first[i] = change.previous ? first[*change.previous] : i;
    // If PostgreSQL loses a turn, its rows are written again whole. A notice has the whole row too.
    const Table& table = model.tables[change.table];
    if (first[i] == i && !entry.absorbed && change.before &&
        change.before.Bytes() > whole_row_bytes && !table.notifies && !table.has_unbuilt_values)
      partial.emplace(i, ColumnsInUse(model, table));
    const auto row = partial.find(first[i]);
    if (row == partial.end()) continue;
    if (!change.after) {
      partial.erase(row);
      continue;
    }
    for (size_t column = 0; column < row->second.size(); ++column) {
      if (!SameText(change.before[column], change.after[column])) row->second[column] = true;
    }
  }
  return partial;
}

void EncodePart(const PackedRow& row, const ColumnSet& stored, journal::Change& out) {
  out.set_partial(true);
  for (uint32_t column = 0; column < row.Size(); ++column) {
    if (!stored[column]) continue;
    if (const ValueView value = row[column]) {
      out.add_columns(column);
      out.add_values(value->data(), value->size());
    } else {
      out.add_null_before(column);
    }
  }
}

void EncodeDifference(RowView from, const PackedRow& to, journal::Change& out) {
  for (uint32_t column = 0; column < to.Size(); ++column) {
    const ValueView value = to[column];
    if (SameText(value, from ? from[column] : std::nullopt)) continue;
    if (value) {
      out.add_columns(column);
      out.add_values(value->data(), value->size());
    } else {
      out.add_nulled(column);
    }
  }
}

// `stored` is null for a whole row.
void Encode(const Change& change, const ColumnSet* stored, journal::Change& out) {
  out.set_table(static_cast<uint32_t>(change.table));
  if (change.previous) {
    out.set_previous(static_cast<uint32_t>(*change.previous + 1));
  } else if (change.before) {
    stored != nullptr ? EncodePart(change.before, *stored, out)
                      : EncodeDifference({}, change.before, out);
    out.set_before_count(out.columns_size());
  }
  if (change.after) EncodeDifference(change.before, change.after, out);
  out.set_deleted(!change.after);
  out.set_cascaded(change.cascaded);
  out.set_empties_collection(change.empties_collection);
  out.set_is_cold(change.is_cold);
  out.set_part(change.part);
}

// `in_use` is null for whole rows, and otherwise has the columns to store for each table.
void Encode(const Family& family, const std::vector<ColumnSet>* in_use, journal::Family& out) {
  out.set_table(static_cast<uint32_t>(family.table));
  out.set_key(family.key);
  out.set_part(family.part);
  for (const Change& row : family.rows) {
    journal::Change& added = *out.add_rows();
    added.set_table(static_cast<uint32_t>(row.table));
    for (uint32_t column = 0; column < row.after.Size(); ++column) {
      const ValueView value = row.after[column];
      if (!value || (in_use != nullptr && !(*in_use)[row.table][column])) continue;
      added.add_columns(column);
      added.add_values(value->data(), value->size());
    }
  }
}

void Encode(const Remembered& remembered, journal::Remembered& out) {
  out.set_id(remembered.id);
  out.set_seq(remembered.seq);
  out.set_part(remembered.part);
  out.set_decided_ms(remembered.decided_ms);
  out.set_outcome(remembered.outcome);
  out.set_cells(remembered.cells);
}

void Encode(const Rejected& rejected, journal::Rejected& out) {
  out.set_topic(rejected.partition.topic);
  out.set_partition(rejected.partition.number);
  out.set_offset(rejected.offset);
  out.set_seq(rejected.seq);
  out.set_decided_ms(rejected.decided_ms);
  out.set_code(rejected.code);
  out.set_message(rejected.message);
  out.set_no_payload(!rejected.payload);
  if (rejected.payload) out.set_payload(*rejected.payload);
}

Status Damaged() { return Unsafe("a journal entry is damaged, or does not fit the tables"); }

Status Assign(const journal::Change& in, int begin, int end, ValueViews& row) {
  for (int i = begin; i < end; ++i) {
    if (in.columns(i) >= row.size()) return Damaged();
    row[in.columns(i)] = in.values(i);
  }
  return OkStatus();
}

Status SetNull(const google::protobuf::RepeatedField<uint32_t>& columns, ValueViews& row) {
  for (const uint32_t column : columns) {
    if (column >= row.size()) return Damaged();
    row[column].reset();
  }
  return OkStatus();
}

StatusOr<Change> Decode(const Model& model, const std::vector<Change>& earlier,
                        const journal::Change& in) {
  if (in.table() >= model.tables.size() || in.previous() > earlier.size() ||
      in.columns_size() != in.values_size() ||
      in.before_count() > static_cast<uint32_t>(in.columns_size()) ||
      (in.cascaded() && earlier.empty())) {
    return Damaged();
  }
  const Table& table = model.tables[in.table()];
  const auto before_count = static_cast<int>(in.before_count());
  Change change{.table = table.id,
                .key = "",
                .cascaded = in.cascaded(),
                .empties_collection = in.empties_collection(),
                .is_cold = in.is_cold(),
                .partial = in.partial(),
                .part = in.part()};
  ValueViews row(table.columns.size(), in.partial() ? ValueView(kOmitted) : std::nullopt);
  if (in.previous() > 0) {
    change.previous = in.previous() - 1;
    if (earlier[*change.previous].table != table.id) return Damaged();
    change.before = earlier[*change.previous].after;
    change.partial = earlier[*change.previous].partial;
    if (change.before) row = change.before.Views();
  } else if (before_count > 0) {
    RETURN_IF_ERROR(Assign(in, 0, before_count, row));
    RETURN_IF_ERROR(SetNull(in.null_before(), row));
    change.before = PackedRow(row);
  }
  RETURN_IF_ERROR(Assign(in, before_count, in.columns_size(), row));
  RETURN_IF_ERROR(SetNull(in.nulled(), row));
  PackedRow after(row, change.before);
  change.key = RowKey(table, after);
  if (change.key.empty() != table.key.empty() || ((in.deleted() || in.partial()) && !change.before))
    return Damaged();
  if (!in.deleted()) change.after = std::move(after);
  return change;
}

StatusOr<std::vector<Change>> DecodeRows(
    const Model& model, const google::protobuf::RepeatedPtrField<journal::Change>& in) {
  std::vector<Change> rows;
  for (const journal::Change& encoded : in) {
    ASSIGN_OR_RETURN(rows.emplace_back(), Decode(model, {}, encoded));
    if (!rows.back().after) return Damaged();
  }
  return rows;
}

StatusOr<std::vector<Family>> Decode(
    const Model& model, const google::protobuf::RepeatedPtrField<journal::Family>& all) {
  std::vector<Family> families;
  for (const journal::Family& in : all) {
    if (in.table() >= model.tables.size() || !model.tables[in.table()].HeadsFamily())
      return Damaged();
    families.push_back({.table = in.table(), .key = in.key(), .part = in.part()});
    ASSIGN_OR_RETURN(families.back().rows, DecodeRows(model, in.rows()));
  }
  return families;
}

Status Decode(const Model& model, const journal::Move& in, Entry& entry) {
  if (in.bucket() >= kBuckets) return Damaged();
  entry.move = {.bucket = in.bucket(), .from = in.from(), .to = in.to()};
  ASSIGN_OR_RETURN(entry.moved_rows, DecodeRows(model, in.rows()));
  ASSIGN_OR_RETURN(entry.moved_tombstones, Decode(model, in.tombstones()));
  return OkStatus();
}

std::vector<Remembered> Decode(const google::protobuf::RepeatedPtrField<journal::Remembered>& all) {
  std::vector<Remembered> decoded;
  decoded.reserve(all.size());
  for (const journal::Remembered& in : all) {
    decoded.push_back({.id = in.id(),
                       .seq = in.seq(),
                       .decided_ms = in.decided_ms(),
                       .outcome = in.outcome(),
                       .cells = in.cells(),
                       .part = in.part()});
  }
  return decoded;
}

bool HasEveryPart(const Entry& entry) {
  const auto fit = [&](const auto& items) {
    return std::ranges::all_of(items, [&](const auto& item) { return item.part < entry.parts; });
  };
  return fit(entry.changes) && fit(entry.tallies) && fit(entry.forgotten) && fit(entry.outcomes) &&
         fit(entry.repeated) && fit(entry.loaded) && fit(entry.evicted);
}

// Messages that are written one after another read as one. So a long list goes out a few items at a
// time, through objects that are used again and stay in the processor's cache.
template <typename EncodeItem>
void AppendList(size_t items, std::string& bytes, EncodeItem encode) {
  constexpr size_t kItemsAtOnce = 32;
  journal::Entry some;
  for (size_t first = 0; first < items; first += kItemsAtOnce) {
    some.Clear();
    for (size_t i = first; i < std::min(first + kItemsAtOnce, items); ++i) encode(i, some);
    some.AppendToString(&bytes);
  }
}

void AppendLongLists(const Model& model, const Entry& entry, size_t whole_row_bytes,
                     std::string& bytes) {
  const std::map<size_t, ColumnSet> partial = PartialRows(model, entry, whole_row_bytes);
  AppendList(entry.changes.size(), bytes, [&](size_t i, journal::Entry& out) {
    PrefetchAhead(i, entry.changes);
    const auto stored = partial.find(i);
    Encode(entry.changes[i], stored != partial.end() ? &stored->second : nullptr,
           *out.add_changes());
  });
  AppendList(entry.forgotten.size(), bytes, [&](size_t i, journal::Entry& out) {
    Encode(entry.forgotten[i], *out.add_forgotten());
  });
  AppendList(entry.outcomes.size(), bytes, [&](size_t i, journal::Entry& out) {
    Encode(entry.outcomes[i], *out.add_outcomes());
  });
  AppendList(entry.loaded.size(), bytes, [&](size_t i, journal::Entry& out) {
    Encode(entry.loaded[i], nullptr, *out.add_loaded());
  });
  if (entry.evicted.empty()) return;
  std::vector<ColumnSet> in_use;
  for (const Table& table : model.tables) in_use.push_back(ColumnsInUse(model, table));
  AppendList(entry.evicted.size(), bytes, [&](size_t i, journal::Entry& out) {
    Encode(entry.evicted[i], &in_use, *out.add_evicted());
  });
}

void Encode(const Cursors& cursors, google::protobuf::RepeatedPtrField<journal::Cursor>& out) {
  for (const auto& [partition, cursor] : cursors) {
    journal::Cursor& added = *out.Add();
    added.set_topic(partition.topic);
    added.set_partition(partition.number);
    added.set_next(cursor.next);
    added.set_last(cursor.last);
    added.set_last_published_ms(cursor.last_published_ms);
    added.set_last_checksum(cursor.last_checksum);
  }
}

Cursors Decode(const google::protobuf::RepeatedPtrField<journal::Cursor>& in) {
  Cursors cursors;
  for (const journal::Cursor& cursor : in) {
    cursors[{.topic = cursor.topic(), .number = cursor.partition()}] = {
        .next = cursor.next(),
        .last = cursor.last(),
        .last_published_ms = cursor.last_published_ms(),
        .last_checksum = cursor.last_checksum()};
  }
  return cursors;
}

void Encode(const Model& model, const Absorbed& absorbed, journal::Absorbed& out) {
  out.set_turn(absorbed.turn);
  out.set_digest(absorbed.digest);
  out.set_through(absorbed.through);
  out.set_is_last(absorbed.is_last);
  for (const std::string& table : absorbed.wrote_elsewhere) out.add_wrote_elsewhere(table);
  for (const Absorbed::KeptValue& kept : absorbed.kept_values) {
    journal::KeptValue& added = *out.add_kept_values();
    added.set_table(static_cast<uint32_t>(kept.table));
    added.set_label(model.tables[kept.table].uniques[kept.unique].label);
    added.set_value(kept.value);
    added.set_owner(kept.owner);
  }
}

StatusOr<Absorbed> Decode(const Model& model, const journal::Absorbed& in) {
  Absorbed absorbed{.turn = in.turn(),
                    .digest = in.digest(),
                    .wrote_elsewhere = {in.wrote_elsewhere().begin(), in.wrote_elsewhere().end()},
                    .through = in.through(),
                    .is_last = in.is_last()};
  for (const journal::KeptValue& kept : in.kept_values()) {
    if (kept.table() >= model.tables.size()) return Damaged();
    const std::vector<Unique>& uniques = model.tables[kept.table()].uniques;
    const auto unique = std::ranges::find(uniques, kept.label(), &Unique::label);
    if (unique == uniques.end()) return Damaged();
    absorbed.kept_values.push_back({.table = kept.table(),
                                    .unique = static_cast<size_t>(unique - uniques.begin()),
                                    .value = kept.value(),
                                    .owner = kept.owner()});
  }
  return absorbed;
}

void EncodeBuilding(const Entry& entry, journal::Entry& out) {
  for (const std::string& key : entry.swept) out.add_swept(key);
  for (const Change& row : entry.refreshed) Encode(row, nullptr, *out.add_refreshed());
  for (const auto& [table, rows] : entry.counted) {
    journal::Counted& added = *out.add_counted();
    added.set_table(static_cast<uint32_t>(table));
    added.set_rows(rows);
  }
}

Status DecodeBuilding(const Model& model, const journal::Entry& in, Entry& entry) {
  entry.swept.assign(in.swept().begin(), in.swept().end());
  ASSIGN_OR_RETURN(entry.refreshed, DecodeRows(model, in.refreshed()));
  for (const journal::Counted& counted : in.counted()) {
    if (counted.table() >= model.tables.size()) return Damaged();
    entry.counted[counted.table()] = counted.rows();
  }
  return OkStatus();
}

Rejected Decode(const journal::Rejected& in) {
  return {.partition = {.topic = in.topic(), .number = in.partition()},
          .offset = in.offset(),
          .seq = in.seq(),
          .decided_ms = in.decided_ms(),
          .code = in.code(),
          .message = in.message(),
          .payload = in.no_payload() ? std::nullopt : std::optional(in.payload())};
}

}  // namespace

std::string EncodeEntry(const Model& model, const Entry& entry, size_t whole_row_bytes) {
  journal::Entry out;
  out.set_seq(entry.seq);
  out.set_last_part(entry.parts - 1);
  Encode(entry.cursors, *out.mutable_cursors());
  if (entry.absorbed) Encode(model, *entry.absorbed, *out.mutable_absorbed());
  for (const Tally& tally : entry.tallies) {
    journal::Tally& added = *out.add_tallies();
    added.set_table(static_cast<uint32_t>(tally.table));
    added.set_counter(static_cast<uint32_t>(tally.counter));
    added.set_group(tally.group);
    added.set_total(tally.total);
    added.set_part(tally.part);
  }
  for (const auto& [sequence, last] : entry.sequences) {
    journal::Sequence& added = *out.add_sequences();
    added.set_sequence(static_cast<uint32_t>(sequence));
    added.set_last(last);
  }
  EncodeBuilding(entry, out);
  out.set_flushed(entry.flushed);
  out.set_forgotten_through(entry.forgotten_through);
  out.mutable_owed()->Assign(entry.owed.begin(), entry.owed.end());
  out.mutable_answered()->Assign(entry.answered.begin(), entry.answered.end());
  for (const Remembered& outcome : entry.repeated) Encode(outcome, *out.add_repeated());
  for (const Rejected& rejected : entry.rejected) Encode(rejected, *out.add_rejected());
  if (entry.move) {
    journal::Move& move = *out.mutable_move();
    move.set_bucket(static_cast<uint32_t>(entry.move->bucket));
    move.set_from(entry.move->from);
    move.set_to(entry.move->to);
    for (const Change& row : entry.moved_rows) Encode(row, nullptr, *move.add_rows());
    for (const Family& family : entry.moved_tombstones)
      Encode(family, nullptr, *move.add_tombstones());
  }
  std::string bytes = out.SerializeAsString();
  AppendLongLists(model, entry, whole_row_bytes, bytes);
  return bytes;
}

StatusOr<Entry> DecodeEntry(const Model& model, const std::string& bytes) {
  journal::Entry in;
  if (!in.ParseFromString(bytes)) return Damaged();
  // Each part has something in it.
  if (in.last_part() > bytes.size()) return Damaged();
  Entry entry;
  entry.seq = in.seq();
  entry.parts = in.last_part() + 1;
  entry.cursors = Decode(in.cursors());
  if (in.has_absorbed()) {
    ASSIGN_OR_RETURN(entry.absorbed, Decode(model, in.absorbed()));
  }
  for (const journal::Change& encoded : in.changes()) {
    ASSIGN_OR_RETURN(Change change, Decode(model, entry.changes, encoded));
    entry.changes.push_back(std::move(change));
  }
  for (const journal::Tally& tally : in.tallies()) {
    if (tally.table() >= model.tables.size() ||
        tally.counter() >= model.tables[tally.table()].counters.size())
      return Damaged();
    entry.tallies.push_back({.table = tally.table(),
                             .counter = tally.counter(),
                             .group = tally.group(),
                             .total = tally.total(),
                             .part = tally.part()});
  }
  for (const journal::Sequence& sequence : in.sequences()) {
    if (sequence.sequence() >= model.sequences.size()) return Damaged();
    entry.sequences[sequence.sequence()] = sequence.last();
  }
  if (in.has_move()) RETURN_IF_ERROR(Decode(model, in.move(), entry));
  ASSIGN_OR_RETURN(entry.loaded, Decode(model, in.loaded()));
  ASSIGN_OR_RETURN(entry.evicted, Decode(model, in.evicted()));
  RETURN_IF_ERROR(DecodeBuilding(model, in, entry));
  entry.flushed = in.flushed();
  entry.forgotten = Decode(in.forgotten());
  for (const std::string& id : in.forgotten_in_format_1()) entry.forgotten.push_back({.id = id});
  entry.forgotten_through = in.forgotten_through();
  entry.outcomes = Decode(in.outcomes());
  entry.repeated = Decode(in.repeated());
  entry.owed.assign(in.owed().begin(), in.owed().end());
  entry.answered.assign(in.answered().begin(), in.answered().end());
  for (const journal::Rejected& rejected : in.rejected())
    entry.rejected.push_back(Decode(rejected));
  if (!HasEveryPart(entry)) return Damaged();
  return entry;
}

std::string EncodeTurnEvents(const TurnEvents& events) {
  journal::TurnEvents out;
  out.set_taken(static_cast<uint32_t>(events.taken));
  out.set_stall(events.stall);
  Encode(events.cursors, *out.mutable_cursors());
  for (const Verdict& verdict : events.verdicts) {
    journal::Verdict& added = *out.add_verdicts();
    added.set_id(verdict.id.value_or(""));
    added.set_digest(verdict.digest);
    added.set_is_repeat(verdict.is_repeat);
    added.set_by_postgres(verdict.decider == Decider::kPostgres);
    added.set_decided_ms(verdict.decided_ms);
    added.set_keys(verdict.effects.keys);
    added.set_results(verdict.effects.results);
    if (!verdict.fault) continue;
    Encode(verdict.AsRejected(0), *added.mutable_rejected());
    added.set_op(static_cast<uint32_t>(verdict.fault->op ? *verdict.fault->op + 1 : 0));
    added.set_sqlstate(verdict.fault->sqlstate);
    added.set_constraint(verdict.fault->constraint);
  }
  return out.SerializeAsString();
}

StatusOr<TurnEvents> DecodeTurnEvents(const std::string& bytes) {
  journal::TurnEvents in;
  if (!in.ParseFromString(bytes)) return Unsafe("the events of the last turn are damaged");
  TurnEvents events{.taken = in.taken(), .stall = in.stall(), .cursors = Decode(in.cursors())};
  for (const journal::Verdict& encoded : in.verdicts()) {
    Verdict& verdict = events.verdicts.emplace_back(
        Verdict{.id = encoded.id().empty() ? std::nullopt : std::optional(encoded.id()),
                .digest = encoded.digest(),
                .is_repeat = encoded.is_repeat(),
                .decider = encoded.by_postgres() ? Decider::kPostgres : Decider::kCellsync,
                .decided_ms = encoded.decided_ms(),
                .effects = {.keys = encoded.keys(), .results = encoded.results()}});
    if (!encoded.has_rejected()) continue;
    Rejected rejected = Decode(encoded.rejected());
    verdict.fault =
        Rejection{.code = CodeNamed(rejected.code),
                  .message = std::move(rejected.message),
                  .op = encoded.op() > 0 ? std::optional<size_t>(encoded.op() - 1) : std::nullopt,
                  .sqlstate = encoded.sqlstate(),
                  .constraint = encoded.constraint()};
    verdict.partition = std::move(rejected.partition);
    verdict.offset = rejected.offset;
    verdict.payload = std::move(rejected.payload);
  }
  return events;
}

}  // namespace cellsync

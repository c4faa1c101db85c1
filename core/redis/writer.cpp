#include "core/redis/writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/keyspace/ranking.h"
#include "core/keyspace/row_format.h"
#include "core/model/prefetch.h"
#include "core/model/row_keys.h"
#include "core/plan/totals.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using Verb = WriteSet::Verb;

// The amount for HINCRBY, if it can make the change.
std::optional<int64_t> Increment(const Type& type, ValueView from, ValueView to) {
  if (!type.IsInteger() || !from || !to) return std::nullopt;
  const auto start = ToNumber(*from);
  const auto end = ToNumber(*to);
  int64_t amount = 0;
  if (!start || !end || __builtin_sub_overflow(*end, *start, &amount)) return std::nullopt;
  return amount;
}

void AddIncrement(std::string_view key, std::string_view field, int64_t amount, WriteSet& home) {
  const fmt::format_int digits(amount);
  home.Single().Add({"HINCRBY", key, field, {digits.data(), digits.size()}});
}

std::vector<std::string> Without(const std::vector<std::string>& groups,
                                 const std::vector<std::string>& others) {
  std::vector<std::string> rest;
  std::ranges::set_difference(groups, others, std::back_inserter(rest));
  return rest;
}

}  // namespace

void Writer::WritePart(const Part& part) {
  const Entry& entry = *part.entry;
  if (part.number == 0) {
    if (entry.move) WriteMove(*entry.move, entry);
    if (!entry.evicted.empty()) WriteFlushed(entry.flushed);
    for (const auto& [sequence, value] : entry.sequences) WriteSequence(sequence, value);
    if (entry.absorbed) WriteKeptValues(*entry.absorbed);
    WriteBuilding(entry);
  }
  for (size_t i = 0; i < part.rows.size(); ++i) {
    PrefetchAhead(i, part.rows.size(),
                  [&](size_t row) -> const Change& { return *part.rows[row].first; });
    WriteChange(*part.rows[i].first, *part.rows[i].last);
    WriteNotice(*part.rows[i].first, *part.rows[i].last, entry.seq);
  }
  for (const Family* family : part.loaded) WriteFamily(*family, true);
  for (const Family* family : part.evicted) WriteFamily(*family, false);
  for (const Change* change : part.fills_and_empties) {
    const Table& table = model_.tables[change->table];
    if (table.IsCollection() && table.owner && !change->is_cold)
      owners_[{table.id, std::string(OwnerKey(change->key))}] = !change->empties_collection;
  }
  for (const Tally* tally : part.tallies) WriteTally(*tally);
}

void Writer::WriteBuilding(const Entry& entry) {
  for (WriteSet& server : servers_) {
    if (!entry.swept.empty()) server.Single().Add({"UNLINK"}, entry.swept);
  }
  for (const auto& [table, rows] : entry.counted) WriteCount(model_.tables[table], rows);
  is_refreshing_ = true;
  for (const Change& row : entry.refreshed) Refresh(row);
  is_refreshing_ = false;
}

// Some of this may be there already, from a change since the filling began.
void Writer::Refresh(const Change& row) {
  const Table& table = model_.tables[row.table];
  const RowChange change = ChangeOf(table, row.key, {}, row.after);
  WriteIndexes(change);
  if (row.is_cold) return;
  if (table.has_unbuilt_values) WriteValue(change);
  if (table.is_unbuilt) WriteExistence(change);
  WriteReferences(change);
  WriteUniqueValues(change);
}

void Writer::WriteChange(const Change& first, const Change& last) {
  const Table& table = model_.tables[first.table];
  if (table.is_only_in_postgres) return;
  if (first.is_cold) return WriteLasting(table, first.key, first.before, last.after);
  if (first.before != last.after) WriteRow(table, first.key, first.before, last.after);
  if (table.HeadsFamily() && (!first.before || !last.after))
    WriteTombstone(table, first.key, !last.after);
}

// Common takes an entry last, so the row can be read by then.
void Writer::WriteNotice(const Change& first, const Change& last, uint64_t seq) {
  const Table& table = model_.tables[first.table];
  if (!table.notifies || first.before == last.after) return;
  const std::string notice = Notice(table, last.after ? last.after : first.before, seq, last.after);
  Common().Single().Add({"PUBLISH", keys_.Channel(table, first.key), notice});
}

void Writer::WriteFamily(const Family& family, bool arrives) {
  for (const Change& row : family.rows) {
    const Table& table = model_.tables[row.table];
    if (arrives) {
      WriteResident(table, row.key, {}, row.after);
    } else {
      WriteResident(table, row.key, row.after, {});
      if (table.IsCollection()) owners_[{table.id, family.key}] = false;
    }
  }
  if (!family.HasHead()) WriteTombstone(model_.tables[family.table], family.key, arrives);
}

void Writer::WriteTombstone(const Table& table, const std::string& key, bool is_there) {
  servers_[placement_.ServerOf(table, key)].Add(is_there ? Verb::kSadd : Verb::kSrem,
                                                keys_.Tombstones(table), key);
}

void Writer::WriteFlushed(int64_t offset) {
  for (WriteSet& server : servers_) server.Set(keys_.Flushed(), std::to_string(offset));
}

void Writer::WriteRow(const Table& table, const std::string& key, RowView before, RowView after) {
  const RowChange change = ChangeOf(table, key, before, after);
  WriteResident(change);
  WriteLasting(change);
}

void Writer::WriteResident(const Table& table, const std::string& key, RowView before,
                           RowView after) {
  WriteResident(ChangeOf(table, key, before, after));
}

void Writer::WriteLasting(const Table& table, const std::string& key, RowView before,
                          RowView after) {
  WriteLasting(ChangeOf(table, key, before, after));
}

void Writer::WriteResident(const RowChange& change) {
  if (model_.Omits(change.table.is_unbuilt)) return;
  WriteValue(change);
  WriteReferences(change);
  if (!change.before || !change.after) WriteExistence(change);
  WriteUniqueValues(change);
}

void Writer::WriteLasting(const RowChange& change) {
  WriteIndexes(change);
  if (!change.before || !change.after) WriteCount(change.table, change.after ? 1 : -1);
}

void Writer::WriteMove(const Move& move, const Entry& entry) {
  const Topology& topology = placement_.Servers();
  WriteSet& from = servers_[topology.cells.at(move.from).server];
  WriteSet& to = servers_[topology.cells.at(move.to).server];
  for (const Change& row : entry.moved_rows) {
    const Table& table = model_.tables[row.table];
    if (!table.owner && !row.is_cold)
      servers_[topology.finder].Set(keys_.Finder(table, row.key), move.to);
    if (&from == &to) continue;
    for (const RowChange& change :
         {RowChange{.table = table, .key = row.key, .before = {}, .after = row.after, .home = to},
          RowChange{
              .table = table, .key = row.key, .before = row.after, .after = {}, .home = from}}) {
      WriteIndexes(change);
      if (row.is_cold) continue;
      WriteValue(change);
      WriteReferences(change);
      change.home.Add(change.after ? Verb::kSadd : Verb::kSrem, keys_.KeySet(table),
                      table.IsCollection() ? OwnerKey(row.key) : row.key);
    }
  }
  for (const Family& family : entry.moved_tombstones) {
    const std::string tombstones = keys_.Tombstones(model_.tables[family.table]);
    from.Add(Verb::kSrem, tombstones, family.key);
    to.Add(Verb::kSadd, tombstones, family.key);
  }
  Buckets buckets = placement_.AllBuckets();
  buckets[move.bucket] = move.to;
  WriteBuckets(buckets);
}

void Writer::WriteBuckets(const Buckets& buckets) {
  for (WriteSet& server : servers_) server.Set(keys_.Buckets(), BucketsText(buckets));
}

void Writer::RewriteRow(const Table& table, const std::string& key, RowView row) {
  WriteSet& home = servers_[placement_.ServerOf(table, key)];
  if (table.layout == Layout::kHash) home.Delete(keys_.Row(table, key));
  WriteValue({.table = table, .key = key, .before = {}, .after = row, .home = home});
}

void Writer::WriteDerived(const Table& table, const std::string& key, RowView row) {
  const RowChange change = ChangeOf(table, key, {}, row);
  WriteReferences(change);
  WriteIndexes(change);
  WriteUniqueValues(change);
}

void Writer::WriteValue(const RowChange& change) {
  const auto& [table, key, before, after, home] = change;
  if (table.IsCollection()) {
    WriteField(change);
  } else if (!after) {
    home.Delete(keys_.Row(table, key));
  } else if (table.layout == Layout::kJson) {
    home.Set(keys_.Row(table, key), StoredRowJson(table, after));
  } else if (table.has_unbuilt_values) {
    home.Delete(keys_.Row(table, key));
    WriteHash({.table = table, .key = key, .before = {}, .after = after, .home = home});
  } else {
    WriteHash(change);
  }
}

void Writer::WriteIndexes(const RowChange& change) {
  for (const Grouping& index : change.table.indexes) {
    if (Skips(index.is_unbuilt) || !Touches(change.before, change.after, index.inputs)) continue;
    if (index.IsRanking()) {
      WriteRanking(change, index);
    } else if (index.column) {
      WriteSortedIndex(change, index, *index.column);
    } else {
      WriteSetIndex(change, index);
    }
  }
}

void Writer::WriteHash(const RowChange& change) {
  keys_.AssignRow(change.table, change.key, row_name_);
  const std::string& key = row_name_;
  fields_.Clear();
  for (size_t i = 0; i < change.table.columns.size(); ++i) {
    const Column& column = change.table.columns[i];
    const ValueView from = change.before ? change.before[i] : std::nullopt;
    const ValueView to = change.after[i];
    if (SameText(from, to)) continue;
    if (!to) {
      change.home.Add(Verb::kHdel, key, column.name);
    } else if (const auto amount = Increment(column.type, from, to)) {
      AddIncrement(key, column.name, *amount, change.home);
    } else {
      fields_.Add(column.name);
      column.type.Is(Kind::kJson) ? fields_.Add(FieldText(column.type, *to)) : fields_.Add(*to);
    }
  }
  if (!fields_.Empty()) change.home.Single().Add({"HSET", key}, fields_);
}

void Writer::WriteField(const RowChange& change) {
  const Table& table = change.table;
  const std::string key = keys_.Row(table, change.key);
  const std::string field = Keys::Field(table, change.key);
  if (table.layout == Layout::kSet)
    return change.home.Add(change.after ? Verb::kSadd : Verb::kSrem, key, field);
  if (!change.after) return change.home.Add(Verb::kHdel, key, field);
  const size_t column = table.others[0];
  const auto amount =
      change.before && HoldsBareValue(table) && !table.has_unbuilt_values
          ? Increment(table.columns[column].type, change.before[column], change.after[column])
          : std::nullopt;
  if (amount) return AddIncrement(key, field, *amount, change.home);
  change.home.Add(Verb::kHset, key, field, MapValue(table, change.after));
}

void Writer::WriteExistence(const RowChange& change) {
  const Table& table = change.table;
  const auto exists = static_cast<bool>(change.after);
  if (table.IsCollection()) {
    if (table.owner && exists) owners_[{table.id, std::string(OwnerKey(change.key))}] = true;
    return;
  }
  change.home.Add(exists ? Verb::kSadd : Verb::kSrem, keys_.KeySet(table), change.key);
  if (table.on_common || table.owner) return;
  WriteSet& finder = servers_[placement_.Servers().finder];
  if (exists) {
    finder.Set(keys_.Finder(table, change.key), placement_.CellOf(table, change.key));
  } else {
    finder.Delete(keys_.Finder(table, change.key));
  }
}

void Writer::WriteUniqueValues(const RowChange& change) {
  for (const Unique& unique : change.table.uniques) {
    if (Skips(unique.is_unbuilt) || !Touches(change.before, change.after, unique.inputs)) continue;
    const auto from =
        change.before ? UniqueValue(change.table, unique, change.before) : std::nullopt;
    const auto to = change.after ? UniqueValue(change.table, unique, change.after) : std::nullopt;
    if (from) Common().Add(Verb::kHdel, keys_.KeyFinder(change.table, unique), AsField(*from));
    if (to)
      Common().Add(Verb::kHset, keys_.KeyFinder(change.table, unique), AsField(*to), change.key);
  }
}

// A write set deletes first, so these stay.
void Writer::WriteKeptValues(const Absorbed& absorbed) {
  for (const auto& [table_id, unique, value, owner] : absorbed.kept_values) {
    const Table& table = model_.tables[table_id];
    if (Skips(table.uniques[unique].is_unbuilt)) continue;
    Common().Add(Verb::kHset, keys_.KeyFinder(table, table.uniques[unique]), AsField(value), owner);
  }
}

void Writer::WriteReferences(const RowChange& change) {
  for (const size_t id : change.table.foreign_keys) {
    const ForeignKey& key = model_.foreign_keys[id];
    if (key.is_collection || Skips(key.is_unbuilt) ||
        !Touches(change.before, change.after, key.columns))
      continue;
    for (const auto& [row, verb] :
         {std::pair(change.before, Verb::kSrem), std::pair(change.after, Verb::kSadd)}) {
      const auto parent = row ? Reference(model_, key, row) : std::nullopt;
      if (parent) change.home.Add(verb, keys_.Referrers(key, *parent), change.key);
    }
  }
}

void Writer::WriteRanking(const RowChange& change, const Grouping& index) {
  const auto& [table, key, before, after, home] = change;
  const auto from = IndexGroups(table, index, before);
  const auto to = IndexGroups(table, index, after);
  if (!from.empty()) {
    const std::string member = RankMember(table, index, before, key);
    for (const std::string& group : from)
      home.Add(Verb::kZrem, keys_.Index(table, index, group), member);
    if (to.empty()) home.Add(Verb::kHdel, keys_.Places(table, index), key);
  }
  if (to.empty()) return;
  const std::string member = RankMember(table, index, after, key);
  for (const std::string& group : to) home.AddScored(keys_.Index(table, index, group), 0, member);
  home.Add(Verb::kHset, keys_.Places(table, index), key, member);
}

void Writer::WriteSetIndex(const RowChange& change, const Grouping& index) {
  const auto from = IndexGroups(change.table, index, change.before);
  const auto to = IndexGroups(change.table, index, change.after);
  const auto left = Without(from, to);
  const auto joined = Without(to, from);
  const auto key = [&](const std::string& group) {
    return keys_.Index(change.table, index, group);
  };
  if (left.size() == 1 && joined.size() == 1)
    return change.home.Single().Add({"SMOVE", key(left[0]), key(joined[0]), change.key});
  for (const std::string& group : left) change.home.Add(Verb::kSrem, key(group), change.key);
  for (const std::string& group : joined) change.home.Add(Verb::kSadd, key(group), change.key);
}

void Writer::WriteSortedIndex(const RowChange& change, const Grouping& index, size_t order) {
  const Table& table = change.table;
  const bool both = change.before && change.after;
  const bool moves = !both || !SameText(change.before[order], change.after[order]);
  const Type& type = table.columns[order].type;
  const bool by_member = IsOrderedByMember(type);
  const auto member = [&](std::string_view value) {
    return by_member ? MemberPrefix(type, value) + change.key : change.key;
  };
  // A leaderboard's usual change needs none of the sets of groups below.
  if (index.by.empty() && !index.predicate && !by_member && change.after && change.after[order] &&
      (!both || change.before[order])) {
    std::string& name = whole_indexes_[&index];
    if (name.empty()) name = keys_.Index(table, index, "");
    return change.home.AddScored(name, Score(type, *change.after[order]), change.key);
  }
  const auto from = IndexGroups(table, index, change.before);
  const auto to = IndexGroups(table, index, change.after);
  // ZADD replaces a score, so the member needs removing only where it changes or leaves.
  const bool keeps_member =
      !moves || (both && !by_member && change.before[order] && change.after[order]);
  for (const std::string& group : keeps_member ? Without(from, to) : from) {
    if (const ValueView value = change.before[order]) {
      change.home.Add(Verb::kZrem, keys_.Index(table, index, group), member(*value));
    } else {
      change.home.Add(Verb::kSrem, keys_.Unordered(table, index, group), change.key);
    }
  }
  for (const std::string& group : moves ? to : Without(to, from)) {
    if (const ValueView value = change.after[order]) {
      change.home.AddScored(keys_.Index(table, index, group), by_member ? 0 : Score(type, *value),
                            member(*value));
    } else {
      change.home.Add(Verb::kSadd, keys_.Unordered(table, index, group), change.key);
    }
  }
}

void Writer::WriteTally(const Tally& tally) {
  const Table& table = model_.tables[tally.table];
  const Grouping& counter = table.counters[tally.counter];
  if (Skips(counter.is_unbuilt)) return;
  const std::string key = keys_.Counter(table, counter);
  const std::string number = TotalAsNumber(tally.total);
  if (counter.by.empty()) {
    IsZeroTotal(number) ? Common().Delete(key) : Common().Set(key, number);
  } else if (IsZeroTotal(number)) {
    Common().Add(Verb::kHdel, key, AsField(tally.group));
  } else {
    Common().Add(Verb::kHset, key, AsField(tally.group), number);
  }
  if (number != tally.total) {
    Common().Add(Verb::kHset, keys_.CounterParts(table, counter), tally.group, tally.total);
  } else if (counter.column && table.columns[*counter.column].type.kind == Kind::kNumeric) {
    Common().Add(Verb::kHdel, keys_.CounterParts(table, counter), tally.group);
  }
}

void Writer::WriteSequence(size_t sequence, int64_t last) {
  const bool is_unused = model_.sequences[sequence].IsPast(model_.sequences[sequence].start, last);
  for (const Table& table : model_.tables) {
    const auto numbered = std::ranges::find_if(
        table.key, [&](size_t column) { return table.columns[column].sequence.has_value(); });
    if (table.is_only_in_postgres || numbered == table.key.end() ||
        table.columns[*numbered].sequence != sequence)
      continue;
    is_unused ? Common().Delete(keys_.MaxKey(table))
              : Common().Set(keys_.MaxKey(table), std::to_string(last));
  }
}

void Writer::WriteDescription(const std::string& schema_json) {
  Common().Set(keys_.Schema(), schema_json);
  Common().Delete(keys_.Cells());
  for (const auto& [name, cell] : placement_.Servers().cells)
    Common().Add(Verb::kHset, keys_.Cells(), name, cell.address);
  for (const Table& table : model_.tables) {
    if (!table.is_only_in_postgres) WriteCount(table, 0);
  }
}

std::vector<Commands> Writer::Finish() {
  for (const auto& [owner, has_rows] : owners_) {
    const Table& table = model_.tables[owner.first];
    if (model_.Omits(table.is_unbuilt)) continue;
    servers_[placement_.ServerOf(table, owner.second)].Add(has_rows ? Verb::kSadd : Verb::kSrem,
                                                           keys_.KeySet(table), owner.second);
  }
  for (const auto& [table, rows] : added_rows_)
    Common().Single().Add({"INCRBY", keys_.Count(model_.tables[table]), std::to_string(rows)});
  std::vector<Commands> commands;
  commands.reserve(servers_.size());
  for (WriteSet& server : servers_) commands.push_back(server.Finish());
  return commands;
}

}  // namespace cellsync

#include "connectors/postgres/cold_rows.h"

#include <fmt/ranges.h>

#include <map>

#include "connectors/postgres/own_tables.h"
#include "connectors/postgres/residents.h"
#include "connectors/postgres/row_search.h"
#include "connectors/postgres/statements.h"
#include "core/model/row_keys.h"
#include "core/redis/growth.h"
#include "core/sql/syntax.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

using Purpose = ColdQuestion::Purpose;

enum class Reach : uint8_t { kWhole, kNoRoom, kBeyond };

class ColdReading {
 public:
  ColdReading(Sql& sql, const Model& model, const ColdQuestion& question)
      : sql_(sql), model_(model), question_(question), leads_(question.lookups.size()) {}

  Status Run(ColdAnswer& answer) {
    std::map<std::tuple<FactId::Kind, uint32_t, uint32_t>, std::vector<size_t>> alike;
    for (size_t i = 0; i < leads_.size(); ++i) {
      const FactId& id = question_.lookups[i];
      if (id.kind == FactId::Kind::kRow) {
        AddLead(i, id.table, id.key);
      } else {
        alike[{id.kind, id.table, id.part}].push_back(i);
      }
    }
    for (const auto& [kind, lookups] : alike) RETURN_IF_ERROR(FindFamilies(lookups));
    ShareRoom();
    for (auto& [table, shelf] : shelves_) RETURN_IF_ERROR(ReadShelf(model_.tables[table], shelf));
    Conclude(answer);
    return OkStatus();
  }

 private:
  // The families of one table that are to be read. The first `whole` of them have been.
  struct Shelf {
    std::vector<std::string> keys;
    TextMap<size_t> places;
    std::vector<std::vector<Change>> rows;
    size_t whole = 0;
    TextSet parked;

    // The first is cut short only if it is too large by itself.
    Reach ReachOf(size_t place) const {
      if (place < whole) return Reach::kWhole;
      return place == 0 ? Reach::kBeyond : Reach::kNoRoom;
    }
  };
  // What one lookup has led to.
  struct Leads {
    Reach reach = Reach::kWhole;
    const Shelf* shelf = nullptr;
    absl::InlinedVector<size_t, 1> places;
  };

  // Each table gets as much: half for the rows' keys, and half for their values.
  void ShareRoom() {
    size_t tables = 0;
    for (const auto& [head, shelf] : shelves_) tables += 1 + model_.tables[head].owned.size();
    const size_t half = question_.room / std::max<size_t>(tables, 1) / 2;
    most_rows_ = std::min(ColdAnswer::kMostRows, half / kRedisBytesBesideRow);
    most_bytes_ = std::min(ColdAnswer::kMostBytes, half / kRedisCopiesOfRow);
  }

  void AddLead(size_t lookup, size_t table, std::string_view key) {
    Shelf& shelf = shelves_[table];
    const auto [place, is_new] = shelf.places.try_emplace(key, shelf.keys.size());
    if (is_new) shelf.keys.emplace_back(key);
    leads_[lookup].shelf = &shelf;
    leads_[lookup].places.push_back(place->second);
  }

  Status FindFamilies(const std::vector<size_t>& lookups) {
    const FactId& like = question_.lookups[lookups[0]];
    const Table& table = model_.tables[like.table];
    std::vector<std::string> texts;
    texts.reserve(lookups.size());
    for (const size_t lookup : lookups) texts.push_back(question_.lookups[lookup].key);
    const SearchLimits limits{.rows_of_each = ColdAnswer::kMostReferrers + 1,
                              .rows = ColdAnswer::kMostRows};
    ASSIGN_OR_RETURN(std::vector<Row> rows,
                     sql_.Rows(RowSearch::Like(model_, like).ForKeys().Query(texts, limits)));
    std::vector<std::vector<std::string>> keys(lookups.size());
    size_t whole = lookups.size();
    for (Row& row : rows) {
      const size_t place = TakePlace(row);
      keys[place].push_back(RowKey(table, row));
      if (rows.size() == ColdAnswer::kMostRows) whole = place;
    }
    for (size_t i = 0; i < lookups.size(); ++i) {
      if (i >= whole || keys[i].size() > ColdAnswer::kMostReferrers) {
        leads_[lookups[i]].reach = i >= whole ? Reach::kNoRoom : Reach::kBeyond;
        continue;
      }
      for (const std::string& key : keys[i])
        AddLead(lookups[i], table.family.value_or(0), FamilyKey(table, key));
    }
    return OkStatus();
  }

  Status ReadShelf(const Table& head, Shelf& shelf) {
    shelf.whole = shelf.keys.size();
    shelf.rows.resize(shelf.whole);
    RETURN_IF_ERROR(ReadRows(head, RowSearch::ByKey(head), shelf));
    if (question_.purpose == Purpose::kMove) return OkStatus();
    for (const size_t owned : head.owned) {
      const Table& table = model_.tables[owned];
      RETURN_IF_ERROR(ReadRows(table, RowSearch::ByFamily(table), shelf));
    }
    if (question_.purpose != Purpose::kEvict) return OkStatus();
    ASSIGN_OR_RETURN(shelf.parked, ReadParkedFamilies(sql_, model_, head,
                                                      {shelf.keys.begin(), shelf.keys.end()}));
    return OkStatus();
  }

  Status ReadRows(const Table& table, const RowSearch& search, Shelf& shelf) {
    if (shelf.whole == 0) return OkStatus();
    const SearchLimits limits{.rows = most_rows_ + 1, .bytes = most_bytes_};
    ASSIGN_OR_RETURN(std::vector<Row> rows,
                     sql_.Rows(search.Query(std::span(shelf.keys).first(shelf.whole), limits)));
    size_t bytes = 0;
    size_t place = 0;
    for (Row& row : rows) {
      place = TakePlace(row);
      PackedRow packed(row);
      bytes += packed.Bytes();
      if (search.IsOtherSpelling(row, shelf.keys[place])) continue;
      shelf.rows[place].push_back(
          {.table = table.id, .key = RowKey(table, row), .after = std::move(packed)});
    }
    if (rows.size() > most_rows_ || bytes > most_bytes_)
      shelf.whole = place + (search.FindsOneEach() ? 1 : 0);
    return OkStatus();
  }

  void Conclude(ColdAnswer& answer) {
    for (size_t i = 0; i < leads_.size(); ++i) {
      Reach reach = leads_[i].reach;
      for (const size_t place : leads_[i].places)
        reach = std::max(reach, leads_[i].shelf->ReachOf(place));
      if (reach == Reach::kWhole) answer.answered.push_back(question_.lookups[i]);
      if (reach == Reach::kBeyond) answer.beyond_reach.push_back(question_.lookups[i]);
    }
    for (auto& [table, shelf] : shelves_) {
      for (size_t place = 0; place < shelf.whole; ++place) {
        if (shelf.parked.contains(shelf.keys[place])) continue;
        answer.families.push_back({.table = table,
                                   .key = std::move(shelf.keys[place]),
                                   .rows = std::move(shelf.rows[place])});
      }
    }
  }

  Sql& sql_;
  const Model& model_;
  const ColdQuestion& question_;
  std::vector<Leads> leads_;
  std::map<size_t, Shelf> shelves_;
  size_t most_rows_ = 0;
  size_t most_bytes_ = 0;
};

// Those whose keys are of a type that only PostgreSQL reads, and so may be refused.
std::vector<FactId> Suspects(const Model& model, const std::vector<FactId>& lookups) {
  std::vector<FactId> suspects;
  std::ranges::copy_if(lookups, std::back_inserter(suspects),
                       [&](const FactId& id) { return model.tables[id.table].HasOpaqueKey(); });
  return suspects.empty() ? lookups : suspects;
}

// A lookup compares in its columns' own collations, so an index in others does not serve it.
StatusOr<bool> HasOwnCollations(Sql& sql, const Table& table, const Unique& unique) {
  std::vector<Value> names;
  std::vector<Value> lowered;
  for (const Unique::Part& part : unique.parts) {
    names.emplace_back(table.columns[part.column].stored_name);
    lowered.emplace_back(part.lower ? "true" : "false");
  }
  ASSIGN_OR_RETURN(const Value found,
                   sql.One(R"(
      SELECT 1 FROM pg_index WHERE indrelid = $1::regclass AND indisvalid AND NOT EXISTS (
        SELECT FROM unnest($2::name[], $3::boolean[]) WITH ORDINALITY part(name, is_lowered, place) JOIN pg_attribute ON attrelid = indrelid AND attname = name
        WHERE (indkey[place - 1] = CASE WHEN is_lowered THEN 0 ELSE attnum END AND indcollation[place - 1] = attcollation) IS NOT TRUE) LIMIT 1)",
                           {table.sql_name, ArrayLiteral(names), ArrayLiteral(lowered)}));
  return found.has_value();
}

std::string PlainIndexLike(const Table& table, const Unique& unique) {
  std::vector<std::string> keys;
  keys.reserve(unique.parts.size());
  for (const auto& [column, lower] : unique.parts) {
    const std::string name = QuoteIdentifier(table.columns[column].stored_name);
    keys.push_back(lower ? fmt::format("lower({})", name) : name);
  }
  return fmt::format("CREATE INDEX ON {} ({});", table.sql_name, fmt::join(keys, ", "));
}

}  // namespace

StatusOr<ColdAnswer> ReadColdRows(Sql& sql, const Model& model, const ColdQuestion& question) {
  RETURN_IF_ERROR(BeginSearching(sql));
  ASSIGN_OR_RETURN(const std::vector<Row> state,
                   sql.Rows(fmt::format("SELECT position, phase FROM {}, {}", sql.Own("state"),
                                        sql.Own("turn"))));
  ColdAnswer answer{.position = Position::Parse(state.at(0)[0].value_or("")).value_or(Position()),
                    .is_in_turn = state[0][1].has_value()};
  const Status status = ColdReading(sql, model, question).Run(answer);
  if (!IsRefusal(status)) RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(sql.RollBack());
  if (status.ok()) return answer;
  // PostgreSQL cannot read one of the keys, and does not say which.
  if (question.purpose == Purpose::kLoad) {
    answer.beyond_reach = Suspects(model, question.lookups);
  } else if (question.lookups.size() > 1) {
    ColdQuestion first_half = question;
    first_half.lookups.resize(question.lookups.size() / 2);
    return ReadColdRows(sql, model, first_half);
  } else {
    const bool has_no_row = model.tables[question.lookups.at(0).table].HasOpaqueKey();
    if (!has_no_row) return status;
    answer.answered = question.lookups;
  }
  return answer;
}

StatusOr<FoundKeys> FindKeys(Sql& sql, const Model& model, const FactId& like,
                             const std::vector<std::string>& texts) {
  RETURN_IF_ERROR(BeginSearching(sql));
  ASSIGN_OR_RETURN(const Position position, ReadStoredPosition(sql));
  ASSIGN_OR_RETURN(std::vector<Row> rows,
                   sql.Rows(RowSearch::Like(model, like).ForKeys().Query(texts)));
  FoundKeys found{.position = position};
  for (Row& row : rows) {
    const size_t place = TakePlace(row);
    found.keys.emplace_back(place, RowKey(model.tables[like.table], row));
  }
  RETURN_IF_ERROR(sql.Commit());
  return found;
}

// A key has its index anyway.
StatusOr<std::vector<std::string>> MissingIndexes(Sql& sql, const Model& model) {
  std::vector<std::string> missing;
  for (const Table& table : model.tables) {
    for (size_t unique = 0; table.family && unique < table.uniques.size(); ++unique) {
      ASSIGN_OR_RETURN(const bool is_quick, HasOwnCollations(sql, table, table.uniques[unique]));
      if (!is_quick) missing.push_back(PlainIndexLike(table, table.uniques[unique]));
    }
  }
  for (const ForeignKey& key : model.foreign_keys) {
    const Table& table = model.tables[key.table];
    if (!table.family) continue;
    std::vector<Value> names;
    std::vector<std::string> quoted;
    for (const size_t column : key.columns) {
      names.emplace_back(table.columns[column].stored_name);
      quoted.push_back(QuoteIdentifier(table.columns[column].stored_name));
    }
    ASSIGN_OR_RETURN(
        const Value found,
        sql.One("SELECT 1 FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = "
                "indkey[0] "
                "WHERE indrelid = $1::regclass AND attname = ANY ($2::name[]) AND indisvalid AND "
                "(indpred IS NULL OR pg_get_expr(indpred, indrelid) = format('(%I IS NOT NULL)', "
                "attname)) LIMIT 1",
                {table.sql_name, ArrayLiteral(names)}));
    if (!found)
      missing.push_back(
          fmt::format("CREATE INDEX ON {} ({});", table.sql_name, fmt::join(quoted, ", ")));
  }
  return missing;
}

}  // namespace cellsync

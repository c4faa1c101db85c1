// The cached tables: their columns, constraints, layouts, indexes and counters.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/text.h"
#include "core/model/hazard.h"
#include "core/sql/expression.h"

namespace cellsync {

namespace schema {
class Functions;
}

using Columns = std::vector<size_t>;

struct Sequence {
  std::string sql_name;  // Empty if it was dropped since `migrate`.
  int64_t start = 1;
  int64_t increment = 1;
  int64_t last = 0;
  bool is_shared = false;  // With a table that others write, so only PostgreSQL draws on it.

  bool IsPast(int64_t value, int64_t other) const {
    return increment > 0 ? value > other : value < other;
  }
};

struct Column {
  std::string name;
  Type type{};
  // What the table calls it, which differs only if it was renamed since `migrate`. Empty if it was
  // dropped.
  std::string stored_name{};
  int number = 0;
  std::string cast_type{};
  // If it is set, a value is read as this type first, which the column had before an ALTER.
  std::string former_cast_type{};
  Collation collation{};
  bool not_null = false;
  bool always_identity = false;
  std::optional<Expression> default_value{};
  std::optional<size_t> sequence{};  // In Model::sequences.
  // An explicit value past this does not raise the sequence, which it would all but use up.
  int64_t ceiling = 0;
  bool always_finite = false;  // This PostgreSQL has no infinity of its type yet.
  bool is_generated = false;
  bool is_virtual = false;
  std::string default_sql{};  // Or what it is generated from.
  std::string equality_schema{};
  bool has_domain = false;

  // Whether its default is a value that no row has yet.
  bool HasFreshDefault() const {
    return sequence ? type.IsInteger()
                    : default_value && default_value->op == Expression::Op::kRandomUuid;
  }
};

struct Check {
  std::string name;
  Expression condition;
  // Set for an array of a domain: `condition` is then of a row that holds one element.
  std::optional<size_t> elements_of{};
  // An update that changes none of these passes. Unset: a stored row may not.
  std::optional<Columns> inputs{};
  // Of a domain, or the partitions' bounds. PostgreSQL tests those before NOT NULL.
  bool comes_first = false;
  std::string constraint{};  // What PostgreSQL's error calls it.
};

struct Unique {
  struct Part {
    size_t column = 0;
    bool lower = false;
    bool operator==(const Part&) const = default;
  };

  std::string name;
  std::string label{};  // What follows `keyFinder:`.
  std::vector<Part> parts{};
  std::optional<Expression> predicate{};
  bool nulls_equal = false;
  bool deferred = false;
  Columns inputs{};  // Every column that the value depends on.
  std::string predicate_sql{};
  bool is_unbuilt = false;  // Its keys in Redis are not whole yet.
};

// A unique index by which an op can name its row, though only PostgreSQL can search it.
struct Lookup {
  std::string name;
  Columns columns{};
  std::vector<bool> lowered{};
  std::string predicate_sql{};
};

// An index in PostgreSQL, which refuses a row if its keys are too large or cannot be worked out.
struct SizedIndex {
  std::string name;
  std::vector<Expression> keys{};
  Columns inputs{};
  std::optional<Expression> predicate{};
};

enum class Action : uint8_t { kNoAction, kRestrict, kCascade, kSetNull, kHandOver };

struct ForeignKey {
  std::string name;
  size_t id = 0;  // In Model::foreign_keys.
  size_t table = 0;
  size_t parent = 0;
  // Both in the order of the parent's key or unique constraint.
  Columns columns{};
  Columns parent_columns{};
  std::optional<size_t> parent_unique{};  // Unset: the parent's key.
  Action on_delete = Action::kNoAction;
  Action on_update = Action::kNoAction;
  Columns columns_to_null{};
  bool deferred = false;
  bool match_full = false;
  bool is_ownership = false;
  // The owner's map or set lists the referring rows, so no reverse index is kept.
  bool is_collection = false;
  bool is_unbuilt = false;
};

struct SortKey {
  size_t column = 0;
  bool descending = false;
  bool nulls_first = false;
};

// An index, whose `column` orders it, or a counter, whose `column` is added up.
struct Grouping {
  std::string name;
  Columns by{};
  std::optional<size_t> column{};
  // The rest is only for an index. A ranking has these in place of `column`: its `order`, and then
  // enough of the key that no two rows tie.
  std::vector<SortKey> ranking{};
  std::optional<Expression> predicate{};
  Columns inputs{};  // Every column that a row's place in it depends on.
  bool is_unbuilt = false;

  bool IsRanking() const { return !ranking.empty(); }
  bool IsSorted() const { return column || IsRanking(); }
};

inline bool CanOrderIndex(const Type& type) {
  return !type.array && !type.IsJson() && !type.IsOpaque() && type.kind != Kind::kInet;
}

enum class Layout : uint8_t { kHash, kJson, kMap, kSet };

struct Table {
  std::string name;
  std::string sql_name{};  // Empty if it was dropped since `migrate`.
  uint32_t oid = 0;
  size_t id = 0;  // In Model::tables.
  bool is_partitioned = false;
  bool has_unenforced_triggers = false;
  // A statement that finds no row can have an effect, or one that names a key can find several.
  bool needs_row_first = false;
  bool has_instead_of_insert = false;
  // ON CONFLICT could meet a constraint that is deferrable, or that the planner does not test.
  bool has_odd_conflicts = false;
  std::vector<Column> columns{};
  Columns key{};
  std::string key_name{};
  Columns others{};  // The columns outside the key.
  Layout layout = Layout::kHash;
  bool on_common = false;
  bool is_only_in_postgres = false;  // Then it need not have a key.
  std::optional<size_t> owner{};
  size_t root = 0;  // The last of its owners, or else itself.
  bool notifies = false;
  // Set if its rows can be cold: the table with `evict_after`, which is this or an owner.
  std::optional<size_t> family{};
  std::vector<size_t> owned{};  // Of that table: the others of its family.
  std::vector<Check> checks{};
  std::vector<Unique> uniques{};
  // In the order in which PostgreSQL tests them. Unset: the key.
  std::vector<std::optional<size_t>> uniques_by_age{};
  std::vector<Lookup> lookups{};
  std::vector<SizedIndex> sized_indexes{};
  std::vector<Hazard> hazards{};
  // The generated columns that the planner can work out, from their `default_value`.
  Columns generated{};
  Columns arrays{};  // Those whose elements are not JSON.
  std::vector<size_t> foreign_keys{};
  std::vector<size_t> referred_by{};  // In the order in which PostgreSQL acts on them.
  std::vector<Grouping> indexes{};
  std::vector<Grouping> counters{};
  std::vector<std::string> excluded{};
  std::map<std::string, Type> own_types{};  // The enums and domains of its columns.
  // Redis may have its rows in an earlier shape, or even none of its keys.
  bool has_unbuilt_values = false;
  bool is_unbuilt = false;
  // The columns that the table has gained since, with the SQL for what its older rows got.
  std::map<std::string, std::string> later_columns{};

  std::optional<size_t> FindColumn(std::string_view column) const;
  // "table x has no column y", with a suggestion.
  std::string NoSuchColumn(std::string_view column) const;
  std::string NotInRedis() const;
  Expression ColumnExpression(size_t column) const;
  bool IsKey(size_t column) const;
  bool HasOpaqueKey() const;
  bool HeadsFamily() const { return family == id; }
  // Many rows share one Redis key.
  bool IsCollection() const { return layout == Layout::kMap || layout == Layout::kSet; }
  // Whether a column outside the key has no small limit on its size.
  bool CanHaveLargeRows() const;
};

// A function that events may call.
struct Callable {
  std::string name;
  std::string problem{};  // Why they cannot just now.
  std::string sql_name{};
  uint32_t oid = 0;
  std::vector<Column> parameters{};
  bool is_variadic = false;
  bool returns_set = false;
  bool returns_void = false;
};

constexpr int kFirstWithInfiniteNumerics = 14;
constexpr int kFirstWithInfiniteIntervals = 17;
constexpr int kFirstWithRestrictSqlstate = 18;

// How far Redis has followed the last change of the model.
enum class Stage : uint8_t { kWhole, kSweeping, kFilling };

struct Model {
  std::vector<Table> tables;
  std::vector<ForeignKey> foreign_keys;
  std::vector<Sequence> sequences;
  std::vector<Callable> functions;
  // As the term found them. Their bodies can change meanwhile.
  std::shared_ptr<const schema::Functions> function_sources;
  std::vector<size_t> sequences_of_functions;  // Those of the tables that the bodies name.
  std::string prefix;
  std::vector<std::string> cells;
  std::string time_zone;
  int postgres_version = 0;  // As server_version_num. 0: not known.
  Stage stage = Stage::kWhole;
  std::map<std::string, std::string> held_up;  // Tables, each with its problem.

  // Whether nothing may be written to something that `is_unbuilt`.
  bool Omits(bool is_unbuilt) const { return is_unbuilt && stage == Stage::kSweeping; }
  bool HasUnbuiltPart(const Table& table) const;

  bool PostgresIsOlderThan(int major_version) const {
    return postgres_version != 0 && postgres_version < major_version * 10'000;
  }

  bool HasColdRows() const;
  // Whether changes are published under this table's row keys.
  bool HasChannels(const Table& root) const;
  // Whether a default or a CHECK gives other results in other time zones.
  bool DependsOnZone() const;

  const Table* FindTable(std::string_view name) const;
  std::string NoSuchTable(std::string_view name) const;
  StatusOr<const Table*> TableInRedis(std::string_view name) const;
  const Callable* FindFunction(std::string_view name) const;
  std::string NoSuchFunction(std::string_view name) const;
};

// Whether an insert, a delete or an update of one of `columns`.
bool Touches(RowView before, RowView after, const Columns& columns);

}  // namespace cellsync

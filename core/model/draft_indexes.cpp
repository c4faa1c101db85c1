#include <fmt/ranges.h>

#include "core/model/draft.h"
#include "core/model/row_keys.h"
#include "core/sql/functions.h"

namespace cellsync {
namespace {

using Op = Expression::Op;
using Indexes = std::vector<const schema::Index*>;

std::optional<size_t> PlainColumn(const Table& table, const std::string& sql) {
  const std::vector<std::string> words = SqlWords(sql);
  return words.size() == 1 ? table.FindColumn(words[0]) : std::nullopt;
}

// A column, or lower() of one. It is told from the words alone, since the type may be any.
std::optional<Unique::Part> NamedPart(const Table& table, const std::string& sql) {
  std::vector<std::string> words = SqlWords(sql);
  const bool lower = words.size() > 1 && words[0] == "lower";
  std::erase_if(words, [](const std::string& word) { return word == "(" || word == ")"; });
  if (lower) words.erase(words.begin());
  const bool is_cast_to_text = lower && words.size() == 3 && words[1] == "::" && words[2] == "text";
  const auto column =
      words.size() == 1 || is_cast_to_text ? table.FindColumn(words[0]) : std::nullopt;
  return column ? std::optional(Unique::Part{.column = *column, .lower = lower}) : std::nullopt;
}

StatusOr<Unique::Part> PartOf(const Draft& draft, const std::string& sql) {
  ASSIGN_OR_RETURN(const Expression expression, Compile(sql, draft.Words()));
  const bool lower = IsCallOf(expression, "lower");
  const Expression* inner = lower ? expression.operands.data() : &expression;
  if (lower && inner->op == Op::kCast && inner->operands[0].type.IsText())
    inner = inner->operands.data();
  if (inner->op != Op::kColumn) return Invalid("{} is neither a column nor lower() of one", sql);
  if (inner->type.IsOpaque()) return Invalid("only PostgreSQL can compare {}", sql);
  return Unique::Part{.column = inner->column, .lower = lower};
}

StatusOr<Unique> MakeUnique(const Draft& draft, const schema::Index& index) {
  if (!index.unknown().empty()) return Invalid("it has {}", index.unknown());
  if (index.special_equality()) return Invalid("it has its own collation or operator class");
  Unique unique{.name = index.name(),
                .nulls_equal = index.nulls_equal(),
                .deferred = index.deferred(),
                .predicate_sql = index.predicate()};
  for (const std::string& sql : index.keys()) {
    ASSIGN_OR_RETURN(const Unique::Part part, PartOf(draft, sql));
    const std::string name = Escape(draft.table.columns[part.column].name);
    unique.label += (unique.label.empty() ? "" : ":") + (part.lower ? "lower(" + name + ")" : name);
    unique.parts.push_back(part);
    unique.inputs.push_back(part.column);
  }
  if (!index.predicate().empty()) {
    ASSIGN_OR_RETURN(Expression predicate, Compile(index.predicate(), draft.Words()));
    predicate.CollectColumns(unique.inputs);
    unique.predicate = std::move(predicate);
  }
  return unique;
}

std::string Definition(const schema::Index& index) {
  const std::string where = index.predicate().empty() ? "" : " WHERE " + index.predicate();
  return fmt::format("({}){}", fmt::join(index.keys(), ", "), where);
}

void AddLookup(Draft& draft, const schema::Index& index) {
  Lookup lookup{.name = index.name(), .predicate_sql = index.predicate()};
  for (const std::string& sql : index.keys()) {
    const auto part = NamedPart(draft.table, sql);
    if (!part) return;
    lookup.columns.push_back(part->column);
    lookup.lowered.push_back(part->lower);
  }
  draft.table.lookups.push_back(std::move(lookup));
}

void LeaveUniqueToPostgres(Draft& draft, const schema::Index& index, std::string_view cause) {
  Hazard& hazard = draft.AddHazardOf(
      index.name(), fmt::format("the unique index on {}: {}", Definition(index), cause),
      Definition(index));
  const auto is_plain = [&](const std::string& sql) {
    const auto column = PlainColumn(draft.table, sql);
    return column && !draft.table.columns[*column].is_generated;
  };
  hazard.spares_nulls = !index.nulls_equal() && index.predicate().empty() &&
                        index.unknown().empty() && std::ranges::all_of(index.keys(), is_plain);
}

// The primary key comes first, and then whole indexes before partial ones and short before long.
Indexes UniqueIndexes(const Draft& draft) {
  Indexes indexes;
  for (const schema::Index& index : draft.source.indexes()) {
    if (index.unique() && (index.primary() || !draft.IsUnenforced(index.name())))
      indexes.push_back(&index);
  }
  std::ranges::stable_sort(indexes, {}, [](const schema::Index* index) {
    return std::tuple(!index->primary(), !index->predicate().empty(), index->keys_size());
  });
  return indexes;
}

bool IsSimpleKey(const Draft& draft, const schema::Index& index) {
  const Columns key = AsKey(draft.table, index);
  return !key.empty() && !index.deferrable() && MakeUnique(draft, index).ok() &&
         std::ranges::none_of(
             key, [&](size_t column) { return draft.table.columns[column].type.array; });
}

StatusOr<const schema::Index*> FindNamedKey(const Draft& draft, const Indexes& candidates) {
  Columns named;
  for (const std::string& name : draft.source.settings().key()) {
    const auto column = draft.table.FindColumn(name);
    if (!column) return Invalid("`key`: {}", draft.table.NoSuchColumn(name));
    named.push_back(*column);
  }
  for (const schema::Index* index : candidates) {
    if (std::ranges::is_permutation(AsKey(draft.table, *index), named)) return index;
  }
  return Invalid("`key` must have the columns of a unique index that is not partial, all NOT NULL");
}

StatusOr<const schema::Index*> ChooseKey(const Draft& draft, Indexes candidates) {
  for (const schema::Index& index : draft.source.particulars().other_indexes()) {
    if (index.unique()) candidates.push_back(&index);
  }
  if (!draft.source.settings().key().empty()) return FindNamedKey(draft, candidates);
  const auto simple = std::ranges::find_if(candidates, [&](const schema::Index* index) {
    return index->primary() || IsSimpleKey(draft, *index);
  });
  if (simple != candidates.end()) {
    if (!AsKey(draft.table, **simple).empty()) return *simple;
    return Invalid(
        "primary key {} has a column that is not cached; take it out of `exclude`, or set `key`",
        Quoted((*simple)->name()));
  }
  for (const schema::Index* index : candidates) {
    if (!AsKey(draft.table, *index).empty()) return index;
  }
  return Invalid(
      "it has no primary key and no unique index on NOT NULL columns; add one, or set place = "
      "\"postgres\"");
}

void SetKey(Draft& draft, const schema::Index& index) {
  Table& table = draft.table;
  table.key = AsKey(table, index);
  table.key_name = index.name();
  // Its order decides the names of the Redis keys, and which column leads to an owner.
  const auto& named = draft.source.settings().key();
  std::ranges::stable_sort(table.key, {}, [&](size_t column) {
    return std::ranges::find(named, table.columns[column].name) - named.begin();
  });
  table.needs_row_first = index.deferrable();
  const Status obstacle =
      index.deferrable() ? Invalid("it is deferrable") : MakeUnique(draft, index).status();
  if (!obstacle.ok()) LeaveUniqueToPostgres(draft, index, Message(obstacle));
}

void AddUnique(Draft& draft, const schema::Index& index) {
  auto unique = MakeUnique(draft, index);
  if (!unique.ok()) {
    LeaveUniqueToPostgres(draft, index, Message(unique.status()));
    return AddLookup(draft, index);
  }
  // The first of a label keeps it short.
  if (std::ranges::count(draft.table.uniques, unique->label, &Unique::label) > 0)
    unique->label += "::" + Escape(unique->name);
  draft.table.uniques.push_back(*std::move(unique));
}

void OrderUniques(Draft& draft) {
  Table& table = draft.table;
  table.uniques_by_age.emplace_back();
  for (size_t i = 0; i < table.uniques.size(); ++i) table.uniques_by_age.emplace_back(i);
  const auto& names = draft.source.particulars().uniques_by_age();
  std::ranges::stable_sort(table.uniques_by_age, {}, [&](std::optional<size_t> unique) {
    return std::ranges::find(names, unique ? table.uniques[*unique].name : table.key_name) -
           names.begin();
  });
}

bool CanBeLarge(const Type& type) {
  return type.array || type.IsText() || type.IsJson() || type.kind == Kind::kBytea ||
         type.kind == Kind::kNumeric;
}

// Indexes of other kinds take a long text, but not an array with a long element.
Status AddSizedIndex(Draft& draft, const schema::Index& source, bool is_btree) {
  SizedIndex index{.name = source.name()};
  bool can_refuse = !source.predicate().empty();
  for (const auto* expressions : {&source.keys(), &source.included()}) {
    for (const std::string& sql : *expressions) {
      const bool is_plain = SqlWords(sql).size() == 1;
      auto key = Compile(sql, draft.Words());
      // No event that the planner decides changes such a column.
      if (is_plain && (!key.ok() || key->type.IsOpaque())) continue;
      RETURN_IF_ERROR(key.status());
      if (is_plain && !is_btree && !key->type.array) continue;
      can_refuse = can_refuse || !is_plain || CanBeLarge(key->type);
      key->CollectColumns(index.inputs);
      index.keys.push_back(*std::move(key));
    }
  }
  if (!source.predicate().empty()) {
    ASSIGN_OR_RETURN(index.predicate, Compile(source.predicate(), draft.Words()));
    index.predicate->CollectColumns(index.inputs);
  }
  if (can_refuse) draft.table.sized_indexes.push_back(std::move(index));
  return OkStatus();
}

void AddLimitsOf(Draft& draft, const schema::Index& index, bool is_btree) {
  const Status added = AddSizedIndex(draft, index, is_btree);
  const bool is_hazard_already =
      std::ranges::count(draft.table.hazards, index.name(), &Hazard::name) > 0;
  if (added.ok() || is_hazard_already || draft.IsUnenforced(index.name())) return;
  draft.AddHazardOf(index.name(),
                    fmt::format("the index on {}: {}", Definition(index), Message(added)),
                    fmt::format("{} {}", Definition(index), fmt::join(index.included(), " ")));
}

}  // namespace

Columns AsKey(const Table& table, const schema::Index& index) {
  if (!index.unique() || !index.predicate().empty()) return {};
  Columns key;
  for (const std::string& sql : index.keys()) {
    const auto column = PlainColumn(table, sql);
    if (!column || !table.columns[*column].not_null) return {};
    key.push_back(*column);
  }
  return key;
}

void AddIndexes(Draft& draft) {
  Table& table = draft.table;
  const Indexes uniques = UniqueIndexes(draft);
  const auto key = ChooseKey(draft, uniques);
  const bool needs_key = !table.is_only_in_postgres || draft.source.settings().key_size() > 0;
  if (!key.ok() && needs_key) {
    draft.problems.emplace_back(Message(key.status()));
    return;
  }
  if (key.ok()) SetKey(draft, **key);
  for (const schema::Index* index : uniques) {
    if (index != key.value_or(nullptr)) AddUnique(draft, *index);
  }
  OrderUniques(draft);
  table.has_odd_conflicts = !draft.source.settings().unenforced().empty() ||
                            std::ranges::any_of(draft.source.indexes(), &schema::Index::deferrable);
  for (size_t column = 0; column < table.columns.size(); ++column) {
    if (!table.IsKey(column)) table.others.push_back(column);
  }
  for (const schema::Index& index : draft.source.indexes()) AddLimitsOf(draft, index, true);
  for (const schema::Index& index : draft.source.particulars().other_indexes())
    AddLimitsOf(draft, index, false);
}

}  // namespace cellsync

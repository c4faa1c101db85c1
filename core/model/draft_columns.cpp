#include <absl/numeric/int128.h>

#include <algorithm>
#include <cmath>

#include "core/model/draft.h"
#include "core/sql/typing.h"

namespace cellsync {
namespace {

std::optional<Type> TypeOf(const schema::Column& column) {
  std::optional<Type> type = BuiltinType(column.base_type(), column.modifier());
  if (column.is_enum()) {
    type = {.kind = Kind::kEnum,
            .labels = std::make_shared<std::vector<std::string>>(column.labels().begin(),
                                                                 column.labels().end())};
  }
  if (type) type->array = column.array();
  return type;
}

// The last sixteenth of the values that both the sequence and the column can have lies past it.
int64_t CeilingOf(const Sequence& sequence, const Type& type) {
  absl::int128 most = std::numeric_limits<int64_t>::max();
  if (type.kind == Kind::kSmallint) most = std::numeric_limits<int16_t>::max();
  if (type.kind == Kind::kInteger) most = std::numeric_limits<int32_t>::max();
  if (const int digits = type.precision - type.scale; type.precision >= 0 && digits < 19)
    most = std::llround(std::pow(10.0L, digits)) - 1;
  const absl::int128 bound = std::clamp<absl::int128>(sequence.last, -most - 1, most);
  const absl::int128 share = (bound - sequence.start) / 16;
  const absl::int128 reserve =
      sequence.increment > 0 ? std::max<absl::int128>(share, 1) : std::min<absl::int128>(share, -1);
  return static_cast<int64_t>(bound - reserve);
}

bool IsAlwaysFinite(const Model& model, const Type& type) {
  if (type.kind == Kind::kNumeric) return model.PostgresIsOlderThan(kFirstWithInfiniteNumerics);
  return type.kind == Kind::kInterval && model.PostgresIsOlderThan(kFirstWithInfiniteIntervals);
}

size_t AddSequence(const schema::Sequence& sequence, std::vector<Sequence>& sequences) {
  const auto known = std::ranges::find(sequences, sequence.sql_name(), &Sequence::sql_name);
  if (known != sequences.end()) return static_cast<size_t>(known - sequences.begin());
  sequences.push_back({.sql_name = sequence.sql_name(),
                       .start = sequence.start(),
                       .increment = sequence.increment(),
                       .last = sequence.last()});
  return sequences.size() - 1;
}

StatusOr<Column> MakeColumn(const schema::Column& source, Draft& draft, Model& model) {
  if (source.generated()) return Invalid("is generated");
  if (!source.unknown().empty()) return Invalid("has {}", source.unknown());
  const auto type = TypeOf(source);
  if (!type)
    return Invalid("has the type {}, which cellsync does not support", source.declared_type());
  if (source.collation().nondeterministic()) return Invalid("has a nondeterministic collation");
  for (const schema::OwnType& own : source.own_types()) {
    draft.table.own_types.emplace(own.name(), own.of_elements() ? type->Element() : *type);
  }
  Column column{.name = source.name(),
                .type = *type,
                .stored_name = source.name(),
                .number = source.number(),
                .cast_type = source.cast_type(),
                .collation = CollationOf(source.collation()),
                .not_null = source.not_null(),
                .always_identity = source.always_identity(),
                .always_finite = IsAlwaysFinite(model, *type)};
  if (source.has_sequence() && type->IsExact()) {
    if (source.sequence().cycles())
      return Invalid("has a sequence that cycles, so an id could be given out twice");
    column.sequence = AddSequence(source.sequence(), model.sequences);
    column.ceiling = CeilingOf(model.sequences[*column.sequence], *type);
  } else if (!source.default_sql().empty()) {
    Vocabulary words = draft.Words();
    words.may_vary = true;
    auto value = Compile(source.default_sql(), words);
    if (value.ok()) value = CastTo(*type, *std::move(value));
    if (!value.ok()) {
      return Invalid("has the default {}, which cellsync cannot work out: {}", source.default_sql(),
                     Message(value.status()));
    }
    column.default_value = *std::move(value);
  }
  return column;
}

// Inserts leave an excluded column out, so something else has to fill it.
bool WouldFailEveryInsert(const schema::Column& column, const Table& table) {
  return column.not_null() && column.default_sql().empty() && !column.has_sequence() &&
         !table.has_triggers;
}

}  // namespace

Collation CollationOf(const schema::Collation& collation) {
  const auto is_c = [](const std::string& locale) { return locale == "C" || locale == "POSIX"; };
  const std::string& letters = collation.letters();
  CaseRules rules = collation.icu() ? CaseRules::kUnicode : CaseRules::kPerLetter;
  if (is_c(letters)) rules = CaseRules::kAscii;
  if (collation.own_case_rules()) rules = CaseRules::kUnknown;
  // Turkish, Azeri, Lithuanian and Greek have case rules of their own.
  for (const char* language : {"tr", "az", "lt", "el"}) {
    if (letters.starts_with(language)) rules = CaseRules::kUnknown;
  }
  return {.byte_order = is_c(collation.order()) || collation.order().starts_with("C."),
          .case_rules = rules};
}

void AddColumns(Draft& draft, Model& model) {
  const auto& excluded = draft.source.settings().exclude();
  draft.table.excluded.assign(excluded.begin(), excluded.end());
  std::vector<std::string> names;
  for (const schema::Column& source : draft.source.columns()) {
    names.push_back(source.name());
    if (std::ranges::count(excluded, source.name()) > 0) {
      if (WouldFailEveryInsert(source, draft.table)) {
        draft.problems.push_back(
            fmt::format("column {} is in `exclude`, but is NOT NULL and has no default, so no row "
                        "could be inserted",
                        Quoted(source.name())));
      }
    } else if (auto column = MakeColumn(source, draft, model); column.ok()) {
      draft.table.columns.push_back(*std::move(column));
    } else {
      draft.to_exclude.push_back(
          {.name = source.name(), .reason = std::string(Message(column.status()))});
    }
  }
  for (const std::string& name : excluded) {
    if (std::ranges::count(names, name) == 0) {
      draft.problems.push_back(fmt::format("`exclude` names {}, which is not a column{}",
                                           Quoted(name), Suggestion(name, names)));
    }
  }
}

}  // namespace cellsync

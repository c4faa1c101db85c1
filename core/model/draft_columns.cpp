#include <absl/numeric/int128.h>

#include <algorithm>
#include <cmath>

#include "core/model/draft.h"
#include "core/model/obstacles.h"
#include "core/sql/typing.h"

namespace cellsync {
namespace {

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

// The error says what PostgreSQL has to work out.
Status AddDefault(const schema::Column& source, const Draft& draft, Model& model, Column& column) {
  if (source.has_sequence()) {
    const schema::Sequence& sequence = source.sequence();
    if (sequence.cycles() || !column.type.IsExact())
      return Invalid("a sequence that cycles, or fills a column that is no number");
    column.sequence = AddSequence(sequence, model.sequences);
    Sequence& added = model.sequences[*column.sequence];
    column.ceiling = CeilingOf(added, column.type);
    added.is_shared =
        std::ranges::count(draft.source.particulars().shared_sequences(), sequence.sql_name()) > 0;
    return added.is_shared
               ? Invalid("the sequence {}, which a table that is not cached draws on too",
                         sequence.sql_name())
               : OkStatus();
  }
  if (source.default_sql().empty()) return OkStatus();
  Vocabulary words = draft.Words();
  words.may_vary = true;
  auto value = Compile(source.default_sql(), words);
  if (value.ok()) value = CastTo(column.type, *std::move(value));
  if (!value.ok())
    return Invalid("the default {}: {}", source.default_sql(), Message(value.status()));
  column.default_value = *std::move(value);
  return OkStatus();
}

std::string WhyOpaque(const schema::Column& source) {
  if (!source.unknown().empty()) return "a column with " + source.unknown();
  if (source.collation().nondeterministic()) return "a nondeterministic collation";
  return "the type " + source.declared_type();
}

void AddColumn(const schema::Column& source, Draft& draft, Model& model) {
  Table& table = draft.table;
  const Type type = TypeOf(source);
  for (const schema::OwnType& own : source.own_types()) {
    if (!type.IsOpaque())
      table.own_types.emplace(own.name(), own.of_elements() ? type.Element() : type);
  }
  Column column{.name = source.name(),
                .type = type,
                .stored_name = source.name(),
                .number = source.number(),
                .cast_type = source.cast_type(),
                .collation = CollationOf(source.collation()),
                .not_null = source.not_null(),
                .always_identity = source.always_identity(),
                .always_finite = IsAlwaysFinite(model, type),
                .is_generated = source.generated(),
                .is_virtual = source.is_virtual(),
                .default_sql = source.default_sql(),
                .equality_schema = source.equality_schema(),
                .has_domain = source.own_types_size() > (source.is_enum() ? 1 : 0)};
  const size_t index = table.columns.size();
  const auto add_hazard = [&](Hazard::Occasion occasion, std::string what) {
    table.hazards.push_back(
        {.name = source.name(), .what = std::move(what), .occasion = occasion, .columns = {index}});
  };
  if (type.IsOpaque()) add_hazard(Hazard::Occasion::kGiving, WhyOpaque(source));
  if (type.array && !type.Element().IsJson()) table.arrays.push_back(index);
  if (!source.generated()) {
    const Status known = AddDefault(source, draft, model, column);
    if (!known.ok()) add_hazard(Hazard::Occasion::kOmitting, std::string(Message(known)));
  }
  table.columns.push_back(std::move(column));
}

// These need all the columns.
void AddHazardsOfWrites(const schema::Column& source, Draft& draft) {
  const auto column = draft.table.FindColumn(source.name());
  if (!column) return;
  if (!source.unknown().empty())
    draft.AddHazardOf(source.name(), WhyOpaque(source), "").updates = Hazard::Updates::kAll;
  if (!source.generated()) return;
  Column& generated = draft.table.columns[*column];
  auto value = Compile(source.default_sql(), draft.Words());
  if (value.ok()) value = CastTo(generated.type, *std::move(value));
  if (value.ok()) {
    generated.default_value = *std::move(value);
    draft.table.generated.push_back(*column);
    return;
  }
  draft.AddHazardOf(
      source.name(),
      fmt::format("a column generated as {}: {}", source.default_sql(), Message(value.status())),
      source.default_sql());
}

// Inserts leave an excluded column out, so something else has to fill it.
bool WouldFailEveryInsert(const schema::Column& column, const schema::Table& table) {
  return column.not_null() && column.default_sql().empty() && !column.has_sequence() &&
         std::ranges::count(table.obstacles(), ObstacleKind::kTrigger, KindOf) == 0;
}

}  // namespace

Type TypeOf(const schema::Column& column) {
  std::optional<Type> type = BuiltinType(column.base_type(), column.modifier());
  if (column.is_enum()) {
    type = {.kind = Kind::kEnum,
            .labels = std::make_shared<std::vector<std::string>>(column.labels().begin(),
                                                                 column.labels().end())};
  }
  if (!type || column.collation().nondeterministic() || !column.unknown().empty())
    return {.kind = column.structured() || column.array() ? Kind::kStructured : Kind::kOpaque};
  type->array = column.array();
  return *type;
}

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
      if (WouldFailEveryInsert(source, draft.source)) {
        draft.problems.push_back(
            fmt::format("column {} is in `exclude`, but is NOT NULL and has no default, so no row "
                        "could be inserted",
                        Quoted(source.name())));
      }
    } else {
      AddColumn(source, draft, model);
    }
  }
  for (const schema::Column& source : draft.source.columns()) AddHazardsOfWrites(source, draft);
  for (const std::string& name : excluded) {
    if (std::ranges::count(names, name) == 0) {
      draft.problems.push_back(fmt::format("`exclude` names {}, which is not a column{}",
                                           Quoted(name), Suggestion(name, names)));
    }
  }
}

}  // namespace cellsync

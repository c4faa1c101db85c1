#include "core/model/draft.h"

namespace cellsync {
namespace {

// The catalog reader makes a CHECK of a table's partitions, under a name that no constraint has.
bool IsOfPartitions(const Draft& draft, const schema::Check& check) {
  return draft.table.is_partitioned && check.name().ends_with("_partitions");
}

StatusOr<Check> MakeCheck(const schema::Check& source, const Vocabulary& words) {
  if (!source.unknown().empty()) return Invalid("it has {}", source.unknown());
  ASSIGN_OR_RETURN(Expression condition, Compile(source.sql(), words));
  return Check{
      .name = source.name(), .condition = std::move(condition), .constraint = source.name()};
}

std::string Described(std::string_view kind, const schema::Check& check, const Status& obstacle) {
  return fmt::format("{} {}: {}", kind, check.sql(), Message(obstacle));
}

// A stored row passes a CHECK again only if that is validated and immutable.
void AddTableCheck(Draft& draft, const schema::Check& source) {
  auto check = MakeCheck(source, draft.WordsOfCheck());
  if (!check.ok()) {
    Hazard& hazard = draft.AddHazardOf(
        source.name(), Described("the CHECK", source, check.status()), source.sql());
    if (source.not_valid() ||
        std::ranges::count(draft.source.particulars().mutable_checks(), source.name()) > 0)
      hazard.updates = Hazard::Updates::kAll;
    return;
  }
  if (!source.not_valid() && !check->condition.DependsOnZone())
    check->condition.CollectColumns(check->inputs.emplace());
  if (IsOfPartitions(draft, source)) {
    check->comes_first = true;
    check->constraint.clear();
  }
  draft.table.checks.push_back(*std::move(check));
}

void AddDomainCheck(Draft& draft, size_t column, const schema::Check& source) {
  auto check = MakeCheck(source, draft.WordsOfDomain(column, source.of_elements()));
  if (!check.ok()) {
    draft.table.hazards.push_back({.name = source.name(),
                                   .what = Described("the domain's CHECK", source, check.status()),
                                   .on_insert = true,
                                   .updates = Hazard::Updates::kAssigning,
                                   .columns = {column}});
    return;
  }
  if (source.of_elements()) check->elements_of = column;
  check->inputs = Columns{column};
  check->comes_first = true;
  // That is how the catalog reader gives the NOT NULL of an array's domain.
  if (source.sql() == "VALUE IS NOT NULL") check->constraint.clear();
  draft.table.checks.push_back(*std::move(check));
}

}  // namespace

void AddChecks(Draft& draft) {
  const auto counts = [&](const schema::Check& check) {
    return !check.not_enforced() && !draft.IsUnenforced(check.name());
  };
  for (const schema::Column& source : draft.source.columns()) {
    const auto column = draft.table.FindColumn(source.name());
    for (const schema::Check& check : source.domain_checks()) {
      if (column && counts(check)) AddDomainCheck(draft, *column, check);
    }
  }
  for (const schema::Check& check : draft.source.checks()) {
    if (counts(check)) AddTableCheck(draft, check);
  }
  std::ranges::stable_partition(draft.table.checks, &Check::comes_first);
}

}  // namespace cellsync

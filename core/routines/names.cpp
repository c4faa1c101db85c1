#include "core/routines/names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace cellsync::routine {
namespace {

using Form = Variable::Form;

std::string Dotted(const Name& name) { return fmt::format("{}", fmt::join(name, ".")); }

Status Ambiguous(const Name& name) { return Invalid("{} is ambiguous", Dotted(name)); }

StatusOr<Fields> WholeRow(const Range& range) {
  if (range.uncached.empty()) return range.fields;
  return Invalid("the column {} of {} is not cached", range.uncached[0], range.alias);
}

StatusOr<const Field*> ColumnAmong(const std::vector<Range>& ranges, const Name& name) {
  const Field* found = nullptr;
  for (const Range& range : ranges) {
    const bool is_merged = name.size() == 1 && std::ranges::count(range.merged, name[0]) > 0;
    if (range.is_hidden || is_merged || (name.size() == 2 && range.alias != name[0])) continue;
    if (std::ranges::count(range.uncached, name.back()) > 0)
      return Invalid("the column {} of {} is not cached", name.back(), range.alias);
    for (const Field& field : range.fields) {
      if (field.name != name.back()) continue;
      if (found != nullptr) return Ambiguous(name);
      found = &field;
    }
  }
  return found;
}

bool HasAlias(const Range& range, const std::string& alias) {
  return !range.is_hidden && range.alias == alias;
}

}  // namespace

std::shared_ptr<Variable> Names::FindVariable(const Name& name) const {
  if (name.empty() || name.size() > 2) return nullptr;
  for (const Block& block : std::views::reverse(blocks_)) {
    const auto found = block.variables.find(name.back());
    if (found != block.variables.end() && (name.size() == 1 || block.label == name[0]))
      return found->second;
  }
  return nullptr;
}

std::pair<std::shared_ptr<Variable>, const Field*> Names::FindField(const Name& name) const {
  if (auto row = FindVariable({name.begin(), name.end() - 1}); row && row->form != Form::kScalar) {
    const auto field = std::ranges::find(row->fields, name.back(), &Field::name);
    return {row, field != row->fields.end() ? &*field : nullptr};
  }
  auto variable = FindVariable(name);
  return {variable,
          variable && variable->form == Form::kScalar ? variable->fields.data() : nullptr};
}

const Range* Names::FindRange(const std::string& alias) const {
  for (const std::vector<Range>& ranges : std::views::reverse(levels)) {
    for (const Range& range : ranges) {
      if (HasAlias(range, alias)) return &range;
    }
  }
  return nullptr;
}

StatusOr<const Field*> Names::FindColumn(const Name& name) const {
  if (name.size() > 2) return nullptr;
  for (const std::vector<Range>& ranges : std::views::reverse(levels)) {
    ASSIGN_OR_RETURN(const Field* field, ColumnAmong(ranges, name));
    const auto is_named = [&](const Range& range) { return HasAlias(range, name[0]); };
    if (field != nullptr || (name.size() == 2 && std::ranges::any_of(ranges, is_named)))
      return field;
  }
  const Range* range = name.size() == 1 ? FindRange(name[0]) : nullptr;
  if (range == nullptr) return nullptr;
  if (range->is_scalar) return range->fields.data();
  return Invalid("the whole row {} is not supported here", name[0]);
}

StatusOr<Field> Names::Resolve(const Name& name) {
  const auto [variable, field] = FindField(name);
  const Field* column = nullptr;
  if (!variable || winner != Winner::kVariable) {
    ASSIGN_OR_RETURN(column, FindColumn(name));
  }
  if (column != nullptr)
    return variable && winner == Winner::kNeither ? StatusOr<Field>(Ambiguous(name)) : *column;
  if (field == nullptr && variable && variable->fields.empty())
    return Invalid("{} comes from a line that is handed over", Dotted(name));
  if (field == nullptr)
    return Invalid("{} is not a cached column or a scalar variable", Dotted(name));
  if (variable->form == Form::kRecord) needs.push_back(variable->shape);
  return *field;
}

StatusOr<Fields> Names::FieldsOf(const Name& name, const Variable& variable) {
  if (variable.fields.empty())
    return Invalid("{} comes from a line that is handed over", Dotted(name));
  needs.push_back(variable.shape);
  return variable.fields;
}

StatusOr<std::optional<Fields>> Names::ResolveRow(const Name& name) {
  const auto variable = FindVariable(name);
  const bool is_row_variable = variable && variable->form != Form::kScalar;
  const Range* range = name.size() == 1 ? FindRange(name[0]) : nullptr;
  if (!is_row_variable && (range == nullptr || range->is_scalar)) return std::nullopt;
  for (const std::vector<Range>& ranges : levels) {
    ASSIGN_OR_RETURN(const Field* column, ColumnAmong(ranges, name));
    if (column != nullptr) return std::nullopt;
  }
  if (range == nullptr) return FieldsOf(name, *variable);
  if (variable) return Ambiguous(name);
  if (range->is_outer) return Invalid("the whole row {} is not supported here", name[0]);
  return WholeRow(*range);
}

StatusOr<Fields> Names::Expand(const Name& name) {
  const Name owner(name.begin(), name.end() - 1);
  if (!owner.empty()) {
    const auto variable = FindVariable(owner);
    const Range* range = owner.size() == 1 ? FindRange(owner[0]) : nullptr;
    const bool is_row_variable = variable && variable->form != Form::kScalar;
    if (is_row_variable == (range != nullptr)) return Ambiguous(name);
    return range != nullptr ? WholeRow(*range) : FieldsOf(owner, *variable);
  }
  Fields all;
  for (const Range& range : levels.back()) {
    if (!range.merged.empty()) return Invalid("* with USING is not supported");
    ASSIGN_OR_RETURN(const Fields fields, WholeRow(range));
    all.insert(all.end(), fields.begin(), fields.end());
  }
  if (all.empty()) return Invalid("* needs a table");
  return all;
}

}  // namespace cellsync::routine

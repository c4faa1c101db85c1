#include "core/plan/totals.h"

#include <array>

#include "core/model/row_keys.h"
#include "core/values/decimal.h"

namespace cellsync {
namespace {

struct Total {
  Decimal finite;
  std::array<int64_t, 3> others{};

  explicit Total(std::string_view text) {
    const auto parts = Split(text, ' ');
    finite = Decimal::Of(parts[0]);
    for (size_t i = 1; i < parts.size() && i <= others.size(); ++i)
      others.at(i - 1) = ToNumber(parts[i]).value_or(0);
  }
};

std::string TotalOf(std::string_view value, bool negated) {
  const int one = negated ? -1 : 1;
  if (value == "NaN") return fmt::format("0 {} 0 0", one);
  if (value == "Infinity") return fmt::format("0 0 {} 0", one);
  if (value == "-Infinity") return fmt::format("0 0 0 {}", one);
  if (!negated) return std::string(value);
  return value.starts_with('-') ? std::string(value.substr(1)) : fmt::format("-{}", value);
}

}  // namespace

void AddDifferences(const Table& table, const Grouping& counter, RowView before, RowView after,
                    std::map<std::string, std::string>& differences) {
  const bool amount_changes = counter.column && Touches(before, after, {*counter.column});
  if (!amount_changes && !Touches(before, after, counter.by)) return;
  for (const auto& [row, negated] : {std::pair(before, true), std::pair(after, false)}) {
    if (!row) continue;
    const ValueView amount = counter.column ? row[*counter.column] : "1";
    if (!amount) continue;
    for (std::string& group : Groups(table, counter.by, row)) {
      std::string& difference = differences.try_emplace(std::move(group), "0").first->second;
      difference = AddTotals(table, counter, difference, TotalOf(*amount, negated));
    }
  }
}

std::string AddTotals(const Table& table, const Grouping& counter, const std::string& left,
                      const std::string& right) {
  const Type* type = counter.column ? &table.columns[*counter.column].type : nullptr;
  const bool numeric = type != nullptr && type->kind == Kind::kNumeric;
  const auto a = ToNumber(left);
  const auto b = ToNumber(right);
  if (int64_t sum = 0; !numeric && a && b && !__builtin_add_overflow(*a, *b, &sum))
    return std::to_string(sum);

  Total total(left);
  const Total added(right);
  for (size_t i = 0; i < total.others.size(); ++i) total.others.at(i) += added.others.at(i);
  // The spelling must not depend on which rows have come and gone.
  const Decimal sum = total.finite + added.finite;
  std::string finite =
      (numeric && type->precision >= 0 ? sum.Rounded(type->scale) : sum.WithoutTrailingZeros())
          .Text();
  if (total.others == decltype(total.others){}) return finite;
  return fmt::format("{} {} {} {}", finite, total.others[0], total.others[1], total.others[2]);
}

std::string TotalAsNumber(const std::string& total) {
  if (total.find(' ') == std::string::npos) return total;
  const auto [nans, above, below] = Total(total).others;
  if (nans > 0 || (above > 0 && below > 0)) return "NaN";
  return above > 0 ? "Infinity" : "-Infinity";
}

bool IsZeroTotal(const std::string& total) {
  return total.find_first_not_of("0.") == std::string::npos;
}

}  // namespace cellsync

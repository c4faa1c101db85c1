// Counters' totals. A total is a number, or, while NaN or an infinity is among the values added,
// "finite-sum NaNs infinities minus-infinities", so that each can be taken out again.
#pragma once

#include <map>
#include <string>

#include "core/model/model.h"

namespace cellsync {

// Adds what a row's change does to each group of a counter.
void AddDifferences(const Table& table, const Grouping& counter, RowView before, RowView after,
                    std::map<std::string, std::string>& differences);

std::string AddTotals(const Table& table, const Grouping& counter, const std::string& left,
                      const std::string& right);

// What sum() gives.
std::string TotalAsNumber(const std::string& total);
bool IsZeroTotal(const std::string& total);

}  // namespace cellsync

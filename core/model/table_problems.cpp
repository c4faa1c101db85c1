#include "core/model/table_problems.h"

#include <absl/strings/cord.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/text.h"

namespace cellsync {
namespace {

constexpr const char* kTablesPayload = "cellsync/tables";

std::string StartFor(const std::string& table) { return fmt::format("table {}: ", table); }

}  // namespace

std::string TableProblems::Line::Problem() const {
  return text.substr(text.starts_with(StartFor(table)) ? StartFor(table).size() : 0);
}

void TableProblems::Add(const std::string& table, std::string_view problem) {
  const std::string text = StartFor(table) + std::string(problem);
  tables_.push_back(table);
  for (const std::string_view line : Split(text, '\n')) texts_.emplace_back(line);
  tables_.resize(texts_.size());
}

Status TableProblems::ToStatus() const {
  if (texts_.empty()) return OkStatus();
  Status status = Invalid("{}", fmt::join(texts_, "\n"));
  // No table's name in a configuration has a line break.
  status.SetPayload(kTablesPayload, absl::Cord(fmt::format("{}", fmt::join(tables_, "\n"))));
  return status;
}

std::vector<TableProblems::Line> TableProblems::LinesOf(const Status& status) {
  const std::string payload(status.GetPayload(kTablesPayload).value_or(absl::Cord()));
  const std::vector<std::string_view> tables = Split(payload, '\n');
  std::vector<Line> lines;
  for (const std::string_view text : Split(Message(status), '\n')) {
    const std::string_view table = lines.size() < tables.size() ? tables[lines.size()] : "";
    lines.push_back({.table = std::string(table), .text = std::string(text)});
  }
  return lines;
}

Status TableProblem(const std::string& table, std::string_view problem) {
  TableProblems problems;
  problems.Add(table, problem);
  return problems.ToStatus();
}

}  // namespace cellsync

#include "daemon/reading/row_printer.h"

#include <map>

#include "core/keyspace/row_format.h"

namespace cellsync {
namespace {

std::vector<TablePrinter::Heading> HeadingsOf(const std::vector<Column>& columns) {
  std::vector<TablePrinter::Heading> headings;
  headings.reserve(columns.size());
  for (const Column& column : columns)
    headings.push_back({.name = column.name, .to_the_right = column.type.IsNumber()});
  return headings;
}

}  // namespace

RowPrinter::RowPrinter(std::vector<Column> columns, bool json)
    : shape_{.name = "", .columns = std::move(columns)},
      json_(json),
      table_(HeadingsOf(shape_.columns)) {
  // Of columns with the same name, to_jsonb keeps the last.
  std::map<std::string, size_t> last;
  for (size_t i = 0; i < shape_.columns.size(); ++i) last[shape_.columns[i].name] = i;
  for (const auto& [name, column] : last) in_json_.push_back(column);
}

void RowPrinter::Add(const Row& row) {
  if (json_) {
    PrintLine(RowJson(shape_, row, in_json_));
  } else {
    table_.Add(row);
  }
}

void RowPrinter::Finish() {
  if (!json_) table_.Finish();
}

}  // namespace cellsync

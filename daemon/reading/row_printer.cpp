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

JsonRows::JsonRows(std::vector<Column> columns)
    : shape_{.name = "", .columns = std::move(columns)} {
  // Of columns with the same name, to_jsonb keeps the last.
  std::map<std::string, size_t> last;
  for (size_t i = 0; i < shape_.columns.size(); ++i) last[shape_.columns[i].name] = i;
  for (const auto& [name, column] : last) shown_.push_back(column);
}

std::string JsonRows::Text(const Row& row) const { return RowJson(shape_, row, shown_); }

RowPrinter::RowPrinter(const std::vector<Column>& columns, bool json)
    : json_(json), json_rows_(columns), table_(HeadingsOf(columns)) {}

void RowPrinter::Add(const Row& row) {
  if (json_) {
    PrintLine(json_rows_.Text(row));
  } else {
    table_.Add(row);
  }
}

void RowPrinter::Finish() {
  if (!json_) table_.Finish();
}

}  // namespace cellsync

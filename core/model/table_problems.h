// One error for the problems of several tables, a line each. It knows which table each line is
// about, so that the configuration can put that table's place in the file before it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/errors.h"

namespace cellsync {

class TableProblems {
 public:
  struct Line {
    std::string table;  // Empty for a line that goes on from the one before.
    std::string text;

    // The text without the table's name before it.
    std::string Problem() const;
  };

  void Add(const std::string& table, std::string_view problem);
  // OK if there are none, and otherwise Invalid.
  Status ToStatus() const;
  // The lines of any error. Only those of one that was made here have their tables.
  static std::vector<Line> LinesOf(const Status& status);

 private:
  std::vector<std::string> tables_;  // Of each line.
  std::vector<std::string> texts_;
};

Status TableProblem(const std::string& table, std::string_view problem);

}  // namespace cellsync

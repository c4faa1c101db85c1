// What commands print. Results go to standard output, and everything else to standard error.
#pragma once

#include <absl/time/time.h>
#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "core/sql/expression.h"

namespace cellsync {

void PrintLine(std::string_view line);
void PrintNote(std::string_view line);
// Where standard output is no terminal, it leaves a blank line.
void ClearScreen();

template <typename... Args>
void Say(fmt::format_string<Args...> format, Args&&... args) {
  PrintLine(fmt::format(format, std::forward<Args>(args)...));
}

// "12,000".
std::string Grouped(int64_t number);
// "512 kB", "1.5 GB".
std::string ByteSize(double bytes);
// "1 row", "12,000 rows".
std::string Counted(int64_t count, std::string_view thing);

// With U+FFFD for each byte that is not UTF-8.
std::string ValidUtf8(std::string_view bytes);

// Users' text on one line, with nothing that a terminal would act on.
std::string Printable(std::string_view text);

// Aligned columns. The first rows set the widths, and the rest are streamed.
class TablePrinter {
 public:
  struct Heading {
    std::string name;
    bool to_the_right = false;
  };

  explicit TablePrinter(std::vector<Heading> headings) : headings_(std::move(headings)) {}

  void Add(const Row& row);
  void Finish();

 private:
  void Print(const std::vector<std::string>& cells) const;

  const std::vector<Heading> headings_;
  std::vector<size_t> widths_;
  std::vector<std::vector<std::string>> held_;
  size_t held_bytes_ = 0;
};

// Drawn only on a terminal.
class ProgressBar {
 public:
  ProgressBar(std::string label, std::string unit)
      : label_(std::move(label)), unit_(std::move(unit)) {}
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void Show(int64_t done, int64_t total);
  int64_t Done() const { return done_; }

 private:
  const std::string label_;
  const std::string unit_;
  int64_t done_ = 0;
  absl::Time drawn_ = absl::InfinitePast();
};

}  // namespace cellsync

#include "daemon/terminal/output.h"

#include <absl/time/clock.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <utility>

namespace cellsync {
namespace {

constexpr size_t kRowsThatSetWidths = 1000;
constexpr int kBarWidth = 30;
constexpr std::string_view kClearLine = "\r\033[K";

bool bar_is_drawn = false;

void ClearBar() {
  if (std::exchange(bar_is_drawn, false)) std::cerr << kClearLine;
}

// Korean and other East Asian letters take two columns.
size_t Width(const std::string& text) {
  const icu::UnicodeString letters = icu::UnicodeString::fromUTF8(text);
  size_t width = 0;
  for (int32_t i = 0; i < letters.length(); i = letters.moveIndex32(i, 1)) {
    const UChar32 letter = letters.char32At(i);
    const int32_t kind = u_getIntPropertyValue(letter, UCHAR_EAST_ASIAN_WIDTH);
    if (u_charType(letter) != U_NON_SPACING_MARK)
      width += kind == U_EA_WIDE || kind == U_EA_FULLWIDTH ? 2 : 1;
  }
  return width;
}

}  // namespace

void PrintLine(std::string_view line) {
  ClearBar();
  std::cout << line << '\n';
}

void PrintNote(std::string_view line) {
  ClearBar();
  std::cerr << line << '\n';
}

void ClearScreen() { std::cout << (isatty(STDOUT_FILENO) != 0 ? "\033[H\033[J" : "\n"); }

std::string Grouped(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3)
    digits.insert(digits.begin() + at, ',');
  return digits;
}

std::string ByteSize(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.1f} GB", bytes / 1e9);
  return bytes >= 1e6 ? fmt::format("{:.1f} MB", bytes / 1e6)
                      : fmt::format("{:.0f} kB", bytes / 1e3);
}

std::string Counted(int64_t count, std::string_view thing) {
  const std::string digits = Grouped(count);
  if (count != 1 && thing.ends_with('y') && !thing.ends_with("ey"))
    return fmt::format("{} {}ies", digits, thing.substr(0, thing.size() - 1));
  return fmt::format("{} {}{}", digits, thing, count == 1 ? "" : "s");
}

std::string ValidUtf8(std::string_view bytes) {
  std::string text;
  return icu::UnicodeString::fromUTF8({bytes.data(), static_cast<int32_t>(bytes.size())})
      .toUTF8String(text);
}

std::string Printable(std::string_view text) {
  const icu::UnicodeString letters =
      icu::UnicodeString::fromUTF8({text.data(), static_cast<int32_t>(text.size())});
  std::string out;
  for (int32_t i = 0; i < letters.length(); i = letters.moveIndex32(i, 1)) {
    const UChar32 letter = letters.char32At(i);
    if (u_charType(letter) != U_CONTROL_CHAR) {
      icu::UnicodeString(letter).toUTF8String(out);
    } else {
      out += letter == '\n' ? "\\n" : fmt::format("\\x{:02X}", letter);
    }
  }
  return out;
}

void TablePrinter::Add(const Row& row) {
  std::vector<std::string>& cells = held_.emplace_back();
  constexpr size_t kMostHeldBytes = size_t{4} << 20U;
  for (const Value& value : row)
    held_bytes_ += cells.emplace_back(value ? Printable(*value) : "").size();
  if (!widths_.empty() || held_.size() == kRowsThatSetWidths || held_bytes_ > kMostHeldBytes)
    Finish();
}

void TablePrinter::Finish() {
  if (widths_.empty()) {
    std::vector<std::string> names;
    std::vector<std::string> rules;
    for (size_t column = 0; column < headings_.size(); ++column) {
      size_t width = Width(names.emplace_back(Printable(headings_[column].name)));
      for (const auto& cells : held_) width = std::max(width, Width(cells[column]));
      // One long value must not pad every other row to its length.
      constexpr size_t kWidest = 1000;
      width = std::min(width, kWidest);
      widths_.push_back(width);
      rules.emplace_back(width, '-');
    }
    Print(names);
    Print(rules);
  }
  for (const auto& cells : std::exchange(held_, {})) Print(cells);
}

void TablePrinter::Print(const std::vector<std::string>& cells) const {
  std::string line;
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::string padding(widths_[column] - std::min(widths_[column], Width(cells[column])),
                              ' ');
    line +=
        (headings_[column].to_the_right ? padding + cells[column] : cells[column] + padding) + "  ";
  }
  PrintLine(line.erase(line.find_last_not_of(' ') + 1));
}

ProgressBar::~ProgressBar() { ClearBar(); }

void ProgressBar::Show(int64_t done, int64_t total) {
  done_ = done;
  const absl::Time now = absl::Now();
  if (now - drawn_ < absl::Milliseconds(100) || isatty(STDERR_FILENO) == 0) return;
  drawn_ = now;
  const int64_t percent = std::min<int64_t>(100 * done / std::max<int64_t>(total, 1), 100);
  const std::string filled(static_cast<size_t>(percent * kBarWidth / 100), '#');
  std::cerr << fmt::format("{}{} [{:<{}}] {:3}%  {}", kClearLine, label_, filled, kBarWidth,
                           percent, Counted(done, unit_));
  bar_is_drawn = true;
}

}  // namespace cellsync

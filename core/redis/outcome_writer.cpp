#include "core/redis/outcome_writer.h"

#include <algorithm>
#include <utility>

namespace cellsync {
namespace {

std::string MillisText(absl::Duration duration) {
  return std::to_string(std::max<int64_t>(absl::ToInt64Milliseconds(duration), 1));
}

}  // namespace

Withheld Withheld::Parse(std::string_view text) {
  const std::vector<std::string_view> words = Split(text, ' ');
  if (words.size() != 2) return {};
  return {.first_seq = ToNumber<uint64_t>(words[0]).value_or(0),
          .cells = ToNumber<CellSet>(words[1]).value_or(kAllCells)};
}

void OutcomeWriter::WritePart(const Part& part, CellSet lacking, Commands& commands) {
  const std::string keep = MillisText(keep_);
  const auto show = [&](const Remembered& outcome, bool may_be_unseen) {
    if (may_be_unseen && (outcome.cells & lacking) != 0) return Withhold(outcome, lacking);
    const std::string key = keys_.Outcome(outcome.id);
    commands.Add({"SET", key, outcome.outcome, "PX", keep});
    commands.Add({"PUBLISH", key, outcome.outcome});
  };
  // A repeat can be of an event in this very part.
  uint64_t first_new = UINT64_MAX;
  for (const Remembered* outcome : part.outcomes) first_new = std::min(first_new, outcome->seq);
  // Repeats first: an id that is answered late may have been forgotten and used again.
  for (const Remembered* outcome : part.repeated)
    show(*outcome, outcome->seq >= std::min(withheld_.first_seq, first_new));
  for (const Remembered* outcome : part.outcomes) show(*outcome, true);
  WriteWithheld(commands);
}

void OutcomeWriter::Load(std::span<const Remembered> outcomes, std::optional<absl::Time> now,
                         CellSet lacking, Commands& commands) {
  for (const Remembered& outcome : outcomes) {
    const absl::Duration age =
        now ? *now - absl::FromUnixMillis(outcome.decided_ms) : absl::ZeroDuration();
    if ((outcome.cells & lacking) != 0) {
      Withhold(outcome, lacking);
    } else if (age < keep_) {
      const absl::Duration left = keep_ - std::max(age, absl::ZeroDuration());
      commands.Add({"SET", keys_.Outcome(outcome.id), outcome.outcome, "PX", MillisText(left)});
    }
  }
  WriteWithheld(commands);
}

void OutcomeWriter::Settle(Commands& commands) {
  withheld_ = {};
  commands.Add({"DEL", keys_.Withheld()});
}

void OutcomeWriter::Withhold(const Remembered& outcome, CellSet lacking) {
  withheld_.first_seq = std::min(withheld_.first_seq, outcome.seq);
  withheld_.cells |= outcome.cells & lacking;
  has_withheld_more_ = true;
}

void OutcomeWriter::WriteWithheld(Commands& commands) {
  if (!std::exchange(has_withheld_more_, false)) return;
  commands.Add(
      {"SET", keys_.Withheld(), fmt::format("{} {}", withheld_.first_seq, withheld_.cells)});
}

}  // namespace cellsync

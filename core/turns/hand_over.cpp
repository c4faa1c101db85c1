#include "core/turns/hand_over.h"

namespace cellsync {

bool HandOverRequest::MustRun(const Handed& handed) const {
  const Event& event = handed.event;
  return !event.record.marks_end && !handed.is_repeat && !event.fault && !event.ExpiryAt(now_ms);
}

TurnEvents HandOverRequest::Conclude(std::vector<Answer> answers, std::string stall) const {
  TurnEvents concluded{.stall = std::move(stall)};
  auto answer = answers.begin();
  for (const Handed& handed : events) {
    const bool has_run = MustRun(handed);
    if (has_run && answer == answers.end()) break;
    ++concluded.taken;
    const Event& event = handed.event;
    const EventRecord& record = event.record;
    const Partition partition{.topic = topics[record.topic], .number = record.partition};
    const auto before = cursors.find(partition);
    Cursor& cursor =
        concluded.cursors
            .try_emplace(partition, before != cursors.end() ? before->second : Cursor())
            .first->second;
    cursor.next = record.NextOffset();
    if (record.marks_end) continue;
    cursor.SetLast(record);

    Verdict& verdict = concluded.verdicts.emplace_back(Verdict{.id = event.id,
                                                               .digest = event.digest,
                                                               .is_repeat = handed.is_repeat,
                                                               .decided_ms = now_ms});
    if (has_run) {
      verdict.decider = Decider::kPostgres;
      verdict.effects = std::move(answer->effects);
      verdict.fault = std::move(answer->fault);
      ++answer;
    } else if (!handed.is_repeat) {
      verdict.fault = event.fault ? event.fault : event.ExpiryAt(now_ms);
    }
    if (!verdict.fault) continue;
    verdict.partition = partition;
    verdict.offset = record.offset;
    verdict.payload = record.payload;
  }
  return concluded;
}

std::map<std::string, int64_t> HandOverRequest::Causes(size_t taken) const {
  std::map<std::string, int64_t> causes;
  for (const Handed& handed : std::span(events).first(taken)) {
    if (MustRun(handed)) ++causes[handed.cause];
  }
  return causes;
}

}  // namespace cellsync

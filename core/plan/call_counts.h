#pragma once

#include <absl/time/time.h>

#include <map>

#include "core/events/event.h"

namespace cellsync {

struct CallCounts {
  struct OfFunction {
    uint64_t by_cellsync = 0;
    uint64_t by_postgres = 0;
    uint64_t rejections = 0;
    absl::Duration took{};
  };

  // An event's time is shared among its calls. A rejection counts for the call that it names, or
  // else for all.
  void Add(const Event& event, const Fault& fault, Decider decider, absl::Duration took) {
    const auto calls = std::ranges::count(event.ops, Op::Verb::kCall, &Op::verb);
    for (size_t i = 0; i < event.ops.size(); ++i) {
      if (event.ops[i].verb != Op::Verb::kCall) continue;
      OfFunction& counts = by_name[event.ops[i].function->name];
      ++(decider == Decider::kCellsync ? counts.by_cellsync : counts.by_postgres);
      counts.rejections += fault && fault->op.value_or(i) == i ? 1 : 0;
      counts.took += calls == 1 ? took : took / calls;
    }
  }

  std::map<std::string, OfFunction> by_name;
};

}  // namespace cellsync

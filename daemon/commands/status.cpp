#include <iostream>

#include "daemon/commands/commands.h"
#include "daemon/status/screen.h"
#include "daemon/terminal/output.h"

namespace cellsync {

Task<Status> StatusCommand(Context& context, bool watch) {
  context.connectors.database_patience = Context::kPatience;
  for (Trends trends;;) {
    const absl::Duration began = context.loop.Elapsed();
    CO_ASSIGN_OR_RETURN(const Report report, co_await GatherReport(context));
    trends.Add(report, began);
    if (context.json) {
      PrintLine(ReportJson(context.config, report));
    } else {
      if (watch) ClearScreen();
      PrintReport(context.config, report);
      trends.Print();
    }
    if (!watch || !std::cout.flush()) co_return Gravest(report.problems);
    CO_RETURN_IF_ERROR(
        co_await context.scope.Sleep(began + absl::Seconds(1) - context.loop.Elapsed()));
  }
}

}  // namespace cellsync

#include "daemon/publishing/event_check.h"

#include <functional>

#include "core/events/parse.h"
#include "daemon/reading/cache_reader.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

using Lines = StatusOr<std::vector<EventText>>;

// As the daemon has them, or before the first `migrate` as the catalog does. Only that has
// functions.
Task<StatusOr<Model>> ReadTables(Context& context) {
  CacheReader reader(context);
  if (context.config.wanted.functions().listed().empty()) {
    const Status loaded = co_await reader.Open();
    if (loaded.ok()) co_return reader.Tables();
    if (!context.config.postgres_url.ok()) co_return loaded;
  }
  auto model = co_await context.ModelInCatalog();
  co_return model;
}

}  // namespace

Task<Status> CheckEvents(Context& context, const std::string& topic, EventInput& input) {
  CO_ASSIGN_OR_RETURN(const Model model, co_await ReadTables(context));
  const std::function<Lines()> read = [&input] { return input.Read(); };
  ProgressBar bar("Checking", "byte");
  JsonParser parser;
  int64_t events = 0;
  int64_t faulty = 0;
  while (!input.AtEnd()) {
    CO_ASSIGN_OR_RETURN(auto lines, co_await context.loop.Offload(read));
    for (EventText& line : lines) {
      ++events;
      const Fault fault = ParseEvent(model, parser, {.payload = std::move(line.text)},
                                     context.config.LimitsOf(topic))
                              .fault;
      if (!fault) continue;
      ++faulty;
      PrintNote(fmt::format("{}:{}: {}: {}", input.Name(), line.line, CodeName(fault->code),
                            Printable(fault->message)));
    }
    if (input.Size() > input.BytesRead()) bar.Show(input.BytesRead(), input.Size());
  }
  if (faulty > 0)
    co_return AnswerIsNo("{} of {} would be rejected", faulty, Counted(events, "event"));
  Say("Checked {} against the tables, and sent none.", Counted(events, "event"));
  co_return OkStatus();
}

}  // namespace cellsync

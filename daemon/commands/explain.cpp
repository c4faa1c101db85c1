#include <fmt/ranges.h>

#include "connectors/postgres/catalog.h"
#include "connectors/postgres/turn_figures.h"
#include "core/model/build.h"
#include "core/routines/library.h"
#include "daemon/commands/commands.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

using Occasion = Hazard::Occasion;
using Updates = Hazard::Updates;

// One of a table's triggers, constraints, indexes or columns.
struct Cause {
  std::string name;
  std::string what;
  std::vector<std::string> when{};
};

std::vector<std::string> Occasions(const Table& table, const Hazard& hazard) {
  std::vector<std::string> names;
  for (const size_t column : hazard.columns) names.push_back(table.columns[column].name);
  const std::string columns = fmt::format("{}", fmt::join(names, " or "));
  if (hazard.occasion == Occasion::kOmitting) return {"inserts that leave out " + columns};
  if (hazard.occasion == Occasion::kGiving) return {"ops with a value for " + columns};
  if (hazard.occasion == Occasion::kReferred)
    return {"deletes and changes of a row that it refers to"};
  std::vector<std::string> occasions;
  if (hazard.on_insert) occasions.emplace_back("inserts");
  if (hazard.updates == Updates::kAll) occasions.emplace_back("updates");
  if (hazard.updates == Updates::kAssigning && !names.empty())
    occasions.push_back("updates that assign " + columns);
  if (hazard.updates == Updates::kChanging && !names.empty())
    occasions.push_back("updates that change " + columns);
  if (hazard.on_delete) occasions.emplace_back("deletes");
  for (std::string& occasion : occasions) {
    if (hazard.spares_nulls) occasion += ", unless it is NULL";
    if (hazard.condition) occasion += ", where its WHEN holds";
  }
  return occasions;
}

std::vector<Cause> CausesOf(const Table& table) {
  std::vector<Cause> causes;
  for (const Hazard& hazard : table.hazards) {
    auto cause = std::ranges::find_if(causes, [&](const Cause& one) {
      return one.name == hazard.name && one.what == hazard.what;
    });
    if (cause == causes.end())
      cause = causes.insert(cause, {.name = hazard.name, .what = hazard.what});
    std::ranges::move(Occasions(table, hazard), std::back_inserter(cause->when));
    if (std::ranges::count(table.lookups, hazard.name, &Lookup::name) > 0)
      cause->when.emplace_back("ops that name their row by it");
  }
  std::erase_if(causes, [](const Cause& cause) { return cause.when.empty(); });
  return causes;
}

// A table or a function.
struct Subject {
  std::string_view kind;
  std::string name;
  std::vector<Cause> causes;
};

// Besides what the compiler has noted, a line can hand over for the values that it meets.
Subject Explained(const routine::Routine& function, const TurnFigures& figures) {
  Subject subject{.kind = "function", .name = function.name, .causes = {}};
  for (const routine::Note& note : function.notes) {
    subject.causes.push_back(
        {.name = note.line == 0 ? "every call" : fmt::format("line {}", note.line),
         .what = note.why,
         .when = {note.line == 0 ? "every call" : "the calls that get there"}});
  }
  for (const TurnFigures::Cause& seen : figures.causes) {
    if (!seen.name.starts_with(function.name + ": line ")) continue;
    const std::string line = seen.name.substr(function.name.size() + 2);
    if (std::ranges::count(subject.causes, line, &Cause::name) > 0) continue;
    subject.causes.push_back(
        {.name = line,
         .what = "an error that only PostgreSQL can word, very much work, rows whose order may "
                 "matter, or a write from inside a caller's statement",
         .when = {"the calls that meet that"}});
  }
  return subject;
}

std::vector<Subject> SubjectsOf(const Model& model, const TurnFigures& figures) {
  std::vector<Subject> subjects;
  for (const Table& table : model.tables)
    subjects.push_back({.kind = "table", .name = table.name, .causes = CausesOf(table)});
  const auto library = routine::CompileLibrary(model);
  for (size_t i = 0; i < model.functions.size(); ++i) {
    if (library->listed[i] != nullptr) continue;
    subjects.push_back(
        {.kind = "function",
         .name = model.functions[i].name,
         .causes = {
             {.name = "every call", .what = "this role may not call it", .when = {"every call"}}}});
  }
  for (const routine::Routine& function : library->routines)
    subjects.push_back(Explained(function, figures));
  return subjects;
}

int64_t EventsOf(const TurnFigures& figures, const Subject& subject, const Cause& cause) {
  const auto found = std::ranges::find(figures.causes, subject.name + ": " + cause.name,
                                       &TurnFigures::Cause::name);
  return found == figures.causes.end() ? 0 : found->events;
}

void PrintAsJson(const Subject& subject, const TurnFigures& figures) {
  std::vector<std::string> objects;
  for (const Cause& cause : subject.causes) {
    objects.push_back(fmt::format(R"({{"name": {}, "what": {}, "when": {}, "events": {}}})",
                                  JsonString(cause.name), JsonString(cause.what),
                                  JsonString(fmt::format("{}", fmt::join(cause.when, "; "))),
                                  EventsOf(figures, subject, cause)));
  }
  Say(R"({{"{}": {}, "handed_over": [{}]}})", subject.kind, JsonString(subject.name),
      fmt::join(objects, ", "));
}

void PrintAsText(const Subject& subject, const TurnFigures& figures) {
  const bool is_table = subject.kind == "table";
  Say("{}{}: {} {}", Printable(subject.name), is_table ? "" : "()",
      subject.causes.empty() ? "cellsync decides its" : "PostgreSQL decides some",
      is_table ? "events" : "calls");
  for (const Cause& cause : subject.causes) {
    Say("  {}: {}", Printable(cause.name), Printable(cause.what));
    Say("    hands over {}", Printable(fmt::format("{}", fmt::join(cause.when, "; "))));
    if (const int64_t events = EventsOf(figures, subject, cause))
      Say("    {} so far", Counted(events, "event"));
  }
}

}  // namespace

Task<Status> ExplainCommand(Context& context) {
  const Config& config = context.config;
  const auto schema =
      co_await context.WithSql([&](Sql& sql) { return ReadCatalog(sql, config.wanted); });
  const auto model = schema.ok() ? BuildModel(*schema) : schema.status();
  CO_RETURN_IF_ERROR(config.BlameTables(model.status()));
  CO_ASSIGN_OR_RETURN(const TurnFigures figures, co_await context.WithSql(&ReadTurnFigures));
  CO_RETURN_IF_ERROR(CheckCallable(*model));
  for (const Subject& subject : SubjectsOf(*model, figures))
    (context.json ? PrintAsJson : PrintAsText)(subject, figures);
  co_return OkStatus();
}

}  // namespace cellsync

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <iostream>

#include "connectors/postgres/catalog.h"
#include "connectors/postgres/survey.h"
#include "core/adopt/proposal.h"
#include "daemon/commands/commands.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// By the name that each is to have.
using Named = std::map<std::string, FoundTable>;

Named NameAll(const std::vector<FoundTable>& tables) {
  Named named;
  for (const FoundTable& table : tables) {
    std::string name = table.on_search_path ? table.name : table.space + "_" + table.name;
    RE2::GlobalReplace(&name, R"([:%,\pC])", "_");
    while (name == "cellsync" || named.contains(name)) name += '_';
    named.emplace(name, table);
  }
  return named;
}

StatusOr<Named> Choose(const Named& all, const std::vector<std::string>& asked) {
  Named chosen;
  for (const std::string& name : asked) {
    const auto found = std::ranges::find_if(all, [&](const auto& item) {
      return name == item.first || name == item.second.sql_name ||
             name == item.second.space + "." + item.second.name;
    });
    if (found == all.end()) {
      std::vector<std::string> names;
      for (const auto& item : all) names.push_back(item.first);
      return Invalid("the database has no table {}{}", Quoted(name), Suggestion(name, names));
    }
    chosen.insert(*found);
  }
  return asked.empty() ? all : chosen;
}

// The tables with their names and sources alone, as a configuration would give them.
schema::Schema Undescribed(const schema::Schema& schema) {
  schema::Schema wanted;
  for (const schema::Table& table : schema.tables()) {
    schema::Table& bare = *wanted.add_tables();
    bare.set_name(table.name());
    bare.mutable_settings()->set_source(table.settings().source());
  }
  return wanted;
}

StatusOr<Proposal> Propose(Sql& sql, const std::vector<std::string>& asked) {
  ASSIGN_OR_RETURN(const auto found, ListTables(sql));
  ASSIGN_OR_RETURN(const Named chosen, Choose(NameAll(found), asked));
  Proposal proposal;
  for (const auto& [name, table] : chosen) {
    const auto framework = asked.empty() ? FrameworkOf(table.name) : std::nullopt;
    if (framework || !table.obstacle.empty()) {
      proposal.left_out[name] = framework ? *framework + " writes it itself" : table.obstacle;
      continue;
    }
    schema::Table& added = *proposal.schema.add_tables();
    added.set_name(name);
    if (name != table.name || !table.on_search_path)
      added.mutable_settings()->set_source(table.sql_name);
    ASSIGN_OR_RETURN(proposal.remarks[name].rows, CountRoughly(sql, table.sql_name));
  }
  while (!proposal.schema.tables().empty()) {
    ASSIGN_OR_RETURN(proposal.schema, ReadCatalog(sql, Undescribed(proposal.schema)));
    if (SettleTables(proposal)) break;
  }
  RETURN_IF_ERROR(ChooseLayouts(proposal));
  return proposal;
}

}  // namespace

Task<Status> InitCommand(Context& context, const std::vector<std::string>& tables) {
  CO_ASSIGN_OR_RETURN(const Proposal proposal,
                      co_await context.WithSql([&](Sql& sql) { return Propose(sql, tables); }));
  for (const auto& [name, reason] : proposal.left_out)
    PrintNote(Printable(fmt::format("Left out {}: {}", name, reason)));
  if (!tables.empty() && !proposal.left_out.empty())
    co_return Invalid("not all of --tables can be cached");
  if (proposal.schema.tables().empty())
    co_return AnswerIsNo("the database has no table that can be cached");
  CO_ASSIGN_OR_RETURN(const Value pipeline, co_await context.WithSql([](Sql& sql) {
    return sql.One(
        "SELECT regexp_replace(current_database() COLLATE \"C\", '[^A-Za-z0-9_-]', '_', 'g')");
  }));
  std::cout << ProposalText(proposal, pipeline.value_or(""));
  PrintNote(fmt::format("Chose {}. Read the comments, and then run `cellsync check`.",
                        Counted(proposal.schema.tables_size(), "table")));
  co_return OkStatus();
}

}  // namespace cellsync

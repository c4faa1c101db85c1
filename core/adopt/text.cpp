#include <fmt/format.h>
#include <re2/re2.h>

#include "core/adopt/proposal.h"
#include "core/base/setting_text.h"
#include "core/base/text.h"

namespace cellsync {
namespace {

// Reasons quote SQL, which can have line ends.
std::string Comment(std::string text) {
  RE2::GlobalReplace(&text, R"(\pC)", " ");
  return "# " + text + "\n";
}

std::vector<std::string> Names(const google::protobuf::RepeatedPtrField<std::string>& names) {
  return {names.begin(), names.end()};
}

std::string TableText(const schema::Table& table, const Proposal::Remarks& remarks) {
  const schema::Settings& settings = table.settings();
  std::string text = fmt::format("\n[tables.{}]\n", TomlKey(table.name()));
  const auto add = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) text += fmt::format("{} = {}\n", key, TomlString(value));
  };
  add("source", settings.source());
  if (!settings.key().empty()) {
    text += Comment("In place of the primary key, whose other columns events can then change.");
    text += fmt::format("key = {}\n", TomlList(Names(settings.key())));
  }
  if (!remarks.layout.empty()) text += Comment(remarks.layout);
  add("place", settings.place());
  add("layout", settings.layout());
  add("owner", settings.owner());
  for (const auto& index : settings.indexes()) {
    const std::vector<std::string> order(index.column().empty() ? 0 : 1, index.column());
    text += IndexSetting(index.name(), Names(index.by()), order) + "\n";
    if (index.by().empty() || order.empty()) continue;
    std::vector<std::string> ranking = Names(index.by());
    ranking.push_back(index.column());
    text +=
        "# That sorts the rows within each group. For one ranking of all rows, where a column may "
        "take desc:\n# " +
        IndexSetting(index.name(), {}, ranking) + "\n";
  }
  return text;
}

}  // namespace

std::string ProposalText(const Proposal& proposal, const std::string& pipeline) {
  std::string text = fmt::format(
      R"(# After `cellsync migrate`, other sessions can write these tables only by taking a turn. Remove
# those that are to stay as they are, or run `cellsync init` again with --tables.
# `cellsync explain` shows which events PostgreSQL will have to decide.

[kafka]
brokers = "${{CELLSYNC_KAFKA}}"
topics = ["{0}.events"]
group = "cellsync-{0}"

[postgres]
url = "${{CELLSYNC_POSTGRES}}"

[redis]
common = "${{CELLSYNC_COMMON}}"
finder = "${{CELLSYNC_FINDER}}"
cells = {{ 1 = "${{CELLSYNC_CELL1}}", 2 = "${{CELLSYNC_CELL2}}" }}
)",
      pipeline);
  for (const schema::Table& table : proposal.schema.tables())
    text += TableText(table, proposal.remarks.at(table.name()));
  if (!proposal.left_out.empty()) text += "\n# Left out:\n";
  for (const auto& [name, reason] : proposal.left_out)
    text += Comment(fmt::format("  {}: {}", name, reason));
  return text;
}

}  // namespace cellsync

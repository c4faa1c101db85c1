#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <functional>

#include "daemon/commands/commands.h"
#include "daemon/reading/query_runner.h"
#include "daemon/reading/row_printer.h"

namespace cellsync {
namespace {

// As redis-cli reads it.
std::string AsTyped(std::string_view word) {
  std::string escaped;
  for (const char letter : word) {
    const auto byte = static_cast<unsigned char>(letter);
    if (absl::ascii_iscntrl(byte) || byte == 0xFF) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped.append(letter == '"' || letter == '\\' ? 1 : 0, '\\') += letter;
    }
  }
  return word.empty() || escaped.find_first_of("\\ '") != std::string::npos ? '"' + escaped + '"'
                                                                            : escaped;
}

void Explain(bool json, const std::string& roles, const Commands& commands) {
  for (size_t i = 0; i < commands.Count(); ++i) {
    std::vector<std::string> words;
    for (const std::string_view word : commands.Words(i)) words.push_back(AsTyped(word));
    const std::string command = fmt::format("{}", fmt::join(words, " "));
    PrintLine(json ? fmt::format(R"({{"server": {}, "command": {}}})", JsonString(roles),
                                 JsonString(command))
                   : fmt::format("{}> {}", roles, command));
  }
}

}  // namespace

Task<Status> QueryCommand(Context& context, const std::string& sql,
                          const std::vector<std::string>& arguments, bool explain) {
  CacheReader reader(context);
  CO_RETURN_IF_ERROR(co_await reader.Open());
  CO_ASSIGN_OR_RETURN(const SqlSyntax syntax, SqlSyntax::ParseSelect(sql));
  const QueryInput input{.arguments = {arguments.begin(), arguments.end()}};
  CO_ASSIGN_OR_RETURN(const QueryPlan plan, PlanQuery(reader.Tables(), syntax, input));
  RowPrinter printer(plan.select.ShownColumns(), context.json);
  if (explain) reader.Explain(std::bind_front(Explain, context.json));
  const Results::Sink sink = [&](const Row& row) {
    if (!explain) printer.Add(row);
  };
  CO_RETURN_IF_ERROR(co_await RunQuery(reader, plan, sink));
  if (!explain) printer.Finish();
  co_return OkStatus();
}

}  // namespace cellsync

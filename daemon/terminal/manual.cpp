#include "daemon/terminal/manual.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "daemon/version.h"

namespace cellsync {
namespace {

std::string Roff(const std::string& text) {
  return "\\&" + absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}});
}

std::string RoffOptions(const Usage& usage) {
  std::string text;
  for (const Usage::Option& option : usage.options) {
    const std::string value =
        option.choices.empty() ? option.value : fmt::format("{}", fmt::join(option.choices, "|"));
    text += fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}\n",
                        Roff(fmt::format("{}", fmt::join(option.flags, ", "))),
                        option.flags.empty() ? "" : " ", Roff(value), Roff(option.description));
  }
  return text;
}

// The flags, and the choices of positional arguments.
std::string Words(const Usage& usage) {
  std::string words;
  for (const Usage::Option& option : usage.options) {
    for (const std::string& word : option.flags.empty() ? option.choices : option.flags)
      words += word + " ";
  }
  return words;
}

}  // namespace

std::string ManPage(const Usage& program) {
  std::string commands;
  for (const Usage& command : program.commands)
    commands += fmt::format(".SS {}\n{}.\n{}.PP\n{}\n", command.name, Roff(command.summary),
                            RoffOptions(command), Roff(command.footer));
  return fmt::format(R"(.TH CELLSYNC 1 "" "cellsync {}"
.SH NAME
cellsync \- write-behind cache for Redis and PostgreSQL
.SH SYNOPSIS
\fBcellsync\fR [\fB\-c\fR \fIFILE\fR] \fICOMMAND\fR
.SH DESCRIPTION
{}
.PP
{}
.SH OPTIONS
{}.SH COMMANDS
{}.SH FILES
.TP
.I /etc/cellsync/cellsync.toml
The configuration that cellsync.service runs.
.TP
.I /usr/share/cellsync
Example deployments, alert rules and a dashboard.
.TP
.I /usr/share/doc/cellsync
The manual.)",
                     kVersion, Roff(program.summary), Roff(program.footer), RoffOptions(program),
                     commands);
}

std::string BashCompletion(const Usage& program) {
  std::string names;
  std::string by_command;
  for (const Usage& command : program.commands) {
    names += command.name + " ";
    by_command += fmt::format("      {}) words='{}'; break ;;\n", command.name, Words(command));
  }
  std::string by_flag;
  for (const Usage::Option& option : program.options) {
    if (option.value.empty()) continue;
    by_flag += fmt::format("    {}) words='{}' ;;\n", fmt::join(option.flags, " | "),
                           fmt::join(option.choices, " "));
  }
  return fmt::format(R"(_cellsync() {{
  local word words='{}'
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case $word in
{}    esac
  done
  [[ $2 != -* ]] || words+='{}'
  case $3 in
{}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
  [[ $2 == -* ]] || mapfile -t COMPREPLY < <(compgen -W "$words" -X '-*' -- "$2")
}}
complete -o default -F _cellsync cellsync)",
                     names, by_command, Words(program), by_flag);
}

}  // namespace cellsync

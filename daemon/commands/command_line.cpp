#include "daemon/commands/command_line.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <CLI/CLI.hpp>

#include "daemon/commands/commands.h"
#include "daemon/terminal/manual.h"
#include "daemon/terminal/output.h"
#include "daemon/version.h"

namespace cellsync {
namespace {

Usage UsageOf(const CLI::App& app) {
  Usage usage{.name = app.get_name(), .summary = app.get_description(), .footer = app.get_footer()};
  for (const CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr() && app.get_parent() != nullptr) continue;
    if (option->get_group().empty()) continue;
    Usage::Option& added = usage.options.emplace_back();
    for (const std::string& name : option->get_snames()) added.flags.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) added.flags.push_back("--" + name);
    // CLI11 spells a type with its choices as TEXT:{a,b}.
    const std::string type = option->get_expected_max() > 0 ? option->get_type_name() : "";
    const size_t brace = type.find('{');
    added.value = added.flags.empty() ? option->get_name() : type.substr(0, type.find(':'));
    if (brace != std::string::npos) {
      for (const std::string_view choice :
           Split(std::string_view(type).substr(brace + 1, type.size() - brace - 2), ','))
        added.choices.emplace_back(choice);
    }
    added.description = option->get_description();
    if (!added.value.empty() && !option->get_default_str().empty())
      added.description += ". Default: " + option->get_default_str();
  }
  for (const CLI::App* command :
       app.get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); }))
    usage.commands.push_back(UsageOf(*command));
  return usage;
}

// Leaves hidden arguments out of the usage line too.
struct HidingFormatter : CLI::Formatter {
  std::string make_usage(const CLI::App* app, std::string name) const override {
    return absl::StrReplaceAll(CLI::Formatter::make_usage(app, name), {{" []", ""}});
  }
};

class CommandLine : public std::enable_shared_from_this<CommandLine> {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.fallthrough();
    app_.set_version_flag("--version", fmt::format("cellsync {}", kVersion));
    app_.add_option("-c,--config", invocation_.config_path, "The configuration")
        ->type_name("FILE")
        ->envname("CELLSYNC_CONFIG")
        ->capture_default_str();
    app_.add_flag("--json", invocation_.json, "Report in JSON");
    app_.add_option("--log-level", invocation_.log_level,
                    "Default: info for run and serve, warn for the rest")
        ->check(CLI::IsMember({"debug", "info", "warn", "error"}));
    app_.add_option("--log-format", invocation_.log_format,
                    "Under systemd, text carries priorities")
        ->check(CLI::IsMember({"text", "json"}))
        ->capture_default_str();
    app_.footer(
        "Exit status: 0 done; 1 the answer is no; 2 bad usage or configuration; 3 a store is out "
        "of reach or unsafe to use.");
    // An argument in the wrong place is repeated, and may be a URL with a password.
    app_.failure_message([](const CLI::App* app, const CLI::Error& error) {
      std::string message = CLI::FailureMessage::simple(app, error);
      RE2::GlobalReplace(&message, R"(\S*(://|password).*)", "...");
      return message;
    });
    AddServiceCommands();
    AddEverydayCommands();
    AddWarm();
    AddRebalance();
    AddRepairCommands();
    // For the package, which installs what these print.
    app_.add_subcommand("man")->group("");
    app_.add_subcommand("completion")->group("");
  }

  std::variant<Invocation, int> Read(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadUsage;
    }
    if (!chosen_) {
      PrintLine((app_.got_subcommand("man") ? ManPage : BashCompletion)(UsageOf(app_)));
      return 0;
    }
    invocation_.is_daemon = app_.got_subcommand("run") || app_.got_subcommand("serve");
    if (app_.got_subcommand("init")) invocation_.database = database_;
    if (app_.got_subcommand("turn")) KeepCommandVerbatim({argv, argv + argc});
    if (invocation_.log_level.empty())
      invocation_.log_level = invocation_.is_daemon ? "info" : "warn";
    Invocation invocation = invocation_;
    invocation.command = [self = shared_from_this()](Context& context) {
      return self->chosen_(context);
    };
    return invocation;
  }

 private:
  // CLI11 would take an argument such as `[ -f a ]` for a list.
  void KeepCommandVerbatim(const std::vector<std::string>& words) {
    const auto dashes = std::ranges::find(words, "--");
    if (words.end() - dashes > 1 && dashes[1] == turn_command_.front())
      turn_command_.assign(dashes + 1, words.end());
  }

  CLI::App* Add(const std::string& name, const std::string& summary, const std::string& example,
                const Command& command) {
    return app_.add_subcommand(name, summary)
        ->footer("Example: cellsync -c game.toml " + example)
        ->callback([this, command] { chosen_ = command; });
  }

  static void AddDuration(CLI::App* command, const std::string& name, absl::Duration& duration,
                          const std::string& description) {
    const auto read = [&duration, name](const std::string& text) {
      const auto parsed = ParseDuration(text);
      if (!parsed.ok()) throw CLI::ValidationError(name, std::string(Message(parsed.status())));
      duration = *parsed;
    };
    command->add_option_function<std::string>(name, read, description)
        ->type_name("TIME")
        ->default_str(absl::FormatDuration(duration));
  }

  void AddServiceCommands() {
    CLI::App* init = Add("init", "Print a configuration for an existing database", "",
                         [this](Context& context) { return InitCommand(context, tables_); });
    init->footer("Example: cellsync init --postgres postgresql:///game > game.toml");
    init->add_option("--postgres", database_, "The database")
        ->type_name("URL")
        ->envname("CELLSYNC_POSTGRES")
        ->required();
    init->add_option("--tables", tables_, "Only these, joined with commas")
        ->type_name("NAME")
        ->delimiter(',');
    Add("check", "Test the configuration, the servers and the tables", "check", CheckCommand);
    Add("explain", "Say which events PostgreSQL has to decide, and why", "explain", ExplainCommand);
    CLI::App* migrate =
        Add("migrate", "Take the tables over, or take up a changed schema or configuration",
            "migrate --dry-run",
            [this](Context& context) { return MigrateCommand(context, migrate_); });
    migrate->add_flag("--dry-run", migrate_.dry_run, "Only show the plan");
    migrate->add_flag("--accept-lost-writes", migrate_.accepts_lost_writes,
                      "Go on without what turns that PostgreSQL has lost wrote to other tables");
    const auto read_endpoint = [this](const std::string& text) {
      const auto endpoint = ParseEndpoint(text);
      if (!endpoint.ok())
        throw CLI::ValidationError("--listen", std::string(Message(endpoint.status())));
      listen_ = *endpoint;
    };
    Add("run", "Run the daemon", "run",
        [this](Context& context) { return RunCommand(context, listen_); })
        ->add_option_function<std::string>("--listen", read_endpoint, "In place of http.listen")
        ->type_name("ADDRESS");
    Add("serve", "Serve the HTTP API", "serve",
        [this](Context& context) {
          return ServeCommand(context, invocation_.config_path, listen_);
        })
        ->add_option_function<std::string>("--listen", read_endpoint, "In place of api.listen")
        ->type_name("ADDRESS");
    Add("status", "Say whether all is well and, if not, why", "status --watch",
        [this](Context& context) { return StatusCommand(context, watch_); })
        ->add_flag("--watch", watch_, "Redraw it each second, with rates");
  }

  void AddEverydayCommands() {
    CLI::App* publish =
        Add("publish", "Send JSON Lines events, in order", "publish events.jsonl --wait",
            [this](Context& context) { return PublishCommand(context, publish_); });
    publish->add_option("FILE", publish_.file, "Default: standard input");
    publish->add_flag("--wait", publish_.wait, "Print each event's outcome");
    publish->add_flag("--dry-run", publish_.dry_run,
                      "Send nothing; check the events against the tables");
    publish->add_option("--key", publish_.key, "The Kafka key of all the events")
        ->capture_default_str();
    publish->add_option("--topic", publish_.topic, "Default: the first in the configuration");
    AddDuration(publish, "--timeout", publish_.timeout, "How long to wait for the next outcome");

    CLI::App* sync = Add("sync", "Wait until all that is now in Kafka is in Redis and PostgreSQL",
                         "sync --timeout 10s",
                         [this](Context& context) { return SyncCommand(context, timeout_); });
    AddDuration(sync, "--timeout", timeout_, "How long to wait");

    CLI::App* turn =
        Add("turn", "Hold a turn open while a command runs, and let its sessions write",
            "turn --limit 10m -- python manage.py migrate",
            [this](Context& context) { return TurnCommand(context, turn_limit_, turn_command_); });
    AddDuration(turn, "--limit", turn_limit_, "How long events may be held up");
    turn->add_option("COMMAND", turn_command_, "With its arguments, after --")->required();
    CLI::App* get = Add("get", "Read one row from Redis", R"(get account '{"name": "jane"}')",
                        [this](Context& context) { return GetCommand(context, table_, key_); });
    get->add_option("TABLE", table_)->required();
    get->add_option("KEY", key_,
                    "A value, or a JSON object of the primary key or of a unique constraint")
        ->required();

    CLI::App* query =
        Add("query", "Answer a SELECT from Redis",
            R"(query "SELECT name FROM account ORDER BY gold DESC LIMIT 10")",
            [this](Context& context) { return QueryCommand(context, sql_, arguments_, explain_); });
    query->add_option("SQL", sql_)->required();
    AddArguments(query);
    query->formatter(std::make_shared<HidingFormatter>());
    query->add_flag("--explain", explain_, "Print the Redis commands in place of the rows");
  }

  // One option each, since CLI11 would take a list's `[clan]` for `clan`.
  void AddArguments(CLI::App* query) {
    constexpr int kMostArguments = 64;
    const auto add = [this](const std::string& argument) { arguments_.push_back(argument); };
    query->add_option_function<std::string>("ARG", add, "The values of $1, $2 and so on");
    for (int number = 2; number <= kMostArguments; ++number)
      query->add_option_function<std::string>(fmt::format("ARG{}", number), add)->group("");
  }

  void AddWarm() {
    CLI::App* warm =
        Add("warm", "Load cold rows into Redis", R"(warm account --where "level > 50")",
            [this](Context& context) { return WarmCommand(context, warm_); });
    warm->add_option("TABLE", warm_.table)->required();
    warm->add_option("--where", warm_.condition, "Only the rows for which this holds in PostgreSQL")
        ->type_name("SQL");
    AddDuration(warm, "--timeout", warm_.timeout, "How long to wait for the daemon");
  }

  void AddRebalance() {
    CLI::App* rebalance =
        Add("rebalance", "Move rows between cells while the daemon runs", "rebalance --drain 2",
            [this](Context& context) { return RebalanceCommand(context, rebalance_); });
    rebalance->add_option("--drain", rebalance_.drain, "Empty this cell")->type_name("CELL");
    rebalance->add_option("--rate", rebalance_.rows_per_second, "Rows a second, at most")
        ->check(CLI::PositiveNumber)
        ->capture_default_str();
    rebalance->add_flag("--dry-run", rebalance_.dry_run, "Only show the plan");
    AddDuration(rebalance, "--timeout", rebalance_.timeout, "How long to wait for the next move");
  }

  void AddRepairCommands() {
    Add("replay", "Rebuild Redis from PostgreSQL", "replay --only 2",
        [this](Context& context) { return ReplayCommand(context, roles_); })
        ->add_option("--only", roles_, "common, finder or a cell's name")
        ->type_name("ROLE");
    Add("verify", "Compare Redis with PostgreSQL", "verify --repair", [this](Context& context) {
      return VerifyCommand(context, repair_);
    })->add_flag("--repair", repair_, "Rebuild the servers that differ");

    const CLI::IsMember action({"list", "retry", "discard"});
    CLI::App* rejected = Add("rejected", "List, publish again or discard rejected events",
                             "rejected retry game.events:2:117", [this](Context& context) {
                               return RejectedCommand(context, rejected_);
                             });
    rejected->add_option("ACTION", rejected_.action)->required()->check(action);
    rejected->add_option("EVENT", rejected_.events, "TOPIC:PARTITION:OFFSET. Default: all");
    rejected->add_option("--code", rejected_.code, "Only those with this code");
    rejected->add_flag("--yes", rejected_.yes, "Do discard them, or send all that are not named");
    AddDuration(rejected, "--timeout", rejected_.timeout, "How long to wait for an outcome");

    CLI::App* parked = Add("parked", "List, write again or discard rows that PostgreSQL refused",
                           "parked retry account 3000",
                           [this](Context& context) { return ParkedCommand(context, parked_); });
    parked->add_option("ACTION", parked_.action)->required()->check(action);
    parked->add_option("TABLE", parked_.table, "Default: all");
    parked->add_option("KEY", parked_.key, "A row key, as `list` prints it. Default: all");
    parked->add_flag("--overwrite", parked_.overwrite,
                     "With retry: replace what another writer has put there");
    parked->add_flag("--yes", parked_.yes, "Do discard or overwrite");
    AddDuration(parked, "--timeout", parked_.timeout, "How long to wait for the daemon");

    CLI::App* reset =
        Add("reset", "Make PostgreSQL as it stands the truth", "reset --from latest --yes",
            [this](Context& context) { return ResetCommand(context, from_, yes_); });
    reset->add_option("--from", from_, "Where events are read from: stored, latest, or a time")
        ->required();
    reset->add_flag("--yes", yes_, "Do discard what PostgreSQL lacks");
    Add("release", "Hand the tables back: flush, and remove the guards", "release",
        [this](Context& context) { return ReleaseCommand(context, yes_); })
        ->add_flag("--yes", yes_, "Even if rows are parked or events unread");
  }

  CLI::App app_{"A write-behind cache: events from Kafka, rows in Redis, PostgreSQL as the record.",
                "cellsync"};
  Command chosen_;
  Invocation invocation_;
  std::string database_;
  std::vector<std::string> tables_;
  std::optional<Endpoint> listen_;
  bool watch_ = false;
  PublishOptions publish_;
  absl::Duration timeout_ = absl::Seconds(60);
  std::string table_;
  std::string key_;
  std::string sql_;
  std::vector<std::string> arguments_;
  bool explain_ = false;
  std::vector<std::string> roles_;
  MigrateOptions migrate_;
  absl::Duration turn_limit_ = absl::Minutes(10);
  std::vector<std::string> turn_command_;
  WarmOptions warm_;
  RebalanceOptions rebalance_;
  bool repair_ = false;
  RejectedOptions rejected_;
  ParkedOptions parked_;
  std::string from_;
  bool yes_ = false;
};

}  // namespace

std::variant<Invocation, int> ReadCommandLine(int argc, char** argv) {
  return std::make_shared<CommandLine>()->Read(argc, argv);
}

}  // namespace cellsync

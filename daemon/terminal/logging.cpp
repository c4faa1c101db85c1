#include "daemon/terminal/logging.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "core/base/text.h"
#include "daemon/terminal/output.h"

namespace cellsync {
namespace {

// A pattern flag that prints something worked out from the message.
class Flag final : public spdlog::custom_flag_formatter {
 public:
  using Render = std::string (*)(const spdlog::details::log_msg&);

  explicit Flag(Render render) : render_(render) {}

  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    out.append(render_(message));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<Flag>(render_);
  }

 private:
  Render render_;
};

std::string SafeText(const spdlog::details::log_msg& message) {
  return Printable({message.payload.data(), message.payload.size()});
}

std::string JsonText(const spdlog::details::log_msg& message) {
  return JsonString(SafeText(message));
}

std::string Priority(const spdlog::details::log_msg& message) {
  constexpr std::array kSyslogPriorities = {"<7>", "<7>", "<6>", "<4>", "<3>", "<2>", "<6>"};
  return kSyslogPriorities.at(message.level);
}

// Children inherit the variable, so it also names the stream that it is about.
bool StderrIsTheJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat facts{};
  return stream != nullptr && fstat(STDERR_FILENO, &facts) == 0 &&
         stream == fmt::format("{}:{}", facts.st_dev, facts.st_ino);
}

}  // namespace

void SetUpLogging(const std::string& level, const std::string& format) {
  const bool to_journal = StderrIsTheJournal();
  std::string pattern = to_journal ? "%q" : "%Y-%m-%dT%H:%M:%S.%eZ %l %q";
  if (format == "json")
    pattern = R"({"time": "%Y-%m-%dT%H:%M:%S.%eZ", "level": "%l", "message": %j})";
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<Flag>('q', SafeText)
      .add_flag<Flag>('j', JsonText)
      .add_flag<Flag>('y', Priority);
  formatter->set_pattern(to_journal ? "%y" + pattern : pattern);
  spdlog::set_default_logger(spdlog::stderr_logger_mt("cellsync"));
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(spdlog::level::from_str(level));
}

}  // namespace cellsync

// The man page and the shell completion, made from the command line's own definition.
#pragma once

#include <string>
#include <vector>

namespace cellsync {

struct Usage {
  struct Option {
    std::vector<std::string> flags;  // None for a positional argument.
    std::string value;               // What it takes, if anything.
    std::vector<std::string> choices;
    std::string description;
  };

  std::string name;
  std::string summary;
  std::string footer;
  std::vector<Option> options{};
  std::vector<Usage> commands{};
};

std::string ManPage(const Usage& program);
std::string BashCompletion(const Usage& program);

}  // namespace cellsync

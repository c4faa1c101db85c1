#include "core/resp/tagging.h"

#include "core/base/text.h"

namespace cellsync {
namespace {

// Which words after a command's name are keys.
enum class KeyWords : uint8_t {
  kNone,
  kFirst,
  kSecond,
  kFirstTwo,
  kAll,
  kEveryOther,
  kAllButSecond
};

KeyWords KeyWordsOf(std::string_view command) {
  using enum KeyWords;
  static const TextMap<KeyWords> kUnusual = {{"DBSIZE", kNone},
                                             {"INFO", kNone},
                                             {"SCAN", kNone},
                                             {"OBJECT", kSecond},
                                             {"RENAME", kFirstTwo},
                                             {"SMOVE", kFirstTwo},
                                             {"ZRANGESTORE", kFirstTwo},
                                             {"DEL", kAll},
                                             {"EXISTS", kAll},
                                             {"MGET", kAll},
                                             {"TOUCH", kAll},
                                             {"UNLINK", kAll},
                                             {"MSET", kEveryOther},
                                             {"ZUNIONSTORE", kAllButSecond}};
  const auto found = kUnusual.find(command);
  return found != kUnusual.end() ? found->second : kFirst;
}

bool IsKey(KeyWords which, size_t word) {
  switch (which) {
    case KeyWords::kNone: return false;
    case KeyWords::kFirst: return word == 1;
    case KeyWords::kSecond: return word == 2;
    case KeyWords::kFirstTwo: return word <= 2;
    case KeyWords::kEveryOther: return word % 2 == 1;
    case KeyWords::kAllButSecond: return word != 2;
    case KeyWords::kAll: break;
  }
  return true;
}

}  // namespace

Commands Tagged(const Commands& commands, const std::string& tag) {
  Commands tagged = commands.EmptyCopy();
  const std::string pattern = tag + "*";
  std::vector<std::string> names;
  for (size_t i = 0; i < commands.Count(); ++i) {
    std::vector<std::string_view> words = commands.Words(i);
    const KeyWords which = KeyWordsOf(words[0]);
    names.resize(std::max(names.size(), words.size()));
    for (size_t word = 1; word < words.size(); ++word) {
      if (IsKey(which, word)) words[word] = names[word].assign(tag).append(words[word]);
    }
    if (words[0] == "SCAN") words.insert(words.end(), {"MATCH", pattern});
    tagged.AddWords(words);
  }
  return tagged;
}

}  // namespace cellsync

#include "tests/properties/spellings.h"

#include <fmt/format.h>

#include <bit>

#include "core/base/text.h"
#include "core/values/array.h"

namespace cellsync {
namespace {

bool Sometimes(Dice& dice, size_t one_in = 4) { return Below(dice, one_in) == 0; }

std::string Some(Dice& dice, const std::vector<std::string>& pieces, size_t least, size_t most) {
  std::string text;
  for (size_t count = least + Below(dice, most - least + 1); count > 0; --count)
    text += Pick(dice, pieces);
  return text;
}

std::string Digits(Dice& dice, size_t most) {
  return Some(dice, {"0", "0", "1", "2", "3", "4", "5", "5", "7", "9", "9"}, 1, most);
}
std::string Hex(Dice& dice, size_t count) {
  return Some(dice, {"0", "0", "1", "9", "a", "F", "f"}, count, count);
}
std::string Sign(Dice& dice) { return Pick(dice, {"", "", "", "-", "-", "+"}); }
std::string Fraction(Dice& dice) { return Sometimes(dice, 2) ? "." + Digits(dice, 8) : ""; }

std::string Integer(Dice& dice) {
  if (Sometimes(dice)) {
    return Sign(dice) + Pick(dice, {"32767", "32768", "32769", "2147483647", "2147483648",
                                    "2147483649", "9223372036854775807", "9223372036854775808",
                                    "9223372036854775809", "1.5", "1.0", "1e3", ""});
  }
  return Pick(dice, {"", "", " "}) + Sign(dice) + Digits(dice, Sometimes(dice) ? 20 : 5) +
         Pick(dice, {"", "", "\n"});
}

std::string Real(Dice& dice) {
  switch (Below(dice, 8)) {
    case 0:
      return Pick(dice, {"NaN",
                         "nan",
                         "Infinity",
                         "-inf",
                         "+INFINITY",
                         "-0",
                         "1e23",
                         "5e-324",
                         "1e-400",
                         "1.4e-45",
                         "3.4028235e38",
                         "3.5e38",
                         "1.7976931348623157e308",
                         "1e309",
                         "9007199254740993",
                         ".5",
                         "5.",
                         ".",
                         "1e",
                         "1e131072",
                         "1e-16384"});
    case 1: return fmt::format("{}", std::bit_cast<double>(dice() >> 1U));
    case 2: return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(dice() >> 33U)));
    case 3:
      return Sign(dice) + Digits(dice, 9) + "e" + Sign(dice) + std::to_string(Below(dice, 30));
    default: return Sign(dice) + Digits(dice, Sometimes(dice) ? 20 : 4) + Fraction(dice);
  }
}

std::string Clock(Dice& dice) {
  if (Sometimes(dice, 8))
    return Pick(dice, {"24:00:00", "24:00:01", "23:59:60", "23:59:60.5", "23:59:59.9999995",
                       "12:60:00", "25:00"});
  const std::string seconds =
      Sometimes(dice) ? "" : fmt::format(":{:02}{}", Below(dice, 60), Fraction(dice));
  return fmt::format("{:02}:{:02}{}{}", Below(dice, 24), Below(dice, 60), seconds,
                     Pick(dice, {"", "", "Z", "+09", "+09:00", "-0330", " -08:00", " UTC",
                                 "+15:59:59", "+16:00"}));
}

std::string Moment(Dice& dice) {
  if (Sometimes(dice, 8)) {
    return Pick(dice, {"infinity", "-infinity", "epoch", "4714-11-24 BC", "4714-11-23 BC",
                       "294276-12-31", "294277-01-01", "5874897-12-31", "5874898-01-01",
                       "0000-01-01", "0001-01-01 00:00:00+09", "1999-12-31 23:59:59.5"});
  }
  const size_t year = Sometimes(dice) ? 1 + Below(dice, 4000) : 1890 + Below(dice, 220);
  return fmt::format("{:04}-{:02}-{:02}{}{}", year, 1 + Below(dice, 12), 1 + Below(dice, 31),
                     Sometimes(dice) ? "" : Pick(dice, {"T", " "}) + Clock(dice),
                     Sometimes(dice, 10) ? " BC" : "");
}

std::string Span(Dice& dice) {
  const auto quantity = [&] {
    return Pick(dice, {"", "", "-"}) + Digits(dice, Sometimes(dice, 20) ? 11 : 3) +
           (Sometimes(dice) ? Fraction(dice) : "");
  };
  const auto part = [&](const std::vector<std::string>& units) {
    return Sometimes(dice, 3) ? quantity() + Pick(dice, units) : "";
  };
  if (Sometimes(dice))
    return "P" + part({"Y"}) + part({"M"}) + part({"W"}) + quantity() + "DT" + part({"H"}) +
           part({"M"}) + quantity() + "S";
  if (Sometimes(dice, 10)) return quantity();
  const std::string days = part({" years ", " yr "}) + part({" mons ", " month "}) +
                           part({" weeks "}) + part({" days ", " day ", " d "});
  if (Sometimes(dice, 2))
    return days + fmt::format("{}{}:{:02}:{:02}{}", Sign(dice), Below(dice, 200), Below(dice, 60),
                              Below(dice, 60), Fraction(dice));
  return days + part({" hours ", "h "}) + part({" minutes ", " min "}) + quantity() +
         Pick(dice, {" seconds", " ms", " us", " secs ago"});
}

std::string Inet(Dice& dice) {
  const std::string mask =
      Sometimes(dice, 2) ? "" : "/" + std::to_string(Below(dice, 40) * (1 + Below(dice, 4)));
  const auto octet = [&] {
    return Pick(dice, {"0", "1", "10", "128", "192", "255", "255", "256"});
  };
  const std::string four = fmt::format("{}.{}.{}.{}", octet(), octet(), octet(), octet());
  if (Sometimes(dice, 2)) return four + mask;
  if (Sometimes(dice))
    return Pick(dice, {"::", "::1", "::ffff:" + four, "::" + four, "2001:DB8::1", "1::2::3"}) +
           mask;
  return Some(dice, {"0:", "0:", "0:", "1:", "00ab:", "FFFF:"}, 7, 7) +
         Pick(dice, {"0", "1", "beef"}) + mask;
}

std::string Words(Dice& dice) {
  return Some(
      dice, {"a", "B", " ", " ", "한", "😀", "é", "\"", "\\", "\n", "\x01", ",", "{", "NULL", ":"},
      0, 7);
}

std::string JsonText(Dice& dice, int depth) {
  const size_t shape = Below(dice, depth == 0 ? 3 : 5);
  if (shape == 0)
    return Pick(dice, {"null", "true", "false", R"("\u00e9\ud83d\ude00\/")", "-0", "1.50", "1E+2",
                       "12e-5", "123456789012345678901234567890"});
  if (shape == 1) return JsonString(Words(dice));
  if (shape == 2) return std::to_string(Below(dice, 3)) + Fraction(dice);
  std::vector<std::string> items(Below(dice, 4));
  for (std::string& item : items)
    item = (shape == 3 ? "" : JsonString(Pick(dice, {"a", "b", "aa", "", "한"})) + ":") +
           JsonText(dice, depth - 1);
  return fmt::format("{}{}{}", shape == 3 ? "[ " : "{", fmt::join(items, ","),
                     shape == 3 ? "]" : " }");
}

}  // namespace

std::string Spelling(Dice& dice, const Type& type) {
  if (type.array) {
    std::vector<Value> elements(Below(dice, 3));
    for (Value& element : elements)
      element = Sometimes(dice, 6) ? Value() : Spelling(dice, type.Element());
    return Sometimes(dice, 10) ? Pick(dice, {"{ }", "{1, 0 ,null}", "{a b,\\\"}", "{1,}", "{1"})
                               : ArrayLiteral(elements);
  }
  if (type.IsInteger()) return Integer(dice);
  if (type.IsNumber()) return Real(dice);
  if (type.IsText()) return Words(dice);
  if (type.IsMoment()) return Moment(dice);
  if (type.IsJson()) return JsonText(dice, 3);
  switch (type.kind) {
    case Kind::kBoolean:
      return Pick(dice, {"t", "TRUE", " yes ", "y", "on", "1", "f", "fal", "n", "No", "of", "off",
                         "0", "o", "2", ""});
    case Kind::kUuid: {
      const std::string dash = Pick(dice, {"-", "-", ""});
      const std::string uuid = Hex(dice, 8) + dash + Hex(dice, 4) + dash + Hex(dice, 4) + dash +
                               Hex(dice, 4) + dash + Hex(dice, 12);
      return Sometimes(dice) ? "{" + uuid + "}" : uuid;
    }
    case Kind::kBytea:
      return Sometimes(dice, 2)
                 ? "\\x" + Some(dice, {"00", "fF", "7a", " ", "1"}, 0, 5)
                 : Some(dice, {"a", "한", "\\\\", "\\000", "\\377", "\\400", "7", "\\n"}, 0, 5);
    case Kind::kTime: return Clock(dice);
    case Kind::kInterval: return Span(dice);
    case Kind::kInet: return Inet(dice);
    default: return Pick(dice, {"sad", "ok", "행복", "OK", ""});
  }
}

std::string Misspelling(Dice& dice, const Type& type) {
  const std::string text = Spelling(dice, type);
  const size_t at = Below(dice, CharacterCount(text) + 1);
  return text.substr(0, CharacterBytes(text, at)) +
         Pick(dice,
              {"", "", "0", "6", " ", "-", "+", ".", ":", "e", "T", "/", "\\", "\"", ",", "_"}) +
         text.substr(CharacterBytes(text, at + Below(dice, 2)));
}

}  // namespace cellsync

#include "core/keyspace/ranking.h"

#include <absl/strings/escaping.h>

#include <bit>
#include <cmath>

#include "core/base/hex.h"
#include "core/model/row_keys.h"
#include "core/values/kinds.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

// No value starts with 0x00 or 0xFF, which are left for NULL.
constexpr int kMiddle = 0x80;

std::string Byte(int value) { return {static_cast<char>(value)}; }

std::string Inverted(std::string bytes) {
  for (char& byte : bytes) byte = static_cast<char>(~byte);
  return bytes;
}

// Its sign and length, and then as few bytes as it needs.
std::string IntegerBytes(absl::int128 number) {
  if (number < 0) return Inverted(IntegerBytes(~number));
  std::string digits;
  for (; number > 0; number >>= 8) digits.insert(0, Byte(static_cast<int>(number % 256)));
  return Byte(kMiddle + static_cast<int>(digits.size())) + digits;
}

std::string FloatBytes(std::string_view value) {
  const double number = ToNumber<double>(value).value_or(0);
  if (std::isnan(number)) return IntegerBytes(absl::int128(1) << 64);
  const auto size = std::bit_cast<int64_t>(std::abs(number));
  return IntegerBytes(number < 0 ? -size : size);
}

// The place of its first digit, and then its digits.
std::string NumericBytes(std::string_view value) {
  if (value.starts_with('-')) return Inverted(NumericBytes(value.substr(1)));
  if (value == "Infinity") return Byte(kMiddle + 2);
  if (value == "NaN") return Byte(kMiddle + 3);
  std::string digits(value);
  const size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  const size_t first = digits.find_first_not_of('0');
  if (first == std::string::npos) return Byte(kMiddle);
  const size_t end = digits.find_last_not_of('0') + 1;
  const int64_t exponent = static_cast<int64_t>(point) - static_cast<int64_t>(first);
  return Byte(kMiddle + 1) + IntegerBytes(exponent) + digits.substr(first, end - first) + '\0';
}

std::string ValueBytes(const Type& type, std::string_view value) {
  if (type.IsInteger()) return IntegerBytes(ToNumber(value).value_or(0));
  if (type.IsFloat()) return FloatBytes(value);
  if (type.Is(Kind::kNumeric)) return NumericBytes(value);
  if (type.IsMoment() || type.Is(Kind::kTime) || type.Is(Kind::kInterval))
    return IntegerBytes(MicrosOf(type, value));
  if (type.Is(Kind::kBoolean) || type.Is(Kind::kEnum))
    return IntegerBytes(static_cast<int64_t>(RulesOf(type.kind).score(type, value)));
  return Byte(kMiddle) + KeyText(type.Unlimited(), value) + '\0';
}

absl::int128 IntegerIn(const std::string& bytes) {
  if (static_cast<unsigned char>(bytes[0]) < kMiddle) return ~IntegerIn(Inverted(bytes));
  absl::int128 number = 0;
  for (const char byte : std::string_view(bytes).substr(1))
    number = (number << 8) + static_cast<unsigned char>(byte);
  return number;
}

bool CanReadField(const Type& type) {
  return type.IsInteger() || type.IsMoment() || type.Is(Kind::kText) || type.Is(Kind::kVarchar) ||
         type.Is(Kind::kUuid);
}

Value ValueIn(const Type& type, const SortKey& key, std::string_view field) {
  std::string bytes = BytesOfHex(field);
  if (bytes.empty() || field == "00" || field == "ff") return std::nullopt;
  if (key.descending) bytes = Inverted(std::move(bytes));
  if (type.IsInteger()) return std::to_string(static_cast<int64_t>(IntegerIn(bytes)));
  if (type.IsMoment()) return MicrosText(type, IntegerIn(bytes)).value_or("");
  return bytes.substr(1, bytes.size() - 2);
}

}  // namespace

std::string RankField(const Type& type, const SortKey& key, ValueView value) {
  if (!value) return key.nulls_first ? "00." : "ff.";
  std::string bytes = ValueBytes(type, *value);
  return absl::BytesToHexString(key.descending ? Inverted(std::move(bytes)) : bytes) + '.';
}

std::string RankMember(const Table& table, const Grouping& index, RowView row,
                       std::string_view row_key) {
  std::string member;
  for (const SortKey& key : index.ranking)
    member += RankField(table.columns[key.column].type, key, row[key.column]);
  member += '\0';
  return member.append(row_key);
}

std::string_view FirstFields(std::string_view member, size_t count) {
  size_t end = 0;
  for (size_t i = 0; i < count; ++i) end = member.find('.', end) + 1;
  return member.substr(0, end);
}

bool RankingHas(const Table& table, const Grouping& index, size_t column) {
  const Type& type = table.columns[column].type;
  if (std::ranges::count(index.ranking, column, &SortKey::column) > 0 && CanReadField(type))
    return true;
  const bool is_named = table.IsKey(column) || std::ranges::count(index.by, column) > 0;
  // A float's key is the same for 0 and -0.
  return is_named && !type.array && !type.IsFloat() && KeyTextIsValue(type);
}

Row RowOfMember(const Table& table, const Grouping& index, std::string_view group,
                std::string_view member) {
  const size_t end = member.find('\0');
  Row row = KeyColumns(table, member.substr(end + 1)).value_or(Row(table.columns.size()));
  const std::vector<std::string_view> parts = Split(group, ':');
  for (size_t i = 0; i < std::min(parts.size(), index.by.size()); ++i)
    row[index.by[i]] = Unescape(parts[i]);
  const std::vector<std::string_view> fields = Split(member.substr(0, end), '.');
  for (size_t i = 0; i < std::min(fields.size(), index.ranking.size()); ++i) {
    const SortKey& key = index.ranking[i];
    const Type& type = table.columns[key.column].type;
    if (CanReadField(type) && !table.IsKey(key.column))
      row[key.column] = ValueIn(type, key, fields[i]);
  }
  return row;
}

}  // namespace cellsync

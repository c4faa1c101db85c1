#include "core/events/parse.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <span>

#include "core/base/duration.h"
#include "core/events/arguments.h"
#include "core/model/row_keys.h"
#include "core/values/sqlstate.h"
#include "core/values/value.h"

namespace cellsync {
namespace {

using How = Assignment::How;
using Verb = Op::Verb;

constexpr auto kComparisons =
    std::to_array<std::string_view>({"eq", "ne", "lt", "lte", "gt", "gte"});

// The first five are in the order of Assignment::How.
enum Field : uint8_t {
  kSet,
  kIncr,
  kAdd,
  kRemove,
  kRef,
  kLiteral,
  kOp,
  kTable,
  kKey,
  kIf,
  kOptional,
  kReturning,
  kFunction,
  kArgs,
  kId,
  kWithin,
  kDigest,
  kOps
};
constexpr auto kFields = std::to_array<std::string_view>(
    {"set", "incr", "add", "remove", "ref", "literal", "op", "table", "key", "if", "optional",
     "returning", "function", "args", "id", "within", "digest", "ops"});
using Fields = std::array<const Json*, kFields.size()>;

constexpr uint32_t SetOf(std::initializer_list<Field> fields) {
  uint32_t set = 0;
  for (const Field field : fields) set |= 1U << field;
  return set;
}

// What an op is called, and which fields it takes besides `op`.
struct Grammar {
  std::string_view name;
  Verb verb;
  uint32_t fields;

  bool Takes(Field field) const { return (fields & SetOf({field})) != 0; }
};

constexpr uint32_t kGiving = SetOf({kSet, kRef, kLiteral});
constexpr uint32_t kChanging = SetOf({kIncr, kAdd, kRemove});
constexpr uint32_t kFinding = SetOf({kKey, kIf});
constexpr uint32_t kOnRow = SetOf({kTable, kOptional, kReturning});
constexpr auto kGrammars = std::to_array<Grammar>({
    {"insert", Verb::kInsert, kOnRow | kGiving},
    {"update", Verb::kUpdate, kOnRow | kFinding | kGiving | kChanging},
    {"upsert", Verb::kUpsert, kOnRow | kFinding | kGiving | kChanging},
    {"delete", Verb::kDelete, kOnRow | kFinding},
    {"call", Verb::kCall, SetOf({kFunction, kArgs})},
});

bool Allows(const std::optional<std::vector<std::string>>& names, const std::string& name) {
  return !names || std::ranges::count(*names, name) > 0;
}

template <size_t N>
std::optional<size_t> IndexIn(const std::array<std::string_view, N>& names, std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
}

// A constraint on the columns as they are comes before one on lower() of them.
std::optional<size_t> FindUnique(const Table& table, const Columns& columns) {
  std::optional<size_t> found;
  std::pair<bool, bool> found_drawbacks;
  for (size_t i = 0; i < table.uniques.size(); ++i) {
    const Unique& unique = table.uniques[i];
    if (!std::ranges::is_permutation(std::span(unique.inputs).first(unique.parts.size()), columns))
      continue;
    const std::pair drawbacks(unique.predicate.has_value(),
                              std::ranges::any_of(unique.parts, &Unique::Part::lower));
    if (!found || drawbacks < found_drawbacks) {
      found = i;
      found_drawbacks = drawbacks;
    }
  }
  return found;
}

const Lookup* FindLookup(const Table& table, const Columns& columns) {
  const auto found = std::ranges::find_if(table.lookups, [&](const Lookup& lookup) {
    return std::ranges::is_permutation(lookup.columns, columns);
  });
  return found == table.lookups.end() ? nullptr : &*found;
}

StatusOr<Value> ParseLiteral(const Type& type, const Json& json) {
  if (!json.IsString()) return Invalid("`literal` takes strings");
  return ParseText(type, json.text);
}

// Most keys and amounts are JSON integers, whose token is already the value's text. Nullopt for
// anything else, which takes the long way.
std::optional<int64_t> PlainInteger(const Type& type, const Json& json) {
  if (!type.IsInteger() || json.shape != Json::Shape::kNumber) return std::nullopt;
  const std::optional<int64_t> number = ToNumber(json.text);
  const bool is_minus_zero = number == 0 && json.text.size() > 1;
  return number && Fits(type, *number) && !is_minus_zero ? number : std::nullopt;
}

using Parser = StatusOr<Value> (*)(const Type&, const Json&);

StatusOr<Value> ParseFor(const Column& column, const Type& type, const Json& json,
                         Parser parse = ParseJson) {
  auto value = parse(type, json);
  if (column.always_finite && value.ok() && *value && absl::StrContains(**value, "nfinity"))
    return Invalid("this version of PostgreSQL has no infinite {}", type.Element().Name());
  return value;
}

Rejection Unreadable(const Table& table, size_t column, const Status& status) {
  if (!IsTooLarge(status)) return BadValue(table, column, status);
  Rejection rejection = BadValue(table, column, Message(status));
  rejection.code = Code::kTooLarge;
  return rejection;
}

Fault ReadKeyColumn(const Table& table, size_t column, const Json& json, Row& row) {
  if (PlainInteger(table.columns[column].type, json)) {
    row[column].emplace(json.text);
    return std::nullopt;
  }
  auto value = ParseFor(table.columns[column], table.columns[column].type, json);
  if (!value.ok()) return Unreadable(table, column, value.status());
  if (!*value) return BadValue(table, column, "a key cannot be null");
  row[column] = *std::move(value);
  return std::nullopt;
}

// Goes on after a fault, since a later op may have one that is reported first.
class EventReader {
 public:
  EventReader(const Model& model, const TopicLimits& limits, Event& event, Row& scratch)
      : model_(model), limits_(limits), event_(event), key_columns_(scratch) {}

  void Read(const Json& root) {
    if (!root.IsObject()) return Note(Reject(Code::kMalformed, "an event is a JSON object"));
    if (root.Find("ops") == nullptr) op_ = 0;
    const Fields fields = Sort(root);
    op_.reset();
    if (const Json* id = fields[kId]) {
      if (id->IsString() && IsValidId(id->text)) {
        event_.id = id->text;
      } else {
        Note(Reject(Code::kMalformed, "`id` must be text of 1 to {} bytes, without \\u0000",
                    kMaxIdBytes));
      }
    }
    if (fields[kWithin] != nullptr) ReadWithin(*fields[kWithin]);
    if (fields[kDigest] != nullptr) ReadDigest(*fields[kDigest]);
    if (fields[kOps] == nullptr) {
      event_.ops.reserve(1);
      return ReadOp(fields);
    }
    const Json& ops = *fields[kOps];
    if (std::any_of(fields.begin(), fields.begin() + kId, std::identity()))
      Note(Reject(Code::kMalformed, "only `id`, `within` and `digest` may stand beside `ops`"));
    if (!ops.IsArray() || ops.children == 0)
      return Note(Reject(Code::kMalformed, "`ops` must be an array of at least one op"));
    if (ops.children > kMaxOps)
      return Note(Reject(Code::kTooLarge, "{} ops; the limit is {}", ops.children, kMaxOps));
    event_.ops.reserve(ops.children);
    for (const Json& op : ops) {
      op_ = event_.ops.size();
      if (!op.IsObject()) return Note(Reject(Code::kMalformed, "an op is a JSON object"));
      const Fields inner = Sort(op);
      if (std::any_of(inner.begin() + kId, inner.end(), std::identity()))
        Note(Reject(Code::kMalformed,
                    "`id`, `within`, `digest` and `ops` belong to the event, not to an op"));
      ReadOp(inner);
    }
  }

  size_t OpBytes() const {
    size_t bytes = value_bytes_;
    for (const Op& op : event_.ops) {
      bytes += sizeof(Op) + op.key_columns.Bytes() +
               (op.assignments.capacity() * sizeof(Assignment)) +
               (op.conditions.capacity() * sizeof(Condition));
    }
    return bytes;
  }

 private:
  void Note(Fault fault) {
    if (!fault || (event_.fault && event_.fault->code <= fault->code)) return;
    if (fault->code != Code::kTooLarge) fault->op = op_;
    event_.fault = std::move(fault);
  }

  // Whether a fault with this code could still be the one reported; messages cost time.
  bool Matters(Code code) const { return !event_.fault || code < event_.fault->code; }

  Fields Sort(const Json& object) {
    Fields fields{};
    for (const Json& member : object) {
      const auto field = IndexIn(kFields, member.key);
      if (field && fields.at(*field) == nullptr) {
        fields.at(*field) = &member;
      } else if (field) {
        Note(Reject(Code::kMalformed, "`{}` is given twice", member.key));
      } else if (Matters(Code::kMalformed)) {
        Note(Reject(Code::kMalformed, "unknown field {}{}", Quoted(member.key),
                    Suggestion(member.key, {kFields.begin(), kFields.end()})));
      }
    }
    return fields;
  }

  void ReadWithin(const Json& within) {
    const auto duration = ParseDuration(within.IsString() ? within.text : "");
    if (!duration.ok())
      return Note(Reject(Code::kMalformed, "`within` {}", Message(duration.status())));
    // A record of Kafka's oldest format has no time.
    if (event_.record.published_ms >= 0)
      event_.expires_ms = event_.record.published_ms + absl::ToInt64Milliseconds(*duration);
  }

  void ReadDigest(const Json& digest) {
    if (!digest.IsString() || digest.text.size() > kMaxDigestBytes)
      return Note(
          Reject(Code::kMalformed, "`digest` must be text of {} bytes at most", kMaxDigestBytes));
    event_.digest = digest.text;
  }

  void ReadOp(const Fields& fields) {
    op_ = event_.ops.size();
    Op& op = event_.ops.emplace_back();
    Note(ReadShape(fields, op));
    if (!Matters(Code::kMalformed)) return;
    if (op.verb == Verb::kCall) return ReadCall(fields, op);
    op.table = model_.FindTable(fields[kTable]->text);
    if (op.table == nullptr && model_.held_up.contains(std::string(fields[kTable]->text)))
      event_.is_held_up = Allows(limits_.tables, std::string(fields[kTable]->text));
    if (op.table == nullptr)
      return Note(Reject(Code::kUnknownTable, "{}", model_.NoSuchTable(fields[kTable]->text)));
    if (!Allows(limits_.tables, op.table->name))
      Note(Reject(Code::kUnknownTable,
                  "table {} is not among those that kafka.tables allows this topic",
                  op.table->name));
    if (fields[kKey] != nullptr) {
      Note(ParseAddress(*op.table, *fields[kKey], op.address, key_columns_));
      if (op.verb == Verb::kUpsert) op.key_columns = PackedRow(key_columns_);
      Spend(op.address.text.size());
    }
    for (const Field field : {kSet, kIncr, kAdd, kRemove, kRef, kLiteral}) {
      if (fields.at(field) == nullptr) continue;
      op.assignments.reserve(std::min<size_t>(op.assignments.size() + fields.at(field)->children,
                                              op.table->columns.size()));
      for (const Json& member : *fields.at(field)) ReadAssignment(field, member, op);
    }
    if (fields[kReturning] != nullptr) ReadReturning(*fields[kReturning], op);
    if (fields[kIf] == nullptr) return;
    for (const Json& member : *fields[kIf]) ReadConditions(member, op);
  }

  void ReadCall(const Fields& fields, Op& op) {
    const std::string_view name = fields[kFunction]->text;
    op.function = model_.FindFunction(name);
    if (op.function == nullptr)
      return Note(Reject(Code::kUnknownFunction, "{}", model_.NoSuchFunction(name)));
    if (!Allows(limits_.functions, op.function->name))
      return Note(Reject(Code::kUnknownFunction,
                         "function {} is not among those that kafka.functions allows this topic",
                         name));
    if (!op.function->problem.empty())
      return Note(Reject(Code::kUnknownFunction, "function {}: {}", name, op.function->problem));
    if (!Matters(Code::kMalformed)) return;
    Note(ParseArguments(fields[kArgs], op));
    for (const Assignment& argument : op.assignments)
      Spend(ValueView(argument.value).value_or("").size());
  }

  void ReadReturning(const Json& names, Op& op) {
    const auto refuse = [&] {
      Note(Reject(Code::kMalformed, "`returning` must be an array of at least one column"));
    };
    if (!names.IsArray() || names.children == 0) return refuse();
    for (const Json& name : names) {
      if (!name.IsString()) return refuse();
      const auto column = ReadColumn(*op.table, name.text);
      if (column && std::ranges::count(op.returning, *column) == 0) op.returning.push_back(*column);
    }
  }

  static Fault ReadShape(const Fields& fields, Op& op) {
    const std::string_view name = fields[kOp] != nullptr ? fields[kOp]->text : "";
    const auto* grammar = std::ranges::find(kGrammars, name, &Grammar::name);
    if (grammar == kGrammars.end())
      return Reject(Code::kMalformed, "`op` must be insert, update, upsert, delete or call");
    op.verb = grammar->verb;
    for (size_t field = 0; field < kId; ++field) {
      if (field != kOp && fields.at(field) != nullptr && !grammar->Takes(static_cast<Field>(field)))
        return Reject(Code::kMalformed, "{} takes no `{}`", name, kFields.at(field));
    }
    return op.verb == Verb::kCall ? ReadShapeOfCall(fields) : ReadShapeOnRow(fields, *grammar, op);
  }

  static Fault ReadShapeOfCall(const Fields& fields) {
    if (fields[kFunction] == nullptr || !fields[kFunction]->IsString())
      return Reject(Code::kMalformed, "`function` must name a function");
    if (fields[kArgs] != nullptr && fields[kArgs]->IsScalar())
      return Reject(Code::kMalformed, "`args` must be an object by name, or an array by position");
    return std::nullopt;
  }

  static Fault ReadShapeOnRow(const Fields& fields, const Grammar& grammar, Op& op) {
    if (fields[kTable] == nullptr || !fields[kTable]->IsString())
      return Reject(Code::kMalformed, "`table` must name a table");
    if (grammar.Takes(kKey) && (fields[kKey] == nullptr || fields[kKey]->IsNull()))
      return Reject(Code::kMalformed, "{} needs a `key`", grammar.name);
    for (const Field field : {kSet, kIncr, kAdd, kRemove, kRef, kLiteral, kIf}) {
      if (fields.at(field) != nullptr && !fields.at(field)->IsObject())
        return Reject(Code::kMalformed, "`{}` must be an object of columns", kFields.at(field));
    }
    if (const Json* optional = fields[kOptional]) {
      if (optional->shape != Json::Shape::kBoolean)
        return Reject(Code::kMalformed, "`optional` must be true or false");
      op.optional = optional->text == "true";
    }
    return std::nullopt;
  }

  std::optional<size_t> ReadColumn(const Table& table, std::string_view name) {
    const auto column = table.FindColumn(name);
    if (!column && Matters(Code::kUnknownColumn))
      Note(Reject(Code::kUnknownColumn, "{}", table.NoSuchColumn(name)));
    return column;
  }

  void Spend(size_t bytes) {
    value_bytes_ += bytes;
    if (value_bytes_ > kMaxValueBytes)
      Note(Reject(Code::kTooLarge, "its values take more than {} bytes once read", kMaxValueBytes));
  }

  Value ReadValue(const Table& table, size_t column, const Type& type, const Json& json,
                  Parser parse = ParseJson) {
    if (!Matters(Code::kBadValue)) return std::nullopt;
    if (parse == ParseJson && PlainInteger(type, json)) return Value(json.text);
    auto value = ParseFor(table.columns[column], type, json, parse);
    if (!value.ok()) Note(Unreadable(table, column, value.status()));
    if (!value.ok() || !*value) return std::nullopt;
    Spend((*value)->size());
    return *std::move(value);
  }

  void ReadAssignment(Field field, const Json& member, Op& op) {
    const How how = field == kLiteral ? How::kSet : static_cast<How>(field);
    const Table& table = *op.table;
    const auto column = ReadColumn(table, member.key);
    if (!column) return;
    if (std::ranges::count(op.assignments, *column, &Assignment::column) > 0) {
      return Note(Reject(Code::kMalformed, "column {} is assigned twice", Quoted(member.key)));
    }
    if (table.columns[*column].is_generated)
      Note(BadValue(table, *column, "it is generated", sqlstate::kGeneratedAlways));
    Assignment& assignment = op.assignments.emplace_back(Assignment{.how = how, .column = *column});
    const Type& type = table.columns[*column].type;
    if (how == How::kSet) {
      assignment.value =
          ReadValue(table, *column, type, member, field == kLiteral ? ParseLiteral : ParseJson);
    } else if (how == How::kIncr) {
      if (!type.IsNumber() && !type.Is(Kind::kInterval) && !type.Is(Kind::kOpaque))
        Note(BadValue(table, *column, "`incr` needs a column of numbers or intervals",
                      sqlstate::kNoSuchOperator));
      if (member.IsNull()) Note(BadValue(table, *column, "an amount cannot be null"));
      assignment.amount = PlainInteger(type, member);
      if (!assignment.amount)
        assignment.value = ReadValue(table, *column, type.Unlimited(), member);
    } else if (how == How::kRef) {
      Note(ReadRef(member, table, assignment));
    } else {
      if (!table.columns[*column].cast_type.ends_with("[]") && !type.array)
        Note(BadValue(table, *column, "`add` and `remove` need an array column",
                      sqlstate::kNoSuchOperator));
      assignment.value = ReadValue(table, *column, type.Element(), member);
    }
    if (op.verb != Verb::kInsert && table.IsKey(*column) && ChangesKey(op, assignment)) {
      Note(Reject(Code::kMalformed, "the primary key of {} cannot be changed", table.name));
    }
  }

  // Where the row is found by a unique value, only the row can tell.
  bool ChangesKey(const Op& op, const Assignment& assignment) const {
    if (op.address.unique || op.address.by_postgres != nullptr)
      return assignment.how != How::kSet && assignment.how != How::kRef;
    if (assignment.how != How::kSet) return true;
    return !op.address.text.empty() && key_columns_[assignment.column] != assignment.value;
  }

  Fault ReadRef(const Json& member, const Table& table, Assignment& assignment) const {
    const auto number = ParseJson({.kind = Kind::kInteger}, member);
    const bool is_whole = member.shape == Json::Shape::kNumber && number.ok();
    const auto index = is_whole ? ToNumber<size_t>(number->value_or("")) : std::nullopt;
    if (!index || *index + 1 >= event_.ops.size() || *index >= kMaxOps) {
      return Reject(Code::kMalformed, "`ref` must give the index of an earlier op");
    }
    assignment.op = *index;
    if (event_.ops[*index].verb == Verb::kCall)
      return Reject(Code::kMalformed, "`ref` cannot name a call, which has no key");
    const Table* source = event_.ops[*index].table;
    if (source == nullptr) return std::nullopt;
    if (source->key.size() != 1)
      return Reject(Code::kMalformed, "`ref` needs a key of one column, which {} does not have",
                    source->name);
    const Type& from = source->columns[source->key[0]].type;
    const Type& to = table.columns[assignment.column].type;
    if (CanCast(from, to) || from.IsOpaque() || to.IsOpaque()) return std::nullopt;
    return BadValue(table, assignment.column,
                    fmt::format("it cannot hold a key of type {}", from.Name()));
  }

  void ReadConditions(const Json& tests, Op& op) {
    const auto refuse = [&] {
      Note(Reject(Code::kMalformed,
                  "`if` takes, for each column, an object of eq, ne, lt, lte, gt or gte"));
    };
    if (!tests.IsObject() || tests.children == 0) return refuse();
    const auto column = ReadColumn(*op.table, tests.key);
    for (const Json& test : tests) {
      const auto comparison = IndexIn(kComparisons, test.key);
      if (!comparison) return refuse();
      if (!column) continue;
      const Type type = op.table->columns[*column].type.Unlimited();
      Condition condition{.column = *column, .comparison = static_cast<Comparison>(*comparison)};
      if (type.Element().IsJson() && condition.comparison > Comparison::kNe)
        Note(BadValue(*op.table, *column, "JSON has no order"));
      condition.value = ReadValue(*op.table, *column, type, test);
      op.conditions.push_back(std::move(condition));
    }
  }

  const Model& model_;
  const TopicLimits& limits_;
  Event& event_;
  std::optional<size_t> op_;
  size_t value_bytes_ = 0;
  Row& key_columns_;  // Of the op that is being read.
};

}  // namespace

Rejection BadValue(const Table& table, size_t column, std::string_view cause,
                   std::string_view state) {
  return Reject(Code::kBadValue, "{}.{}: {}", table.name, table.columns[column].name, cause)
      .In(state);
}

Rejection BadValue(const Table& table, size_t column, const Status& cause) {
  return BadValue(table, column, Message(cause), SqlstateOf(cause));
}

bool IsValidId(std::string_view id) {
  return !id.empty() && id.size() <= kMaxIdBytes && id.find('\0') == std::string_view::npos;
}

Fault ParseAddress(const Table& table, const Json& key, Address& address, Row& columns) {
  columns.assign(table.columns.size(), std::nullopt);
  if (table.key.empty() && key.children == 0)
    return Reject(Code::kMalformed, "{} has no key, so no op can name one of its rows", table.name);
  if (!key.IsObject()) {
    if (table.key.size() != 1) {
      return Reject(Code::kMalformed, "the key of {} has {} columns, so `key` must be an object",
                    table.name, table.key.size());
    }
    if (Fault fault = ReadKeyColumn(table, table.key[0], key, columns)) return fault;
    address.text = RowKey(table, columns);
    return std::nullopt;
  }
  Columns named;
  for (const Json& member : key) {
    const auto column = table.FindColumn(member.key);
    if (!column) return Reject(Code::kUnknownColumn, "{}", table.NoSuchColumn(member.key));
    named.push_back(*column);
  }
  if (!std::ranges::is_permutation(named, table.key)) {
    address.unique = FindUnique(table, named);
    if (!address.unique) address.by_postgres = FindLookup(table, named);
    if (!address.unique && address.by_postgres == nullptr) {
      return Reject(
          Code::kMalformed,
          "`key` must have the columns of the primary key or of a unique constraint of {}",
          table.name);
    }
  }
  auto column = named.begin();
  for (const Json& member : key) {
    if (Fault fault = ReadKeyColumn(table, *column++, member, columns)) return fault;
  }
  if (address.unique) {
    address.text = UniqueValue(table, table.uniques[*address.unique], columns, false).value_or("");
  } else {
    const Columns& given =
        address.by_postgres != nullptr ? address.by_postgres->columns : table.key;
    address.text = JoinColumns(table, given, columns).value_or("");
  }
  return std::nullopt;
}

std::string_view EventJson(std::string_view payload) {
  // Confluent's serializers put a zero byte and the schema's id first.
  constexpr size_t kRegistryHeader = 5;

  if (payload.starts_with('\0') && payload.size() > kRegistryHeader)
    payload.remove_prefix(kRegistryHeader);
  return WithoutByteOrderMark(payload);
}

Event ParseEvent(const Model& model, JsonParser& parser, EventRecord record,
                 const TopicLimits& limits) {
  Event event{.record = std::move(record)};
  event.bytes = sizeof(Event) + event.record.Bytes();
  if (event.record.marks_end) return event;
  if (!event.record.payload) {
    event.fault = Reject(Code::kMalformed, "the record has no value");
    return event;
  }
  std::string& payload = *event.record.payload;
  if (payload.size() > kMaxRecordBytes) {
    event.fault = Reject(Code::kTooLarge, "the record has {} bytes; the limit is {}",
                         payload.size(), kMaxRecordBytes);
  } else if (const auto root = parser.Parse(EventJson(payload), kMaxNesting); root.ok()) {
    thread_local Row scratch;
    EventReader reader(model, limits, event, scratch);
    reader.Read(**root);
    // Also of a faulty event, so that the time spent on reading events is bounded with their bytes.
    event.bytes += reader.OpBytes();
    if (event.fault && event.fault->code == Code::kTooLarge) event.bytes += kMaxValueBytes;
    if (event.fault) event.ops = std::vector<Op>();
    return event;
  } else {
    event.fault = Reject(IsInvalid(root.status()) ? Code::kMalformed : Code::kTooLarge, "{}",
                         Message(root.status()));
  }
  // Its producer may be waiting for the outcome.
  event.id = JsonParser::PeekString(EventJson(payload), "id");
  if (payload.size() > kMaxKeptBytes) payload = payload.substr(0, kMaxKeptBytes);
  if (event.id && !IsValidId(*event.id)) event.id.reset();
  return event;
}

}  // namespace cellsync

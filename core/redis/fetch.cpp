#include "core/redis/fetch.h"

#include "core/keyspace/row_format.h"
#include "core/model/row_keys.h"

namespace cellsync {

using FactKind = FactId::Kind;

void AskForTotal(const Keys& keys, const Table& table, const Grouping& counter,
                 const std::string& group, Commands& commands) {
  if (counter.by.empty()) {
    commands.Add({"GET", keys.Counter(table, counter)});
  } else {
    commands.Add({"HGET", keys.Counter(table, counter), AsField(group)});
  }
}

Fetch::Fetch(const Model& model, const Placement& placement, std::vector<Read> reads)
    : model_(model),
      placement_(placement),
      keys_(model),
      reads_(std::move(reads)),
      requests_(placement.Servers().servers) {
  for (const Read& read : reads_) {
    Ask(read);
    ends_.push_back(asked_.size());
  }

  if (reads_.size() == 1) return;
  for (Commands& request : requests_) request.LimitReplies(ReadPace::kMostKeptBytes);
}

// The caller adds exactly one command.
Commands& Fetch::On(size_t server) {
  asked_.push_back({.server = server, .command = requests_[server].Count()});
  return requests_[server];
}

void Fetch::Ask(const Read& read) {
  const FactId& id = read.id;
  const Table& table = model_.tables[id.table];
  const size_t common = placement_.Servers().common;
  switch (id.kind) {
    case FactKind::kRow:
      return AskForRow(keys_, table, id.key, On(placement_.ServerOf(table, id.key)));
    case FactKind::kUniqueOwner:
      return On(common).Add(
          {"HGET", keys_.KeyFinder(table, table.uniques[id.part]), AsField(id.key)});
    case FactKind::kIdStamp: return On(common).Add({"HGET", keys_.IdStamps(), id.key});
    case FactKind::kOutcome: return On(common).Add({"GET", keys_.Outcome(id.key)});
    case FactKind::kReferrers: return AskForReferrers(read);
    case FactKind::kTotal: break;
  }
  const Grouping& counter = table.counters[id.part];
  if (counter.column && table.columns[*counter.column].type.kind == Kind::kNumeric) {
    On(common).Add({"HGET", keys_.CounterParts(table, counter), id.key});
  }
  AskForTotal(keys_, table, counter, id.key, On(common));
}

// With a count, these give that many distinct members, so a parent of millions costs no more.
void Fetch::AskForReferrers(const Read& read) {
  const ForeignKey& key = model_.foreign_keys[read.id.part];
  const Table& table = model_.tables[key.table];
  const auto ask = [&](size_t server, const std::string& name, bool is_hash) {
    if (read.limit == 0) return On(server).Add({is_hash ? "HLEN" : "SCARD", name});
    On(server).Add({is_hash ? "HRANDFIELD" : "SRANDMEMBER", name, std::to_string(read.limit)});
  };
  if (key.is_collection)
    return ask(placement_.ServerOf(table, read.id.key), keys_.Row(table, read.id.key),
               table.layout == Layout::kMap);
  for (const size_t server : ServersOf(placement_.Servers(), table))
    ask(server, keys_.Referrers(key, read.id.key), false);
}

std::optional<size_t> Fetch::Teach(std::vector<Replies> replies, Facts& facts) const {
  std::vector<Reply*> answers;
  for (size_t i = 0, next = 0; i < reads_.size(); ++i) {
    for (answers.clear(); next < ends_[i]; ++next) {
      answers.push_back(&replies[asked_[next].server][asked_[next].command]);
      if (answers.back()->IsError()) return asked_[next].server;
    }
    if (reads_[i].id.kind == FactKind::kReferrers) {
      TeachReferrers(reads_[i], answers, facts);
    } else if (!TeachFact(reads_[i], answers, facts)) {
      return asked_[next - 1].server;
    }
  }
  return std::nullopt;
}

void Fetch::TeachReferrers(const Read& read, std::span<Reply* const> answers, Facts& facts) const {
  if (read.limit == 0) {
    size_t count = 0;
    for (const Reply* answer : answers) count += answer->integer;
    return facts.LearnCount(read, count);
  }
  const Table& table = model_.tables[read.id.table];
  const bool are_fields = model_.foreign_keys[read.id.part].is_collection;
  std::vector<std::string> children;
  bool complete = true;
  for (Reply* answer : answers) {
    complete = complete && answer->elements.size() < read.limit;
    for (Reply& member : answer->elements)
      children.push_back(are_fields ? Keys::RowKeyOfField(table, read.id.key, member.text)
                                    : std::move(member.text));
  }
  facts.LearnReferrers(read, std::move(children), complete);
}

bool Fetch::TeachFact(const Read& read, std::span<Reply* const> answers, Facts& facts) const {
  const auto given = std::ranges::find_if_not(answers, &Reply::IsNil);
  const Reply& answer = given != answers.end() ? **given : *answers.back();
  if (!answer.IsWhole()) {
    facts.LearnOnlySize(read, answer.Bytes());
  } else if (read.id.kind == FactKind::kRow) {
    auto row = DecodeRow(model_.tables[read.id.table], read.id.key, answer);
    if (!row.ok()) return false;
    facts.Learn(read, *std::move(row), answer.Bytes());
  } else {
    facts.Learn(read, answer.IsNil() ? PackedRow() : TextFact(answer.text), answer.Bytes());
  }
  return true;
}

}  // namespace cellsync

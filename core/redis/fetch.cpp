#include "core/redis/fetch.h"

#include "core/keyspace/row_format.h"
#include "core/model/row_keys.h"

namespace cellsync {

using FactKind = FactId::Kind;

// In a table of millions of rows, Redis takes about a millisecond over these.
constexpr size_t kCommandsInRequest = 400;

void AskForTotal(const Keys& keys, const Table& table, const Grouping& counter,
                 const std::string& group, Commands& commands) {
  if (counter.by.empty()) {
    commands.Add({"GET", keys.Counter(table, counter)});
  } else {
    commands.Add({"HGET", keys.Counter(table, counter), AsField(group)});
  }
}

Fetch::Fetch(const Model& model, const Placement& placement, std::vector<Read> reads, IdCounts ids)
    : model_(model),
      placement_(placement),
      keys_(model),
      reads_(std::move(reads)),
      id_counts_(ids),
      open_requests_(placement.Servers().servers) {
  for (const Read& read : reads_) {
    Ask(read);
    ends_.push_back(asked_.size());
    // Only between reads: what one asks of a server must be answered from one state.
    const size_t last = asked_.back().request;
    if (requests_[last].commands.Count() >= kCommandsInRequest)
      open_requests_[requests_[last].server].reset();
  }
  if (reads_.size() == 1) return;
  const size_t requests_of_server = 1 + (requests_.size() - 1) / open_requests_.size();
  for (Request& request : requests_)
    request.commands.LimitReplies(ReadPace::kMostKeptBytes / requests_of_server);
}

// The caller adds exactly one command.
Commands& Fetch::On(size_t server) {
  std::optional<size_t>& open = open_requests_[server];
  if (!open) {
    open = requests_.size();
    requests_.push_back({.server = server});
  }
  Commands& commands = requests_[*open].commands;
  asked_.push_back({.request = *open, .command = commands.Count()});
  return commands;
}

void Fetch::Ask(const Read& read) {
  const FactId& id = read.id;
  const Table& table = model_.tables[id.table];
  const size_t common = placement_.Servers().common;
  switch (id.kind) {
    case FactKind::kRow:
      AskForRow(keys_, table, id.key, On(placement_.ServerOf(table, id.key)));
      if (table.HeadsFamily()) AskForTombstone(id);
      return;
    case FactKind::kTombstone: return AskForTombstone(id);
    case FactKind::kColdReferrers: return Require(false);
    case FactKind::kUniqueOwner:
      return On(common).Add(
          {"HGET", keys_.KeyFinder(table, table.uniques[id.part]), AsField(id.key)});
    case FactKind::kId: return AskForId(id.key);
    case FactKind::kOutcome: return On(common).Add({"GET", keys_.Outcome(id.key)});
    case FactKind::kReferrers: return AskForReferrers(read);
    case FactKind::kMembers: return AskForMembers(read);
    case FactKind::kTotal: break;
  }
  const Grouping& counter = table.counters[id.part];
  if (counter.column && table.columns[*counter.column].type.kind == Kind::kNumeric) {
    On(common).Add({"HGET", keys_.CounterParts(table, counter), id.key});
  }
  AskForTotal(keys_, table, counter, id.key, On(common));
}

void Fetch::AskForTombstone(const FactId& id) {
  const Table& table = model_.tables[id.table];
  On(placement_.ServerOf(table, id.key)).Add({"SISMEMBER", keys_.Tombstones(table), id.key});
}

// The entries on their way may halve or join its bucket, so it asks each that the id could be in.
void Fetch::AskForId(const std::string& id) {
  const uint32_t score = digests_.emplace_back(id).Score();
  const std::string score_text = std::to_string(score);
  const int most_bits = IdBuckets(id_counts_.most).BitsOf(score);
  std::optional<uint32_t> asked;
  for (int bits = IdBuckets(id_counts_.least).BitsOf(score); bits <= most_bits; ++bits) {
    const uint32_t bucket = IdBuckets::Truncated(score, bits);
    if (bucket == asked) continue;
    On(placement_.Servers().common)
        .Add({"ZRANGEBYSCORE", keys_.IdBucket(bucket), score_text, score_text});
    asked = bucket;
  }
}

// Format 1 could remember an id twice, and then the later event counts.
void Fetch::TeachId(const Read& read, const IdDigest& digest, std::span<Reply* const> answers,
                    Facts& facts) const {
  std::optional<uint64_t> seq;
  for (const Reply* answer : answers) {
    for (const Reply& member : answer->elements) seq = std::max(seq, digest.SeqIn(member.text));
  }
  facts.Learn(read, seq ? TextFact(std::to_string(*seq)) : PackedRow());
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

void Fetch::AskForMembers(const Read& read) {
  const Table& table = model_.tables[read.id.table];
  const Grouping& index = table.indexes[read.id.part];
  const std::string name = keys_.Index(table, index, read.id.key);
  const std::string set = index.IsSorted() ? keys_.Unordered(table, index, read.id.key) : name;
  for (const size_t server : ServersOf(placement_.Servers(), table)) {
    if (read.limit == 0) {
      On(server).Add({"SCARD", set});
      if (index.IsSorted()) On(server).Add({"ZCARD", name});
    } else {
      On(server).Add({"SRANDMEMBER", set, std::to_string(read.limit)});
      if (index.IsSorted()) On(server).Add({"ZRANGE", name, "0", std::to_string(read.limit - 1)});
    }
  }
}

std::optional<size_t> Fetch::Teach(std::vector<Replies> replies, Facts& facts) const {
  std::vector<Reply*> answers;
  auto digest = digests_.begin();
  for (size_t i = 0, next = 0; i < reads_.size(); ++i) {
    for (answers.clear(); next < ends_[i]; ++next) {
      answers.push_back(&replies[asked_[next].request][asked_[next].command]);
      if (answers.back()->IsError()) return asked_[next].request;
    }
    if (reads_[i].id.ListsRows()) {
      TeachReferrers(reads_[i], answers, facts);
    } else if (reads_[i].id.kind == FactKind::kId) {
      TeachId(reads_[i], *digest++, answers, facts);
    } else if (reads_[i].id.kind == FactKind::kTombstone) {
      facts.Learn(reads_[i], answers[0]->integer == 1 ? TextFact("") : PackedRow());
    } else if (!TeachFact(reads_[i], answers, facts)) {
      return asked_[next - 1].request;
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
  const bool are_fields =
      read.id.kind == FactKind::kReferrers && model_.foreign_keys[read.id.part].is_collection;
  std::vector<std::string> children;
  bool complete = true;
  for (Reply* answer : answers) {
    complete = complete && answer->elements.size() < read.limit;
    for (Reply& member : answer->elements) {
      // In a ranking, or an index that is ordered by text, its place comes first.
      member.text.erase(0, member.text.find('\0') + 1);
      children.push_back(are_fields ? Keys::RowKeyOfField(table, read.id.key, member.text)
                                    : std::move(member.text));
    }
  }
  facts.LearnReferrers(read, std::move(children), complete);
}

bool Fetch::TeachFact(const Read& read, std::span<Reply* const> answers, Facts& facts) const {
  const bool is_row = read.id.kind == FactKind::kRow;
  const auto given = is_row ? answers.begin() : std::ranges::find_if_not(answers, &Reply::IsNil);
  const Reply& answer = given != answers.end() ? **given : *answers.back();
  if (!answer.IsWhole()) {
    facts.LearnOnlySize(read, answer.Bytes());
  } else if (is_row) {
    auto row = DecodeRow(model_.tables[read.id.table], read.id.key, answer);
    if (!row.ok()) return false;
    if (!*row && answers.size() > 1) facts.LearnTombstone(read.id, answers[1]->integer == 1);
    facts.Learn(read, *std::move(row), answer.Bytes());
  } else {
    facts.Learn(read, answer.IsNil() ? PackedRow() : TextFact(answer.text), answer.Bytes());
  }
  return true;
}

}  // namespace cellsync

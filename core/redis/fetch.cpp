#include "core/redis/fetch.h"

#include "core/model/row_keys.h"
#include "core/redis/row_format.h"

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
  const std::string limit = std::to_string(read.limit);
  if (key.is_collection) {
    On(placement_.ServerOf(table, read.id.key))
        .Add({table.layout == Layout::kMap ? "HRANDFIELD" : "SRANDMEMBER",
              keys_.Row(table, read.id.key), limit});
    return;
  }
  for (const size_t server : ServersOf(placement_.Servers(), table)) {
    On(server).Add({"SRANDMEMBER", keys_.Referrers(key, read.id.key), limit});
  }
}

std::optional<size_t> Fetch::Teach(std::vector<Replies> replies, Facts& facts) const {
  size_t next = 0;
  for (size_t i = 0; i < reads_.size(); ++i) {
    const Read& read = reads_[i];
    const Table& table = model_.tables[read.id.table];
    PackedRow value;
    std::vector<std::string> children;
    bool complete = true;
    for (; next < ends_[i]; ++next) {
      Reply& reply = replies[asked_[next].server][asked_[next].command];
      if (reply.IsError()) return asked_[next].server;
      if (read.id.kind == FactKind::kRow) {
        auto row = DecodeRow(table, read.id.key, reply);
        if (!row.ok()) return asked_[next].server;
        value = *std::move(row);
      } else if (read.id.kind == FactKind::kReferrers) {
        complete = complete && reply.elements.size() < read.limit;
        const bool fields = model_.foreign_keys[read.id.part].is_collection;
        for (Reply& member : reply.elements) {
          children.push_back(fields ? Keys::RowKeyOfField(table, read.id.key, member.text)
                                    : std::move(member.text));
        }
      } else if (!value && !reply.IsNil()) {
        value = TextFact(reply.text);
      }
    }
    if (read.id.kind == FactKind::kReferrers) {
      facts.LearnReferrers(read, std::move(children), complete);
    } else {
      facts.Learn(read, std::move(value));
    }
  }
  return std::nullopt;
}

}  // namespace cellsync

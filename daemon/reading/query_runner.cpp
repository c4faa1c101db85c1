#include "daemon/reading/query_runner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "core/model/row_keys.h"
#include "core/redis/fetch.h"
#include "daemon/reading/sorted_walk.h"

namespace cellsync {
namespace {

using By = Access::By;

size_t BytesOf(const Value& value) { return sizeof(Value) + (value ? value->size() : 0); }

size_t BytesOf(const Row& row) {
  size_t bytes = 0;
  for (const Value& value : row) bytes += BytesOf(value);
  return bytes;
}

class Runner {
 public:
  Runner(CacheReader& reader, const QueryPlan& plan, const Results::Sink& sink)
      : reader_(reader),
        model_(reader.Tables()),
        plan_(plan),
        select_(plan.select),
        access_(plan.access),
        table_(*select_.from[plan.driver].table),
        tested_(select_.NeededColumns(true)),
        kept_(select_.NeededColumns(false)),
        results_(select_, sink) {}

  Task<Status> Run() {
    CO_ASSIGN_OR_RETURN(const bool tallied, co_await ReadTotals());
    if (!tallied) {
      Task<Status> reading = plan_.counts_index ? CountIndex() : ReadEveryBucket();
      CO_RETURN_IF_ERROR(co_await reading);
    }
    results_.Finish();
    co_return OkStatus();
  }

 private:
  // A pass can miss the rows of a bucket that moves under it, so passes are made until each
  // bucket has stood still during one. Their rows are pooled.
  Task<Status> ReadEveryBucket() {
    std::bitset<kBuckets> always_moved;
    always_moved.set();
    while (always_moved.any()) {
      CO_RETURN_IF_ERROR(co_await MakePass());
      always_moved &= reader_.TakeMovedBuckets();
    }
    co_return OkStatus();
  }

  // While a bucket moves, its rows could be counted twice or not at all.
  Task<Status> CountIndex() {
    for (;;) {
      SortedWalk walk(reader_, table_, access_, SortKey());
      CO_ASSIGN_OR_RETURN(const int64_t count, co_await walk.Count());
      if (reader_.TakeMovedBuckets().any()) continue;
      results_.SetTotals(Row(select_.outputs.size(), std::to_string(count)));
      co_return OkStatus();
    }
  }

  Task<Status> MakePass() {
    seen_.clear();
    matches_ = 0;
    if (access_.by == By::kSorted || access_.by == By::kSortedGroups) return WalkIndex();
    return access_.by <= By::kUnique ? LookUp() : List();
  }

  int64_t Wanted() const {
    return access_.follows_order ? std::max<int64_t>(results_.End() - matches_, 0)
                                 : results_.Wanted();
  }

  std::string Identity(const Row& row) const {
    std::string identity;
    for (const Select::From& from : select_.from) {
      for (const size_t column : from.table->key)
        identity += row[from.first_column + column].value_or("") + '\0';
    }
    return identity;
  }

  Task<StatusOr<bool>> ReadTotals() {
    if (plan_.tallied.empty()) co_return false;
    const Keys keys(model_);
    Commands ask;
    for (const Tallied& tallied : plan_.tallied) {
      if (tallied.counter == nullptr) {
        ask.Add({"GET", keys.Count(table_)});
      } else {
        AskForTotal(keys, table_, *tallied.counter, tallied.group, ask);
      }
    }
    CO_ASSIGN_OR_RETURN(const Replies replies, co_await reader_.Ask(reader_.Servers().common, ask));
    Row totals;
    for (size_t i = 0; i < replies.size(); ++i) {
      if (replies[i].IsNil() && select_.outputs[i].what == Select::Output::What::kSum)
        co_return false;
      totals.emplace_back(replies[i].IsNil() ? "0" : replies[i].text);
    }
    results_.SetTotals(std::move(totals));
    co_return true;
  }

  Task<StatusOr<Candidates>> KeysOf(const Table& table, const Unique* unique,
                                    std::vector<std::string> values) {
    Candidates found;
    if (unique == nullptr) {
      found.keys = std::move(values);
      co_return found;
    }
    CO_ASSIGN_OR_RETURN(const auto owners, co_await reader_.Owners(table, *unique, values));
    for (const Value& owner : owners) {
      if (owner) found.keys.push_back(*owner);
    }
    co_return found;
  }

  Task<Status> LookUp() {
    CO_ASSIGN_OR_RETURN(const Candidates found,
                        co_await KeysOf(table_, access_.unique, access_.values));
    const Status status = co_await Take(found);
    co_return status;
  }

  Task<Status> List() {
    Listing listing(reader_, table_);
    if (access_.by == By::kScan) listing.AddWholeTable();
    if (access_.by == By::kReference)
      CO_RETURN_IF_ERROR(co_await listing.AddReferrers(*access_.foreign_key, access_.values));
    for (const std::string& group : access_.values) {
      if (access_.by == By::kGroups)
        listing.AddSet(Keys(model_).Index(table_, *access_.index, group));
    }
    while (!listing.Done() && Wanted() > 0) {
      CO_ASSIGN_OR_RETURN(const Candidates found, co_await listing.Next());
      CO_RETURN_IF_ERROR(co_await Take(found));
    }
    co_return OkStatus();
  }

  // Reads no more rows than are still wanted, but more each time that a filter leaves it short.
  size_t NextBatchSize() const {
    return std::min(std::max(static_cast<size_t>(Wanted()), seen_.size()),
                    CacheReader::kRowsAtOnce);
  }

  Task<Status> WalkIndex() {
    SortKey direction = access_.follows_order ? select_.order[0] : SortKey();
    if (access_.index->IsRanking()) direction = {.descending = access_.backwards};
    SortedWalk walk(reader_, table_, access_, direction);
    Candidates batch;
    while (Wanted() > 0) {
      CO_ASSIGN_OR_RETURN(SortedWalk::Tie tie, co_await walk.Next(NextBatchSize()));
      if (tie.rows.keys.empty()) break;
      // A tie that its keys alone can order may be cut anywhere. Any other is read whole.
      const bool can_cut = !access_.follows_order || (tie.exact && KeysBreakTies());
      for (const size_t i : can_cut ? InOrder(tie.rows.keys) : Numbers(tie.rows.keys.size())) {
        batch.Add(std::move(tie.rows.keys[i]), tie.rows.servers[i].value_or(0));
        if (access_.has_columns) batch.rows.push_back(std::move(tie.rows.rows[i]));
        if (can_cut && batch.keys.size() >= NextBatchSize())
          CO_RETURN_IF_ERROR(co_await TakeAndClear(batch));
        if (Wanted() == 0) break;
      }
      if (batch.keys.size() >= NextBatchSize()) CO_RETURN_IF_ERROR(co_await TakeAndClear(batch));
    }
    const Status status = co_await TakeAndClear(batch);
    co_return status;
  }

  bool KeysBreakTies() const {
    return plan_.join == nullptr && select_.order[0].column == access_.index->column &&
           std::all_of(select_.order.begin() + 1, select_.order.end(),
                       [&](const SortKey& key) { return table_.IsKey(key.column); });
  }

  static std::vector<size_t> Numbers(size_t count) {
    std::vector<size_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  std::vector<size_t> InOrder(const std::vector<std::string>& keys) const {
    std::vector<size_t> order = Numbers(keys.size());
    if (!access_.follows_order || keys.size() == 1) return order;
    std::vector<Row> rows;
    rows.reserve(keys.size());
    for (const std::string& key : keys)
      rows.push_back(KeyColumns(table_, key).value_or(Row(table_.columns.size())));
    std::ranges::sort(order,
                      [&](size_t a, size_t b) { return select_.Precedes(rows[a], rows[b]); });
    return order;
  }

  Task<Status> TakeAndClear(Candidates& batch) {
    Candidates taken = std::exchange(batch, {});
    std::vector<Row> rows;
    for (size_t i = 0; i < taken.rows.size(); ++i) {
      if (seen_.insert(taken.keys[i]).second) rows.push_back(std::move(taken.rows[i]));
    }
    Task<Status> taking = access_.has_columns ? TakeRows(rows) : Take(taken);
    const Status status = co_await taking;
    co_return status;
  }

  // Reads candidates from `next` on, which it moves, until their rows take `enough_bytes`.
  Task<StatusOr<std::vector<Row>>> Read(const Select::From& from, const Candidates& candidates,
                                        size_t& next, size_t enough_bytes, TextSet& seen) {
    std::vector<Row> rows;
    for (size_t bytes = 0; next < candidates.keys.size() && bytes < enough_bytes;) {
      const auto keys = std::span(candidates.keys).subspan(next);
      const auto hints =
          std::span(candidates.servers).subspan(std::min(next, candidates.servers.size()));
      CO_ASSIGN_OR_RETURN(const auto found, co_await reader_.Rows(*from.table, keys, hints));
      next += found.size();
      for (size_t i = 0; i < found.size(); ++i) {
        if (!found[i] || !seen.insert(keys[i]).second) continue;
        bytes += found[i].Bytes();
        Row& row = rows.emplace_back(found[i].Size());
        for (size_t column = 0; column < row.size(); ++column) {
          if (tested_[from.first_column + column]) row[column] = found[i][column];
        }
      }
    }
    co_return rows;
  }

  Task<Status> Take(const Candidates& candidates) {
    for (size_t next = 0; next < candidates.keys.size();) {
      CO_ASSIGN_OR_RETURN(std::vector<Row> rows,
                          co_await Read(select_.from[plan_.driver], candidates, next,
                                        ReadPace::kRoundBytes, seen_));
      CO_RETURN_IF_ERROR(co_await TakeRows(rows));
    }
    co_return OkStatus();
  }

  Task<Status> TakeRows(std::vector<Row>& rows) {
    if (plan_.join != nullptr) {
      CO_ASSIGN_OR_RETURN(rows, co_await Join(rows));
    }
    CO_RETURN_IF_ERROR(results_.Filter(rows));
    matches_ += std::ssize(rows);
    std::erase_if(rows, [&](const Row& row) { return !pooled_.insert(Identity(row)).second; });
    for (Row& row : rows) {
      for (size_t column = 0; column < row.size(); ++column) {
        if (!kept_[column]) row[column].reset();
      }
    }
    CO_RETURN_IF_ERROR(reader_.Spend(OutputBytes(rows)));
    results_.Add(std::move(rows));
    co_return OkStatus();
  }

  size_t OutputBytes(const std::vector<Row>& rows) const {
    size_t bytes = 0;
    for (const Select::Output& output : select_.outputs) {
      if (output.what != Select::Output::What::kColumn) continue;
      for (const Row& row : rows) bytes += BytesOf(row[output.column]);
    }
    return bytes;
  }

  Value JoinValue(const Row& row, bool of_child) const {
    return of_child ? Reference(model_, *plan_.join, row) : Referent(model_, *plan_.join, row);
  }

  Task<StatusOr<Candidates>> FindPartners(const Table& other,
                                          const std::vector<std::string>& values) {
    const ForeignKey& key = *plan_.join;
    if (plan_.driver_is_child) {
      const Unique* unique = key.parent_unique ? &other.uniques[*key.parent_unique] : nullptr;
      auto parents = co_await KeysOf(other, unique, values);
      co_return parents;
    }
    Listing listing(reader_, other);
    CO_RETURN_IF_ERROR(co_await listing.AddReferrers(key, values));
    auto children = co_await listing.Rest();
    co_return children;
  }

  Task<StatusOr<std::vector<Row>>> Join(const std::vector<Row>& rows) {
    std::map<std::string, std::vector<const Row*>> by_value;
    for (const Row& row : rows) {
      if (const Value value = JoinValue(row, plan_.driver_is_child))
        by_value[*value].push_back(&row);
    }
    std::vector<std::string> values;
    values.reserve(by_value.size());
    for (const auto& item : by_value) values.push_back(item.first);
    const Select::From& other = select_.from[1 - plan_.driver];
    CO_ASSIGN_OR_RETURN(const Candidates candidates, co_await FindPartners(*other.table, values));
    TextSet seen;
    size_t next = 0;
    CO_ASSIGN_OR_RETURN(const std::vector<Row> partners,
                        co_await Read(other, candidates, next, SIZE_MAX, seen));
    std::vector<Row> joined;
    for (const Row& partner : partners) {
      for (const Row* row : by_value[JoinValue(partner, !plan_.driver_is_child).value_or("")]) {
        CO_RETURN_IF_ERROR(reader_.Spend(BytesOf(*row) + BytesOf(partner)));
        Row& both = joined.emplace_back(plan_.driver == 0 ? *row : partner);
        const Row& second = plan_.driver == 0 ? partner : *row;
        both.insert(both.end(), second.begin(), second.end());
      }
    }
    co_return joined;
  }

  CacheReader& reader_;
  const Model& model_;
  const QueryPlan& plan_;
  const Select& select_;
  const Access& access_;
  const Table& table_;
  const std::vector<bool> tested_;
  const std::vector<bool> kept_;
  Results results_;
  TextSet pooled_;
  // Of this pass. A page can repeat a key, and a row can be in several groups.
  TextSet seen_;
  int64_t matches_ = 0;
};

}  // namespace

Task<Status> RunQuery(CacheReader& reader, const QueryPlan& plan, const Results::Sink& sink) {
  Runner runner(reader, plan, sink);
  const Status status = co_await runner.Run();
  co_return status;
}

}  // namespace cellsync

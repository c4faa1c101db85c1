// The SQL that finds a table's rows by many values at once, each through an index.
#pragma once

#include <span>

#include "connectors/postgres/sql.h"
#include "core/plan/fact_id.h"

namespace cellsync {

struct SearchLimits {
  std::optional<size_t> rows_of_each{};
  std::optional<size_t> rows{};
  std::optional<size_t> bytes{};  // It ends with the row that takes it past this.
};

class RowSearch {
 public:
  static RowSearch ByKey(const Table& table);
  static RowSearch ByFamily(const Table& table);
  // For a row, a unique value, the referrers of a foreign key, or an index's group and perhaps
  // more.
  static RowSearch Like(const Model& model, const FactId& id);

  // `texts` are spelt as row keys are, and one that the type cannot hold finds nothing. The query
  // gives the columns in the text that cellsync keeps them in, and then the place of the text that
  // found the row, from 0. Its rows are in that order. It needs UTC.
  std::string Query(std::span<const std::string> texts, const SearchLimits& limits = {}) const;
  // The rows that follow `last` in the order of the key, or the first ones, each with a place of 0.
  static std::string After(const Table& table, const Row& last, const SearchLimits& limits);
  // The same with NULL in all columns but the key's.
  RowSearch ForKeys() const;

  // PostgreSQL takes "a" for the citext key "A", which in Redis is another row.
  bool IsOtherSpelling(const Row& found, std::string_view text) const;
  bool FindsOneEach() const { return finds_one_each_; }

 private:
  struct Part {
    size_t column = 0;
    const Column* like = nullptr;  // Whose type the value has.
    bool lower = false;
  };

  RowSearch(const Table& table, const Columns& columns);
  std::string Test(size_t number, std::span<const std::string> texts) const;
  std::string Arrays(std::span<const std::string> texts) const;

  const Table* table_;
  std::vector<Part> parts_;
  std::string predicate_;
  bool nulls_equal_ = false;
  bool finds_one_each_ = false;
  bool only_keys_ = false;
};

// Takes the place off a row of such a query.
size_t TakePlace(Row& row);

// Begins the transaction for such queries.
Status BeginSearching(Sql& sql);

}  // namespace cellsync

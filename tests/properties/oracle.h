// PostgreSQL as the judge of what a value or an expression means.
#pragma once

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <random>

#include "connectors/postgres/session.h"
#include "core/base/errors.h"
#include "core/values/sqlstate.h"
#include "core/values/type.h"

namespace cellsync {

using Dice = std::mt19937_64;

inline size_t Below(Dice& dice, size_t limit) { return dice() % limit; }

inline std::string Pick(Dice& dice, const std::vector<std::string>& choices) {
  return choices[Below(dice, choices.size())];
}

class Oracle {
 public:
  Oracle() {
    const char* url = std::getenv("CELLSYNC_POSTGRES");
    const auto info = ReadPostgresUrl(url != nullptr ? url : "CELLSYNC_POSTGRES is not set");
    if (!info)
      throw std::runtime_error("these tests need a stack's addresses in their environment");
    if (const std::string error = session_.Connect(info->options); !error.empty())
      throw std::runtime_error(error);
    Must("SET timezone = 'UTC'");
  }

  void Must(const std::string& sql) {
    if (const auto result = Ask(sql); !result.ok())
      throw std::runtime_error(result.status().ToString());
  }

  // Invalid if PostgreSQL refuses the data. Any other error fails the test.
  StatusOr<Value> Ask(const std::string& sql, const std::vector<std::string>& parameters = {}) {
    const SqlResult result = session_.Execute(sql, parameters);
    if (result.error.empty()) return result.rows.empty() ? Value() : result.rows[0][0];
    if (!result.state.starts_with("22")) throw std::runtime_error(result.error);
    return WithSqlstate(result.state, Invalid("{}", result.error));
  }

 private:
  Session session_;
};

// The error's SQLSTATE, "NULL" or the value, so that two results can be compared and shown.
template <typename T>
std::string Shown(const StatusOr<T>& result) {
  return result.ok() ? "=" + Value(*result).value_or("NULL")
                     : "error " + SqlstateOf(result.status());
}

// Runs `property` on dice that RapidCheck seeds. RC_PARAMS can set another seed or more cases.
template <typename Property>
void CheckWithDice(Property property) {
  setenv("RC_PARAMS", "seed=1 max_success=1500 noshrink=1", 0);
  EXPECT_TRUE(rc::check([&] {
    Dice dice(*rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
    property(dice);
  }));
}

}  // namespace cellsync

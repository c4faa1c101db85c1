// A user's SQL or PL/pgSQL function, compiled into steps. It is called a routine here, to tell it
// from the built-in functions of core/sql.
#pragma once

#include <deque>

#include "core/routines/query.h"

namespace cellsync::routine {

struct Routine;

// What a volatile routine may do to tables. Inside a statement that reads or writes them itself, it
// would see half of that statement's work, or hide its own from it.
enum class Reach : uint8_t { kNone, kReads, kWrites };

struct CallSite {
  const Routine* routine = nullptr;
  std::vector<std::optional<Expression>> arguments{};  // Unset: the default.
  Reach reach = Reach::kWrites;
  bool is_certain = true;  // Whether it is called does not hang on a plan of PostgreSQL's.
  size_t field = 0;        // The one of a row that the expression gives.
  std::optional<size_t> first_slot{};  // If set, the call also leaves its whole row there.
};

struct Subquery {
  enum class Gives : uint8_t { kValue, kExists, kArray };
  Gives gives = Gives::kValue;
  Query query{};
};

struct RandomNumber {};

// What an expression's kOutside stands for.
using Outside = std::variant<CallSite, Subquery, RandomNumber>;

// A record's fields follow from its last assignment. Each shape has slots of its own, and one more
// slot says which shape the record has.
struct Shape {
  size_t slot = 0;
  std::string name{};
  bool operator==(const Shape&) const = default;
};

// Where a row goes.
struct Targets {
  std::vector<size_t> slots{};
  std::vector<size_t> not_null{};
  std::vector<Shape> shapes{};
};

// The actions of steps.
struct LeaveToPostgres {};
struct Assign {
  std::vector<Expression> values{};
  Targets targets{};
};
struct If {
  Expression condition;
};
struct Block {
  bool catches_errors = false;
};
struct Loop {};
struct CountedLoop {
  size_t slot = 0;
  Expression first{};
  Expression last{};
  Expression stride{};
  bool descends = false;
};
struct RowLoop {
  Statement statement;
  Targets targets;
  bool is_over_array = false;
};
// EXIT or CONTINUE.
struct Jump {
  size_t depth = 0;  // Of the block or the loop.
  bool continues = false;
};
struct RunSql {
  enum class Use : uint8_t { kNone, kFirstRow, kOnlyRow, kResults };
  Statement statement;
  Use use = Use::kNone;
  Targets targets{};
};
struct Raise {
  bool is_error = true;
  std::string sqlstate{};
  std::optional<Expression> code{};   // A SQLSTATE, or the name of one.
  std::vector<Expression> message{};  // Its parts.
  std::optional<Expression> constraint{};
  std::vector<Expression> options{};  // None of these may be NULL.
};
struct Return {
  std::optional<std::vector<Expression>> row{};
  bool goes_on = false;
};

using Action = std::variant<LeaveToPostgres, Assign, If, Block, Loop, CountedLoop, RowLoop, Jump,
                            RunSql, Raise, Return>;

struct Step {
  Action action{};
  int line = 0;
  size_t depth = 0;            // Of a block or a loop: how many are around it.
  std::vector<Shape> needs{};  // It is compiled for these.
  std::vector<Step> body{};
  std::vector<Step> otherwise{};
};

// What `explain` shows.
struct Note {
  int line = 0;  // 0: the routine as a whole.
  std::string why{};
};

// Its slots start with its parameters, FOUND and ROW_COUNT.
struct Routine {
  std::string name;
  std::vector<Type> parameters{};
  std::vector<std::optional<Expression>> defaults{};
  std::vector<Column> results{};  // None for void.
  bool is_volatile = true;
  bool is_strict = false;
  bool is_sql = false;
  bool returns_row = false;
  bool returns_set = false;

  std::vector<Step> steps{};
  std::vector<Outside> outsides{};
  std::vector<bool> is_read{};  // For each slot. A column that nothing reads is not copied.
  // Rows that it is likely to read, whose keys follow from its parameters alone.
  std::vector<TableAccess> foreseen{};
  std::vector<Note> notes{};
  bool always_hands_over = false;

  size_t FoundSlot() const { return parameters.size(); }
  size_t RowCountSlot() const { return parameters.size() + 1; }
};

struct Library {
  std::deque<Routine> routines;
  std::vector<const Routine*> listed;  // As Model::functions. Null for one that cannot be called.
  bool uses_random = false;
};

}  // namespace cellsync::routine

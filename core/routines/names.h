// The variables and the columns that are in scope at some point of a routine.
#pragma once

#include <list>

#include "core/routines/linker.h"

namespace cellsync::routine {

struct Field {
  std::string name;
  Expression value;
  bool has_domain = false;
};
using Fields = std::vector<Field>;

struct Variable {
  enum class Form : uint8_t { kScalar, kRow, kRecord };

  Form form = Form::kScalar;
  Fields fields{};  // A scalar has one. A record has those of its last assignment so far.
  Shape shape{};    // Not of a scalar.
  bool not_null = false;
};

// What an item of FROM is called, and what it has.
struct Range {
  std::string alias;
  Fields fields{};
  std::vector<std::string> uncached{};  // Columns that only PostgreSQL has.
  std::vector<std::string> merged{};  // By USING, so that the other side's column stands for them.
  bool is_scalar = false;             // Its alias alone is its one column.
  bool is_outer = false;
  bool is_hidden = false;
};

class Names {
 public:
  // What a name means that is both a variable and a column.
  enum class Winner : uint8_t { kNeither, kColumn, kVariable };

  void OpenBlock(std::string label) { blocks_.push_back({.label = std::move(label)}); }
  void CloseBlock() { blocks_.pop_back(); }
  void Declare(const std::string& name, std::shared_ptr<Variable> variable) {
    blocks_.back().variables[name] = std::move(variable);
  }
  // `name` is the variable's, perhaps after its block's label. Null if there is none.
  std::shared_ptr<Variable> FindVariable(const Name& name) const;
  // A scalar, or a field of a row. Gives the variable that has it.
  std::pair<std::shared_ptr<Variable>, const Field*> FindField(const Name& name) const;

  // The ranges of the queries that are being compiled, the innermost last.
  std::list<std::vector<Range>> levels;

  StatusOr<Field> Resolve(const Name& name);
  // The fields of a row, a record or a range that `name` stands for as a whole, if it does.
  StatusOr<std::optional<Fields>> ResolveRow(const Name& name);
  // For `*` and `name.*`.
  StatusOr<Fields> Expand(const Name& name);

  Winner winner = Winner::kNeither;
  std::vector<Shape> needs;  // Of the records that have been resolved.

 private:
  struct Block {
    std::string label;
    std::map<std::string, std::shared_ptr<Variable>> variables{};
  };

  const Range* FindRange(const std::string& alias) const;
  StatusOr<const Field*> FindColumn(const Name& name) const;
  StatusOr<Fields> FieldsOf(const Name& name, const Variable& variable);

  std::vector<Block> blocks_;
};

}  // namespace cellsync::routine

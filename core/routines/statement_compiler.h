#pragma once

#include "core/routines/builder.h"

namespace cellsync::routine {

struct CompiledStatement {
  Statement statement;
  Fields fields{};  // Of the select list, or of RETURNING.
  bool has_rows = true;

  // One for each of `fields`, to be cast to what takes them.
  std::vector<Expression>& Outputs();
};

// SELECT, INSERT, UPDATE or DELETE.
StatusOr<CompiledStatement> CompileStatement(Builder& builder, const SqlNode& node);
StatusOr<CompiledStatement> CompileStatement(Builder& builder, const std::string& sql);

}  // namespace cellsync::routine

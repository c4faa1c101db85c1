// The commands for common's remembered ids. It follows one server, in order.
#pragma once

#include <span>

#include "core/journal/parts.h"
#include "core/keyspace/id_records.h"
#include "core/keyspace/keys.h"
#include "core/resp/commands.h"

namespace cellsync {

class IdWriter {
 public:
  // `count` is how many ids the server has.
  IdWriter(const Model& model, uint64_t count) : keys_(model.prefix), count_(count) {}

  void WritePart(const Part& part, Commands& commands);
  // For a rebuild.
  void Load(std::span<const Remembered> outcomes, Commands& commands);
  uint64_t Count() const { return count_; }

 private:
  void Forget(std::span<const Remembered* const> expired, Commands& commands);
  void Recount(uint64_t count, Commands& commands);
  void AddRecord(const Remembered& outcome, Commands& commands) const;

  const OwnKeys keys_;
  uint64_t count_;
};

}  // namespace cellsync

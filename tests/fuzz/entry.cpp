// Whatever decodes as an entry can be turned into Redis commands and SQL statements.
#include "core/flush/condense.h"
#include "core/flush/schedule.h"
#include "core/journal/chain.h"
#include "core/journal/codec.h"
#include "core/redis/id_writer.h"
#include "core/redis/writer.h"
#include "tests/fuzz/every_type.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace cellsync;
  const google::protobuf::LogSilencer silence;
  const Model& model = ModelOfEveryType();
  Chain chain(model, {.offset = 0});
  Require(chain.Feed({.offset = 0, .bytes = ClaimRecord(0, 0)}).ok());
  chain.Feed({.offset = 1, .bytes = {data, size}}).IgnoreError();

  auto entry = DecodeEntry(model, {data, size});
  if (!entry.ok()) return 0;
  const Topology topology{.cells = {{"1", {}}}};
  const Placement placement(topology, DealBuckets({"1"}));
  IdWriter ids(model, 0);
  Commands commands;
  for (const Part& part : PartsOf(*entry)) {
    if (topology.CanApply(entry->move)) Writer(model, placement).WritePart(part);
    ids.WritePart(part, commands);
  }
  Dirty dirty(model, {});
  dirty.Add({.from = {}, .to = {}, .entry = std::make_shared<const Entry>(*std::move(entry))});
  const Flush flush = dirty.Take();
  Schedule(model, Condensed(model, flush.writes).value_or(flush.writes));
  return 0;
}

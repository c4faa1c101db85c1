// Each line is an event. Whatever they are, they are planned, and their entry decodes to itself.
#include "core/journal/codec.h"
#include "core/redis/writer.h"
#include "tests/fuzz/every_type.h"
#include "tests/unit/planning.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace cellsync;
  const Model& model = ModelOfEveryType();
  const auto lines = Split({data, size}, '\n');
  const Entry entry = Planning(model).Plan({lines.begin(), lines.end()});
  const std::string bytes = EncodeEntry(model, entry, 0);
  Require(EncodeEntry(model, DecodeEntry(model, bytes).value(), 0) == bytes);
  JsonParser parser;
  for (const Remembered& remembered : entry.outcomes)
    Require(parser.Parse(remembered.outcome).ok());
  const Topology topology{.cells = {{"1", {}}}};
  const Placement placement(topology, DealBuckets({"1"}));
  for (const Part& part : PartsOf(entry)) Writer(model, placement).WritePart(part);
  return 0;
}

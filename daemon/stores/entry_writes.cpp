#include "daemon/stores/entry_writes.h"

#include "core/redis/writer.h"

namespace cellsync {

void AddPartWrites(const Model& model, const Placement& placement, const Part& part, IdWriter* ids,
                   EntryWrites& writes) {
  Writer writer(model, placement);
  writer.WritePart(part);
  std::vector<Commands> commands = writer.Finish();
  if (ids != nullptr) ids->WritePart(part, commands[placement.Servers().common]);
  for (size_t server = 0; server < commands.size(); ++server)
    writes[server][part.number].commands = std::move(commands[server]);
}

}  // namespace cellsync

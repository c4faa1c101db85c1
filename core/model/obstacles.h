// What the catalog has on a table, besides columns, indexes, CHECKs and its own foreign keys.
#pragma once

#include "core/model/schema.pb.h"

namespace cellsync {

enum class ObstacleKind : uint8_t { kOther, kTrigger, kSubscription };

// Stored schemas have only these words for it, so they are part of the stored format.
inline ObstacleKind KindOf(const schema::Obstacle& obstacle) {
  if (obstacle.what() == "a trigger") return ObstacleKind::kTrigger;
  if (obstacle.what().starts_with("a subscription")) return ObstacleKind::kSubscription;
  return ObstacleKind::kOther;
}

}  // namespace cellsync

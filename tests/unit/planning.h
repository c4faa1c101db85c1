#pragma once

#include <random>
#include <string>
#include <vector>

#include "core/events/parse.h"
#include "core/plan/planner.h"
#include "tests/unit/models.h"

namespace cellsync {

// Plans events on a model whose tables start empty.
class Planning {
 public:
  explicit Planning(const Model& model = SmallModel(), size_t batch_ops = 100'000)
      : model_(model),
        planner_(model, {.topics = {"events"}, .batch_ops = batch_ops, .random = std::mt19937_64()},
                 {.cursors = {}, .sequences = std::vector<int64_t>(model.sequences.size())}) {}

  // `keys` are the hashes of the events' Kafka keys, as far as they have any.
  Entry Plan(const std::vector<std::string>& events, std::vector<uint64_t> keys = {}) {
    keys.resize(events.size());
    for (size_t i = 0; i < events.size(); ++i)
      planner_.Add(ParseEvent(model_, parser_,
                              {.offset = offset_++, .key_hash = keys[i], .payload = events[i]}));
    planner_.Begin(0, part_weight);
    planner_.SetTime(absl::UnixEpoch());
    rounds_ = 0;
    for (auto reads = planner_.Advance(); !reads.empty(); reads = planner_.Advance(), ++rounds_) {
      for (const Read& read : reads) {
        if (read.id.ListsRows()) {
          planner_.Known().LearnReferrers(read, {}, true);
        } else {
          planner_.Known().Learn(read, {});
        }
      }
    }
    return planner_.Finish().value_or(Entry());
  }

  void Forget(std::vector<Remembered> expired) { planner_.Ids().Forget(std::move(expired)); }

  HeldEvents& Held() { return planner_.Held(); }
  // How often the last batch asked for facts.
  int Rounds() const { return rounds_; }

  size_t part_weight = 1'000'000;

 private:
  const Model& model_;
  JsonParser parser_;
  Planner planner_;
  int64_t offset_ = 0;
  int rounds_ = 0;
};

}  // namespace cellsync

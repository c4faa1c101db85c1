#include "tests/fakes/fake_kafka.h"

#include <algorithm>
#include <utility>

namespace cellsync {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(250);

using Offsets = StatusOr<std::vector<int64_t>>;

}  // namespace

// One append can fail while the next lands, and a success can carry a false offset.
class FakeKafka::FakeProducer final : public Producer {
 public:
  FakeProducer(FakeKafka& kafka, Process& process, Scope& scope, std::string topic)
      : kafka_(kafka), wire_(process, scope, kafka.up), topic_(std::move(topic)) {}

  Future<StatusOr<int64_t>> Send(std::string_view bytes) override {
    return wire_.Call<StatusOr<int64_t>>(
        bytes, [&kafka = kafka_, topic = topic_, record = std::string(bytes)] {
          const int64_t offset = kafka.Append(topic, 0, record);
          return kafka.world_.Fault(4) ? offset + 1 : offset;
        });
  }

 private:
  FakeKafka& kafka_;
  Wire wire_;
  const std::string topic_;
};

class FakeKafka::FakeConsumer final : public Consumer {
 public:
  FakeConsumer(FakeKafka& kafka, std::vector<std::string> names)
      : kafka_(kafka), names_(std::move(names)) {
    kafka.consumers_.push_back(arrivals_);
  }

  Status Assign(size_t topic, int32_t partition, int64_t offset) override {
    if (places_.empty()) truncations_ = kafka_.truncations_;
    places_.push_back({.topic = topic, .partition = partition, .first = offset, .next = offset});
    return OkStatus();
  }

  bool HasDoubt() const override {
    return truncations_ != kafka_.truncations_ || kafka_.world_.Fault();
  }

  Status Unassign() override {
    places_.clear();
    return OkStatus();
  }

  StatusOr<std::vector<EventRecord>> Poll(size_t most) override {
    std::vector<EventRecord> records;
    if (!kafka_.up) return records;
    std::ranges::rotate(
        places_, places_.begin() + static_cast<ptrdiff_t>(kafka_.world_.Below(places_.size())));
    for (Place& place : places_) {
      const Log& log = kafka_.topics.at(names_[place.topic]).at(place.partition);
      if (place.next < log.start || place.next > std::ssize(log.records))
        return Surprise("the offset is out of range");
      if (place.next > std::max(place.first, log.start) && kafka_.world_.Fault(4)) --place.next;
      for (; records.size() < most && place.next < std::ssize(log.records); ++place.next) {
        const auto& [bytes, time, key_hash] = log.records[place.next];
        records.push_back({.topic = place.topic,
                           .partition = place.partition,
                           .offset = place.next,
                           .published_ms = absl::ToUnixMillis(time),
                           .key_hash = key_hash,
                           .payload = bytes});
      }
      if (records.size() < most && std::exchange(place.end_told, place.next) != place.next) {
        records.push_back({.topic = place.topic,
                           .partition = place.partition,
                           .offset = place.next,
                           .marks_end = true});
      }
    }
    return records;
  }

  Signal& Arrivals() override { return *arrivals_; }

 private:
  struct Place {
    size_t topic;
    int32_t partition;
    int64_t first;
    int64_t next;
    int64_t end_told = -1;
  };

  FakeKafka& kafka_;
  const std::vector<std::string> names_;
  std::vector<Place> places_;
  int truncations_ = 0;  // When the partitions were assigned.
  std::shared_ptr<Signal> arrivals_ = std::make_shared<Signal>();
};

class FakeKafka::FakeCluster final : public Cluster {
 public:
  FakeCluster(FakeKafka& kafka, Process& process, Scope& scope)
      : kafka_(kafka), wire_(process, scope, kafka.up) {}

  Task<Offsets> Starts(std::string topic) override {
    return OffsetsAt(std::move(topic), absl::InfinitePast());
  }
  Task<Offsets> Ends(std::string topic) override {
    return OffsetsAt(std::move(topic), absl::InfiniteFuture());
  }

  Task<Offsets> OffsetsAt(std::string topic, absl::Time time) override {
    return wire_.Ask<Offsets>(topic, [&kafka = kafka_, topic, time]() -> Offsets {
      if (!kafka.topics.contains(topic)) return Unsafe("Kafka has no topic {}", topic);
      std::vector<int64_t> offsets;
      for (const Log& log : kafka.topics[topic]) {
        const auto first = std::ranges::lower_bound(log.records, time, {}, &Log::Record::time);
        offsets.push_back(std::max(log.start, first - log.records.begin()));
      }
      return offsets;
    });
  }

  Task<StatusOr<TopicSettings>> Describe(std::string topic) override {
    return wire_.Ask<StatusOr<TopicSettings>>(
        topic, [] { return TopicSettings{{"cleanup.policy", "delete"}}; });
  }

  Task<Status> Trim(std::string topic, int64_t offset) override {
    return wire_.Ask<Status>("trim", [&log = kafka_.topics.at(topic).at(0), offset] {
      log.start = std::max(log.start, offset);
      return OkStatus();
    });
  }

 private:
  FakeKafka& kafka_;
  Wire wire_;
};

int64_t FakeKafka::Append(const std::string& topic, size_t partition, std::string bytes,
                          uint64_t key_hash) {
  auto& records = topics.at(topic).at(partition).records;
  records.push_back({.bytes = std::move(bytes), .time = world_.Now(), .key_hash = key_hash});
  world_.At(world_.Latency(), [this] { WakeConsumers(); });
  return std::ssize(records) - 1;
}

void FakeKafka::Truncate(const std::string& topic, size_t partition, size_t end) {
  topics.at(topic).at(partition).records.resize(end);
  ++truncations_;
}

void FakeKafka::WakeConsumers() {
  std::erase_if(consumers_, [](const auto& consumer) { return consumer.expired(); });
  for (const auto& consumer : consumers_) consumer.lock()->Notify();
}

void FakeKafka::Tick() {
  world_.At(kTick, [this] { Tick(); });
  WakeConsumers();
}

std::unique_ptr<Producer> FakeKafka::NewProducer(Process& process, Scope& scope,
                                                 const std::string& topic) {
  return std::make_unique<FakeProducer>(*this, process, scope, topic);
}

std::unique_ptr<Consumer> FakeKafka::NewConsumer(std::vector<std::string> names) {
  return std::make_unique<FakeConsumer>(*this, std::move(names));
}

std::unique_ptr<Cluster> FakeKafka::NewCluster(Process& process, Scope& scope) {
  return std::make_unique<FakeCluster>(*this, process, scope);
}

}  // namespace cellsync

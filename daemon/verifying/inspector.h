// Compares one Redis server with what it should hold: first that all of that is there, and then
// that nothing else is.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/verifying/suspects.h"

namespace cellsync {

class Inspector {
 public:
  struct Expected {
    Atom atom;
    std::string value;
  };

  Inspector(Follower& follower, const Model& model, const Position& snapshot, Suspects& suspects)
      : follower_(follower), keys_(model), snapshot_(snapshot), suspects_(suspects) {}

  // `rows` are hashes that `atoms` has every field of.
  Task<Status> Expect(std::vector<Expected> atoms, const TextSet& rows, bool from_sequences);
  Task<Status> FindStrays();

 private:
  Task<StatusOr<Replies>> Read(const Commands& reads);
  void Suspect(Atom atom, Value expected, Value found, bool from_sequence = false);
  void CompareRow(const std::string& key, std::map<std::string, std::string> fields, Reply reply);
  bool WasExpected(const Atom& atom) const;
  Task<Status> InspectKeys(std::vector<std::string> names);

  Follower& follower_;
  const Keys keys_;
  const Position snapshot_;
  Suspects& suspects_;
  Position::Reach read_at_;
  // Hashes, since the atoms themselves would be a second copy of the server. A row counts as one.
  std::vector<uint64_t> expected_;
};

}  // namespace cellsync

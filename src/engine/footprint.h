#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/loaded_model.h"

namespace wick {

/// What a model is and will take, found by a dry run that loads nothing.
struct Footprint {
  /// Checks every tensor's name, shape and dtype, that none is left over, that the model divides
  /// among any ranks, and that its steps can be captured.
  static Footprint of(const ModelBuilder& build, const Weights& weights);

  /// What a forward of that many tokens reads of the weights, if they choose experts evenly, and
  /// how much of that is in host memory.
  std::int64_t streamed_bytes(std::int64_t tokens = 1) const;
  std::int64_t streamed_host_bytes(std::int64_t tokens = 1) const;
  /// What the host's weights take of the device as they stream through it.
  std::int64_t streaming_bytes() const;
  /// Counts a group among the host's.
  void leave_on_host(MovableWeights& group);

  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  /// The longest sequence that it was made for, and the longest that it has positions for.
  std::int64_t context = 0;
  std::int64_t max_context = 0;
  std::optional<Model::Source> source;
  std::int64_t adapters = 0;
  /// The whole shapes of its tensors, by their paths.
  std::map<std::string, Shape, std::less<>> shapes;
  CacheShape cache;
  /// Whether it can verify drafts, for which any recurrent state is stored token by token.
  bool verifies = false;

  /// On the device, and left in host memory.
  std::int64_t weight_bytes = 0;
  std::int64_t host_bytes = 0;
  /// Of those on the device, what its layouts add to them.
  std::int64_t padding_bytes = 0;
  std::vector<MovableWeights> movable;
  /// With weights on the host, the chunk that room was left for.
  std::int64_t planned_chunk = 0;
  /// Of all weights, the ones in tables that only serve lookups, and the ones in experts.
  std::int64_t lookup_bytes = 0;
  std::int64_t expert_bytes = 0;
  /// How much of the experts a token takes.
  double active_share = 1;
  /// Of the tensors that it makes for itself as it is built.
  std::int64_t constant_bytes = 0;
  /// The most that a forward's temporaries take for each token, and for each row of logits.
  std::int64_t token_bytes = 0;
  std::int64_t logit_bytes = 0;
  /// The same for each sequence that decodes, which may be far more with recurrent state.
  std::int64_t sequence_bytes = 0;
  /// The most that the temporaries take while the longest source is encoded and stored.
  std::int64_t source_bytes = 0;
};

}  // namespace wick

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/decoder_layer.h"

namespace wick {

/// A language model of any of the families that DecoderConfig describes. If its weights name ranks,
/// it is this rank's shard, and all of them make the same calls with the same arguments.
class Decoder {
 public:
  /// What a model will take, found without loading it.
  struct Footprint {
    /// What a forward of that many tokens reads of the weights, if they choose experts evenly.
    std::int64_t streamed_bytes(std::int64_t tokens = 1) const;

    std::int64_t weight_bytes = 0;
    /// Of those, the ones in tables that only serve lookups, and the ones in experts.
    std::int64_t lookup_bytes = 0;
    std::int64_t expert_bytes = 0;
    /// How much of the experts a token takes.
    double active_share = 1;
    /// The most that a forward's temporaries take for each token, and for each row of logits.
    std::int64_t token_bytes = 0;
    std::int64_t logit_bytes = 0;
    CacheShape cache;
    /// The model has no positions beyond this.
    std::int64_t max_context = kMaxContext;
  };

  /// Checks every tensor's name, shape and dtype, and that none is left over.
  static Footprint survey(const DecoderConfig& config, const Weights& weights);

  Decoder(const DecoderConfig& config, const Weights& weights);

  /// The last layer's output, [tokens, width]. Pass it, or just some of its rows, on to one of
  /// the two functions below. Without a cache, the batch holds whole sequences.
  Tensor forward(const Batch& batch, const KvCache* cache = nullptr) const;
  /// f32 [rows, vocabulary].
  Tensor logits(const Tensor& output) const;
  /// [rows, width], after the final norm.
  Tensor hidden_states(const Tensor& output) const;

  const SharedRanks& ranks() const { return ranks_; }

  /// All but those in mixtures of experts.
  void for_each_linear(const LinearVisitor& visit);

 private:
  /// From tensors that `standardize` has seen.
  Decoder(const Weights& standard, const DecoderConfig& config);

  Embedding embedding_;
  std::optional<double> embedding_scale_;
  std::optional<Embedding> positions_;
  RopeTable rope_;
  std::optional<RopeTable> window_rope_;
  std::vector<DecoderLayer> layers_;
  Norm norm_;
  Linear head_;
  float logit_cap_;
  std::int64_t vocabulary_;
  SharedRanks ranks_;
  FileWatch files_;
};

}  // namespace wick

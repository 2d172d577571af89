#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/decoder_config.h"
#include "nn/layers.h"
#include "nn/self_attention.h"

namespace wick {

class DecoderLayer {
 public:
  DecoderLayer(const DecoderConfig& config, const Weights& weights, SelfAttention attention);

  Tensor forward(const Tensor& x, const Batch& batch, const KvCache::Layer* cache) const;

 private:
  Norm attention_norm_;
  Linear qkv_;
  SelfAttention attention_;
  Linear out_;
  Norm mlp_norm_;
  Linear gate_up_;
  UnaryOp activation_;
  Linear down_;
};

/// A Llama-style language model.
class Decoder {
 public:
  /// What a model will take, found without loading it.
  struct Footprint {
    std::int64_t weight_bytes = 0;
    /// Of those, the ones that every forward reads: all but a table that only serves lookups.
    std::int64_t streamed_bytes = 0;
    /// The most that a forward's temporaries take for each token, and for each row of logits.
    std::int64_t token_bytes = 0;
    std::int64_t logit_bytes = 0;
    CacheShape cache;
    /// A sign that the config and the weights do not belong together.
    std::vector<std::string> unused_tensors;
  };

  /// Checks every tensor's name, shape and dtype.
  static Footprint survey(const DecoderConfig& config, const Weights& weights);

  Decoder(const DecoderConfig& config, const Weights& weights);

  /// The last layer's output, [tokens, width]. Pass it, or just some of its rows, on to one of
  /// the two functions below. Without a cache, the batch holds whole sequences.
  Tensor forward(const Batch& batch, const KvCache* cache = nullptr) const;
  /// f32 [rows, vocabulary].
  Tensor logits(const Tensor& output) const;
  /// [rows, width], after the final norm.
  Tensor hidden_states(const Tensor& output) const;

 private:
  Embedding embedding_;
  std::vector<DecoderLayer> layers_;
  Norm norm_;
  Linear head_;
};

}  // namespace wick

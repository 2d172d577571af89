#pragma once

#include "models/encoder/encoder_config.h"
#include "nn/weights.h"
#include "wick/batch.h"

namespace wick {

/// MPNet's learned addition to each score, by head and by how far the key lies from the query.
class RelativeBias {
 public:
  RelativeBias(const EncoderConfig& config, const Weights& weights);

  /// attention's `mask`. All sequences share it, so it takes heads × max_queries² elements.
  Tensor forward(const Batch& batch) const;

 private:
  /// [buckets, heads].
  Tensor table_;
  DType dtype_;
  /// i32 [2 × max length - 1]: the bucket of each distance, with that of 0 in the middle.
  Tensor buckets_;
};

}  // namespace wick

#pragma once

#include "nn/lora.h"
#include "tasks/tune/outline.h"

namespace wick {

/// Weights with an adapter added to their matrices. Nothing is computed until those are read.
struct Merged {
  /// The sums are f32. A tied head that is adapted gets a matrix of its own.
  Merged(const Weights& base, const Outline& model, LoraWeights adapter);

  /// The weights, for a caller who cannot run the rest beside them. Throws if there is any.
  const Weights& whole() const;

  Weights weights;
  /// For the matrices that are stored quantized, where rounding would take the adapter away.
  LoraWeights rest;
};

/// The stored tensors, with any that were merged in their places.
StoredTensors tensors_of(const Weights& weights);

}  // namespace wick

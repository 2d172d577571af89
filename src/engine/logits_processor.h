#pragma once

#include "engine/step.h"

namespace wick {

/// Changes logits on the device before they are sampled, as part of the step. Log-probabilities
/// are then of the changed ones.
class LogitsProcessor {
 public:
  virtual ~LogitsProcessor() = default;

  /// Before each step, for each row that draws: uploads what `apply` needs for its slot. The
  /// sequence's newest token may be missing, unless its request has `processor_looks_back`.
  virtual void prepare(const Step::Row& row) = 0;
  /// Changes f32 [rows, vocabulary] in place. `slots` is i32 [rows], with -1 for padding. This may
  /// be captured.
  virtual void apply(const Tensor& logits, const Tensor& slots) const = 0;
};

}  // namespace wick

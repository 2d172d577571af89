#pragma once

#include <cstdint>
#include <vector>

#include "engine/step.h"

namespace wick {

/// Takes the log-probabilities of the prompt tokens that one step's rows score. The logits come a
/// few rows at a time and stay on the device, since a chunk's would take gigabytes.
class PromptScorer {
 public:
  static constexpr std::int64_t kRowsAtOnce = 64;

  PromptScorer(const Step& step, Device device);

  /// The logits of the step's tokens from `first` on. Each call continues the last.
  void score(const Tensor& logits, std::int64_t first);
  /// Waits for the device, and gives each row's draw its scores.
  void add_to(std::vector<Draw>& draws) const;

 private:
  struct Row {
    /// Among the step's tokens.
    std::int64_t first = 0;
    std::int64_t scored = 0, listed = 0;
  };

  std::vector<Row> rows_;
  std::int64_t most_listed_ = 0;
  /// i64 [tokens, 1]: what follows each of the step's tokens, where that is scored.
  Tensor next_tokens_;
  /// [tokens, 1 + listed] for each call: the next token, then the likeliest.
  Tensors tokens_, logprobs_;
};

}  // namespace wick

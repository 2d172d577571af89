#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "wick/generator.h"

namespace wick {

struct PerplexityOptions {
  /// The shortest chunk with a token to score in its second half.
  static constexpr std::int64_t kMinContext = 3;
  static constexpr std::int64_t kUsualContext = 512;

  /// The context is the length of a chunk. 0 means kUsualContext, or the model's limit if less.
  GeneratorOptions generator;
  /// Called at the start and after each chunk.
  std::function<void(std::int64_t done, std::int64_t chunks)> on_progress;
};

struct PerplexityResult {
  double perplexity = 0;
  /// Its standard error.
  double uncertainty = 0;
  std::int64_t context = 0;
  std::int64_t chunks = 0;
  std::int64_t scored_tokens = 0;
};

/// Measures as llama-perplexity does. The text is cut into whole chunks, each is read on its own,
/// and only predictions made in its second half count, so that all have some context.
PerplexityResult perplexity(std::string_view model, std::string_view text,
                            const PerplexityOptions& options = {});

}  // namespace wick

#pragma once

#include <string_view>

#include <cstdint>
#include <functional>
#include <span>

#include "wick/embedder.h"
#include "wick/tensor.h"

// From the [tokens, width] vectors of packed sequences to one for each, on their device.
// No sequence's result depends on another's rows, even if those are not finite.
namespace wick {

/// How many tokens' logits SPLADE holds at once.
inline constexpr std::int64_t kSpladeRows = 512;

/// Consecutive rows.
struct TokenRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// The mean of `counts[b]` rows from `starts[b]` on. `starts` rises, and has one more entry.
Tensor pool_mean(const Tensor& x, const Tensor& starts, const Tensor& counts);

/// f32 [ranges, vocabulary]: the greatest log(1 + relu(logit)) of each range's rows. The ranges
/// rise. Only a few rows' logits exist at a time.
Tensor pool_splade(const Tensor& x, std::span<const TokenRange> ranges, std::int64_t vocabulary,
                   const std::function<Tensor(const Tensor&)>& logits_of);

std::string_view to_string(Pooling pooling);
/// Takes a dash for an underscore too.
Pooling parse_pooling(std::string_view name);

}  // namespace wick

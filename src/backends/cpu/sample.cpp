#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <ranges>
#include <vector>

#include "backends/cpu/memory.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/simd/kernels.h"
#include "backends/cpu/thread_pool.h"
#include "core/fail.h"
#include "core/noise.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Maps a float's bits to an integer of the same order, and back.
std::int32_t ordered(std::int32_t bits) { return bits < 0 ? bits ^ 0x7FFFFFFF : bits; }

/// The lowest float in [low, high] that passes a test, which all above it pass too; else `high`.
/// Each step is a vector pass over the row, and 32 of those are quicker than a sort.
float lowest_passing(float low, float high, FunctionRef<bool(float)> passes) {
  const auto to_float = [](Index rank) {
    return std::bit_cast<float>(ordered(static_cast<std::int32_t>(rank)));
  };
  Index first = ordered(std::bit_cast<std::int32_t>(low));
  Index last = ordered(std::bit_cast<std::int32_t>(high));
  while (first < last) {
    const Index middle = first + (last - first) / 2;
    if (passes(to_float(middle))) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return to_float(last);
}

/// Draws among `n` logits, of which the first highest is `top`, and finite.
Index draw(const SamplingRow& row, const float* logits, Index n, Index top) {
  const Kernels& simd = kernels();
  const Scratch memory(n);
  float* weights = memory.data();
  // A temperature below the normal floats has no inverse.
  const float coldness = 1 / std::max(row.temperature, std::numeric_limits<float>::min());
  simd.shift_scale(logits, n, -logits[top], coldness, weights);
  float total = simd.sum_exp(weights, n, 0, weights);

  if (row.top_k > 0 && row.top_k < n) {
    const float kth = lowest_passing(-kInfinity, logits[top], [&](float logit) {
      return simd.count_above(logits, n, logit) < static_cast<float>(row.top_k);
    });
    for (Index i = 0; i < n; ++i) weights[i] = logits[i] < kth ? 0 : weights[i];
    total = simd.sum(weights, n);
  }
  float lightest = std::max(row.min_p, std::numeric_limits<float>::min());
  if (row.top_p < 1) {
    lightest = lowest_passing(lightest, 1, [&](float weight) {
      return simd.sum_above(weights, n, weight) < row.top_p * total;
    });
  }

  // The highest log(weight) - log(wait) is the lowest wait / weight.
  const noise::Bits key = noise::stream_key(row.seed(), row.draw);
  const auto uniform = [&](Index token) { return noise::uniform(noise::split_mix(key, token)); };
  Index winner = top;
  float best = -std::log1p(-uniform(top));
  for (Index token = 0; token < n; ++token) {
    if (weights[token] < lightest) continue;
    // The wait is at least u, which rules out nearly every token without a logarithm.
    const float u = uniform(token);
    if (u > best * weights[token]) continue;
    const float time = -std::log1p(-u) / weights[token];
    if (time < best || (time == best && token < winner)) {
      best = time;
      winner = token;
    }
  }
  return winner;
}

Index choose(const SamplingRow& row, const float* logits, Index n) {
  const float highest = kernels().highest(logits, n);
  const Index top = kernels().find(logits, n, highest);
  return row.temperature > 0 && std::isfinite(highest) ? draw(row, logits, n, top) : top;
}

/// A slot's row of a table, or null if that is not `wanted` or not there.
template <typename T>
T* slot_row(const Tensor& table, int slot, bool wanted = true) {
  return wanted && table.defined() ? data_as<T>(table) + slot * table.size(1) : nullptr;
}

/// Chooses after the slot's mask, biases and penalties, and counts the token.
Index choose_for_slot(const SampleArgs& args, const SamplingRow& row, const float* logits,
                      Index n) {
  const auto* mask = slot_row<std::uint32_t>(args.masks, row.slot, row.masked != 0);
  const auto* biases = slot_row<float>(args.biases, row.slot, row.biased != 0);
  auto* counts = slot_row<int>(args.counts, row.slot, row.has_penalty());
  if (!mask && !biases && !counts) return choose(row, logits, n);

  const Scratch memory(n);
  float* adjusted = memory.data();
  for (Index i = 0; i < n; ++i) {
    const float logit = row.penalized(logits[i] + (biases ? biases[i] : 0), counts ? counts[i] : 0);
    adjusted[i] = !mask || (mask[i / 32] >> i % 32 & 1) != 0 ? logit : -kInfinity;
  }
  const Index token = choose(row, adjusted, n);
  if (counts) ++counts[token];
  return token;
}

/// The tokens with the `count` highest logits, in order.
std::vector<int> likeliest(const float* logits, Index n, Index count) {
  std::vector<int> tokens(count);
  std::ranges::partial_sort_copy(
      std::views::iota(0, static_cast<int>(n)), tokens,
      [&](int a, int b) { return logits[a] > logits[b] || (logits[a] == logits[b] && a < b); });
  return tokens;
}

void sample_row(const SampleArgs& args, Index index) {
  SamplingRow row;
  std::memcpy(static_cast<void*>(&row), data_as<int>(args.rows) + index * SamplingRow::kWords,
              sizeof(row));
  if (row.slot < 0) return;
  if (row.slot >= args.tokens.numel()) {
    fail("sample: slot {} is out of range for {} slots", row.slot, args.tokens.numel());
  }
  const Index n = args.logits.size(1);
  float* logits = data_as<float>(args.logits) + index * n;
  float highest = kernels().highest(logits, n);
  if (std::isnan(highest)) {
    std::replace_if(logits, logits + n, [](float logit) { return std::isnan(logit); }, -kInfinity);
    highest = kernels().highest(logits, n);
  }
  const float log_total = std::log(kernels().sum_exp(logits, n, highest, nullptr));
  const auto logprob = [&](Index token) { return logits[token] - highest - log_total; };
  const Index token = choose_for_slot(args, row, logits, n);
  data_as<int>(args.tokens)[row.slot] = static_cast<int>(token);
  data_as<float>(args.logprobs)[row.slot] = logprob(token);

  if (row.listed <= 0 || !args.top_tokens.defined()) return;
  const auto top = likeliest(logits, n, std::min<Index>(row.listed, args.top_tokens.size(1)));
  std::ranges::copy(top, slot_row<int>(args.top_tokens, row.slot));
  std::ranges::transform(top, slot_row<float>(args.top_logprobs, row.slot), logprob);
}

}  // namespace

bool sample(const SampleArgs& args) {
  parallel_for(args.logits.size(0), args.logits.size(1), [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) sample_row(args, row);
  });
  return true;
}

}  // namespace wick::cpu

#include "wick/rope.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "nn/weights.h"
#include "ops/fused.h"
#include "wick/transformer.h"

namespace wick {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

float f32(double value) { return static_cast<float>(value); }

/// One pair of a head's elements, which unscaled turns by a radian every `period` positions.
struct Pair {
  double theta;
  double dim;
  std::size_t index;
  float period;
  /// Of the sequence.
  std::int64_t length;
};

float frequency(const Rope::Unscaled& /*scaling*/, const Pair& pair) { return 1 / pair.period; }

float frequency(const Rope::Linear& scaling, const Pair& pair) {
  return 1 / pair.period / f32(scaling.factor);
}

float frequency(const Rope::Llama3& scaling, const Pair& pair) {
  const float plain = 1 / pair.period;
  const float wavelength = 1 / plain * f32(kTurn);
  const float turns = 1 / wavelength * f32(scaling.original_context);
  if (turns >= scaling.high_turns) return plain;
  if (turns <= scaling.low_turns) return plain / f32(scaling.factor);
  const float kept = (turns - f32(scaling.low_turns)) / f32(scaling.high_turns - scaling.low_turns);
  return (1 - kept) * plain / f32(scaling.factor) + kept * plain;
}

float frequency(const Rope::Yarn& scaling, const Pair& pair) {
  const auto index_with = [&](double turns) {
    return pair.dim * std::log(scaling.original_context / (turns * kTurn)) /
           (2 * std::log(pair.theta));
  };
  double first = index_with(scaling.high_turns);
  double last = index_with(scaling.low_turns);
  first = std::max(scaling.truncate ? std::floor(first) : first, 0.0);
  last = std::min(scaling.truncate ? std::ceil(last) : last, pair.dim - 1);
  const double span = first == last ? 0.001 : last - first;
  const float kept =
      1 - std::clamp((static_cast<float>(pair.index) - f32(first)) / f32(span), 0.0F, 1.0F);
  return 1 / (f32(scaling.factor) * pair.period) * (1 - kept) + 1 / pair.period * kept;
}

float frequency(const Rope::Factors& scaling, const Pair& pair) {
  const float factor = scaling.factors.at(pair.index);
  return factor >= Rope::Factors::kStill ? 0 : 1 / pair.period / factor;
}

float frequency(const Rope::Long& scaling, const Pair& pair) {
  const bool is_long = pair.length > scaling.original_context;
  return 1 /
         ((is_long ? scaling.long_factors : scaling.short_factors).at(pair.index) * pair.period);
}

float frequency(const Rope::Dynamic& /*scaling*/, const Pair& pair) { return 1 / pair.period; }

float magnitude(const auto& scaling) {
  if constexpr (requires { scaling.magnitude; }) {
    return f32(scaling.magnitude);
  } else {
    return 1;
  }
}

}  // namespace

double Rope::Yarn::magnitude_for(double factor, double rate) {
  return 1 + 0.1 * rate * std::log(std::max(factor, 1.0));
}

double Rope::Long::magnitude_for(double factor, double original_context) {
  return std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(original_context));
}

Rotation Rope::rotation(std::int64_t dim, Device device, std::int64_t length) const {
  dim = turning.value_or(dim);
  std::vector<float> frequencies(dim / 2);
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    const double exponent = 2 * static_cast<float>(i) / static_cast<float>(dim);
    const Pair pair{theta, static_cast<double>(dim), i, f32(std::pow(theta, exponent)), length};
    frequencies[i] = std::visit([&](const auto& kind) { return frequency(kind, pair); }, scaling);
  }
  Rotation rotation{Tensor::from(frequencies, {dim / 2}, device),
                    std::visit([](const auto& kind) { return magnitude(kind); }, scaling)};
  freeze(rotation.inverse_frequencies);
  return rotation;
}

std::optional<std::int64_t> Rope::short_context() const {
  if (const auto* dynamic = std::get_if<Dynamic>(&scaling)) return dynamic->original_context;
  const Long* kind = std::get_if<Long>(&scaling);
  return kind ? std::optional(kind->original_context) : std::nullopt;
}

nn::RotaryEmbedding::RotaryEmbedding(const Weights& weights, const Rope& rope,
                                     std::int64_t head_dim)
    : rotation_(rope.rotation(head_dim, weights.device())) {
  const Device device = weights.device();
  if (const auto limit = rope.short_context()) {
    CacheShape& cache = ledger_of(weights).cache;
    const bool follows_length = std::holds_alternative<Rope::Dynamic>(rope.scaling);
    if (cache.short_context &&
        (cache.short_context != limit || cache.keys_follow_length != follows_length)) {
      fail(
          "RotaryEmbedding: the ropes of one model must not change with its length in different "
          "ways");
    }
    cache.short_context = limit;
    cache.keys_follow_length = follows_length;
  }
  if (const auto* dynamic = std::get_if<Rope::Dynamic>(&rope.scaling)) {
    dynamic_ = *dynamic;
    // Theta grows so that the last pair is slowed by the whole stretch, and the first not at all.
    const std::int64_t pairs = rotation_.inverse_frequencies.size(0);
    powers_ = (arange(pairs, DType::f32) / -std::max<std::int64_t>(pairs - 1, 1)).to(device);
  } else if (const auto limit = rope.short_context()) {
    const auto most = std::min<std::int64_t>(*limit, std::numeric_limits<std::int32_t>::max());
    short_context_ = Tensor::from(std::vector{static_cast<std::int32_t>(most)}, {}, device);
    long_frequencies_ = rope.rotation(head_dim, device, *limit + 1).inverse_frequencies;
  }
}

Rotation nn::RotaryEmbedding::forward(const Batch& batch) const {
  if (powers_.defined()) {
    const auto original = static_cast<double>(dynamic_.original_context);
    const Tensor excess = relu(batch.sequence_lengths.to(DType::f32) - original).unsqueeze(1);
    const Tensor stretch = excess * (dynamic_.factor / original) + 1;
    return {rotation_.inverse_frequencies * exp(log(stretch) * powers_)};
  }
  if (!short_context_.defined()) return rotation_;
  const Tensor is_long = gt(batch.sequence_lengths, short_context_).unsqueeze(1);
  return {where(is_long, long_frequencies_, rotation_.inverse_frequencies), rotation_.magnitude};
}

}  // namespace wick

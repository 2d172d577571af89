#include "nn/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "core/tensor_impl.h"

namespace wick {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

float f32(double value) { return static_cast<float>(value); }

/// One pair of a head's elements, which unscaled turns by a radian every `period` positions.
struct Pair {
  double theta;
  double dim;
  float index;
  float period;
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
  const float kept = 1 - std::clamp((pair.index - f32(first)) / f32(span), 0.0F, 1.0F);
  return 1 / (f32(scaling.factor) * pair.period) * (1 - kept) + 1 / pair.period * kept;
}

}  // namespace

Rotation Rope::rotation(std::int64_t dim, Device device) const {
  std::vector<float> frequencies;
  for (std::int64_t i = 0; i < dim / 2; ++i) {
    const auto index = static_cast<float>(i);
    const double exponent = 2 * index / static_cast<float>(dim);
    const Pair pair{theta, static_cast<double>(dim), index, f32(std::pow(theta, exponent))};
    frequencies.push_back(
        std::visit([&](const auto& kind) { return frequency(kind, pair); }, scaling));
  }
  const Yarn* yarn = std::get_if<Yarn>(&scaling);
  Rotation rotation{Tensor::from(frequencies, {dim / 2}, device), yarn ? f32(yarn->magnitude) : 1};
  freeze(rotation.inverse_frequencies);
  return rotation;
}

}  // namespace wick

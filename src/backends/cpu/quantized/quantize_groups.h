#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "backends/cpu/quantized/vector-inl.h"
#include "core/blocks.h"

// The search for the scale and minimum that serve a group of weights best. It runs on four groups
// at once, one in each lane of a vector that every processor has.
namespace wick::cpu::quantizer {

constexpr int kLanes = 4;
using Lanes = Vector<float, kLanes>;

inline Lanes splat(float x) { return Lanes{} + x; }
inline Lanes lower(Lanes a, Lanes b) { return blend(a < b, a, b); }
inline Lanes higher(Lanes a, Lanes b) { return blend(a > b, a, b); }
inline Lanes magnitude(Lanes x) { return higher(x, -x); }

/// 0 where the divisor is as good as 0.
inline Lanes ratio(Lanes a, Lanes b) {
  const auto usable = magnitude(b) > splat(1e-30F);
  return blend(usable, a / blend(usable, b, splat(1)), Lanes{});
}

/// The nearest integer from `low` to `high`.
inline Lanes round_within(Lanes x, int low, int high) {
  constexpr float kNoFraction = 0x1.8p23F;
  x = lower(higher(x, splat(static_cast<float>(low))), splat(static_cast<float>(high)));
  return (x + kNoFraction) - kNoFraction;
}

/// A format's levels, in rising order.
template <typename Format>
inline constexpr auto kLevels = [] {
  std::array<int, 1 << Format::kBits> levels{};
  for (int code = 0; code < 1 << Format::kBits; ++code) levels[code] = blocks::level<Format>(code);
  std::ranges::sort(levels);
  return levels;
}();

template <typename Format>
Lanes nearest_level(Lanes x) {
  constexpr auto& levels = kLevels<Format>;
  if constexpr (Format::kHasTable) {
    Lanes level = splat(levels.front());
    for (std::size_t i = 1; i < levels.size(); ++i) {
      const Lanes halfway = splat(static_cast<float>(levels[i - 1] + levels[i]) / 2);
      level = blend(x > halfway, splat(static_cast<float>(levels[i])), level);
    }
    return level;
  } else {
    return round_within(x, levels.front(), levels.back());
  }
}

/// Weights are to be scale × level − minimum, at the price of `error`.
struct Fit {
  Lanes scale{};
  Lanes minimum{};
  Lanes error = splat(std::numeric_limits<float>::infinity());

  void keep_better(const Fit& other) {
    const auto better = other.error < error;
    scale = blend(better, other.scale, scale);
    minimum = blend(better, other.minimum, minimum);
    error = blend(better, other.error, error);
  }
};

template <typename Format>
class Groups {
 public:
  static constexpr int kSize = Format::kGroup;

  Groups() = default;
  /// From kLanes groups that follow each other. `emphasis` multiplies each weight's squared error.
  Groups(const float* values, const float* emphasis) {
    const auto gather = [](const float* at) {
      return Lanes{at[0], at[kSize], at[2 * kSize], at[3 * kSize]};
    };
    Lanes total{};
    low_ = splat(std::numeric_limits<float>::infinity());
    high_ = -low_;
    for (int i = 0; i < kSize; ++i) {
      x_[i] = gather(values + i);
      low_ = lower(low_, x_[i]);
      high_ = higher(high_, x_[i]);
      total += magnitude(x_[i]);
    }
    // Models suffer more from an error in a large weight than from the same error in a small one.
    const Lanes per_mean = ratio(splat(kSize), total);
    for (int i = 0; i < kSize; ++i) {
      importance_[i] = (1 + magnitude(x_[i]) * per_mean) * gather(emphasis + i);
      sum_ += importance_[i];
      sum_x_ += importance_[i] * x_[i];
    }
  }

  /// The weight furthest from 0.
  Lanes extreme() const { return blend(high_ > -low_, high_, low_); }

  /// The best of all real scales and minimums, as far as a short search finds it.
  Fit search() const {
    // 255 levels leave nothing to gain. The lowest stays unused, as integer products negate levels.
    if constexpr (Format::kBits == 8) return {magnitude(extreme()) / kHighest};
    Fit best;
    if constexpr (kHasMinimums) {
      const Lanes low = kOnlyLowers ? lower(low_, Lanes{}) : low_;
      for (const float below : kOvershoots) {
        for (const float above : kOvershoots) {
          const Lanes scale = (high_ - low) / (kHighest + below + above);
          best.keep_better(refit({scale, -low - below * scale}));
        }
      }
    } else {
      // There is one more level below 0 than above it, and a negative scale can make use of that.
      constexpr float kSpacing = (kHighest - kLowest) / (kLevels<Format>.size() - 1);
      for (int step = -kStepsBeyond; step <= kStepsWithin; ++step) {
        const float level = kLowest + static_cast<float>(step) * kStep * kSpacing;
        best.keep_better(refit({extreme() / level}));
      }
    }
    for (int round = 0; round < kRefinements; ++round) best.keep_better(refit(best));
    return best;
  }

  /// `fit`, with the error that it leaves.
  Fit measured(Fit fit) const {
    fit.error = Lanes{};
    for_each_level(fit, [&](int i, Lanes level) {
      const Lanes miss = fit.scale * level - fit.minimum - x_[i];
      fit.error += importance_[i] * miss * miss;
    });
    return fit;
  }

  /// Calls `visit(i, level)` with the level that is nearest to each weight.
  template <typename Visit>
  void for_each_level(const Fit& fit, Visit visit) const {
    const Lanes per_scale = ratio(splat(1), fit.scale);
    for (int i = 0; i < kSize; ++i) {
      visit(i, nearest_level<Format>((kHasMinimums ? x_[i] + fit.minimum : x_[i]) * per_scale));
    }
  }

 private:
  static constexpr bool kHasMinimums = blocks::kHasMinimums<Format>;
  /// Minimums that share a unit share its sign.
  static constexpr bool kOnlyLowers = Format::kHasScales;
  static constexpr float kLowest = kLevels<Format>.front();
  static constexpr float kHighest = kLevels<Format>.back();

  /// The search starts with the outermost weights this many levels beyond the outermost levels.
  static constexpr std::array kOvershoots = {0.0F, -0.35F, 0.35F, -0.7F};
  static constexpr float kStep = 0.25F;
  static constexpr int kStepsBeyond = 3;
  static constexpr int kStepsWithin = 8;
  static constexpr int kRefinements = 2;

  /// Rounds by `start`, and fits those levels to the weights by least squares. The errors that
  /// this gives all lack the same constant.
  Fit refit(const Fit& start) const {
    Lanes sum_l{}, sum_ll{}, sum_lx{};
    for_each_level(start, [&](int i, Lanes level) {
      const Lanes weighted = importance_[i] * level;
      sum_l += weighted;
      sum_ll += weighted * level;
      sum_lx += weighted * x_[i];
    });
    Fit fit{ratio(sum_lx, sum_ll)};
    if constexpr (kHasMinimums) {
      const Lanes scale = ratio(sum_ * sum_lx - sum_l * sum_x_, sum_ * sum_ll - sum_l * sum_l);
      const Lanes minimum = (scale * sum_l - sum_x_) / sum_;
      const auto allowed = (kOnlyLowers ? minimum : Lanes{}) >= Lanes{};
      fit = {blend(allowed, scale, fit.scale), blend(allowed, minimum, Lanes{})};
    }
    fit.error = fit.minimum * sum_x_ - fit.scale * sum_lx;
    return fit;
  }

  Lanes x_[kSize];
  Lanes importance_[kSize];
  Lanes low_, high_;
  Lanes sum_{}, sum_x_{};
};

}  // namespace wick::cpu::quantizer

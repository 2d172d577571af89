#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "wick/config.h"
#include "wick/export.h"
#include "wick/fast.h"

namespace wick {

/// What a family assumes where its config is silent about its rope.
struct RopeDefaults {
  double theta = 10000;
  /// For max_position_embeddings.
  std::int64_t context = 2048;
  /// "full_attention" or "sliding_attention", in a family that has a rope for each.
  std::string layer_type;
  /// Whether partial_rotary_factor means that only the leading elements turn. Otherwise it is
  /// refused.
  bool may_be_partial = true;
  /// The first Phi-3 models said "yarn" for LongRoPE.
  bool yarn_means_long = false;
  /// For partial_rotary_factor.
  double turning_share = 1;
};

/// Rotary position embedding, and the ways of stretching it over a longer context.
struct WICK_API Rope {
  struct Unscaled {};
  /// Slows every frequency by `factor`.
  struct Linear {
    double factor = 1;
  };
  /// Slows the frequencies that turn fewer than `low_turns` times in the original context, keeps
  /// those that turn more than `high_turns` times, and blends those between by their turns.
  struct Llama3 {
    double factor = 1;
    double original_context = 0;
    double low_turns = 0;
    double high_turns = 0;
  };
  /// The same, but blends by index, and scales the rotated vectors by `magnitude`.
  struct WICK_API Yarn {
    /// The usual one, for a context that is stretched by `factor`. `rate` scales its growth.
    static double magnitude_for(double factor, double rate = 1);

    double factor = 1;
    double original_context = 0;
    double low_turns = 0;
    double high_turns = 0;
    double magnitude = 1;
    /// Widens the blend to whole indices.
    bool truncate = true;
  };
  /// Slows each frequency by a factor of its own.
  struct Factors {
    /// This one stops it, as in GGUF.
    static constexpr float kStill = 1e30F;

    std::vector<float> factors;
  };
  /// LongRoPE. A sequence that is longer than the original context has the long factors at all of
  /// its positions, and any other the short ones. Both scale the rotated vectors by `magnitude`.
  struct WICK_API Long {
    /// The usual one, for a context that is stretched by `factor`.
    static double magnitude_for(double factor, double original_context);

    std::vector<float> short_factors, long_factors;
    std::int64_t original_context = 0;
    double magnitude = 1;
  };
  /// Dynamic NTK scaling. Beyond the original context, theta grows with the sequence's length.
  struct Dynamic {
    double factor = 1;
    std::int64_t original_context = 0;
  };

  /// From a config.json, in any of transformers' spellings.
  static Rope read(const Config& config, std::int64_t head_dim, const RopeDefaults& defaults = {});
  /// The object in it that gives the scaling, for a family that has more keys there.
  static Config scaling_in(const Config& config, std::string_view layer_type = {});

  double theta = 10000;
  std::variant<Unscaled, Linear, Llama3, Yarn, Factors, Long, Dynamic> scaling;
  /// How many leading elements of a head turn, unless all do. Lists hold a factor for each pair.
  std::optional<std::int64_t> turning;

  /// For heads of `dim` elements, in a sequence of `length` tokens. The frequencies are rounded as
  /// transformers rounds them, since a last-place difference grows with the position. Dynamic
  /// scaling is left to nn::RotaryEmbedding.
  fast::Rotation rotation(std::int64_t dim, Device device, std::int64_t length = 1) const;
  /// The most tokens that a sequence can have before its frequencies change, if they ever do.
  std::optional<std::int64_t> short_context() const;
};

}  // namespace wick

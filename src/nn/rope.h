#pragma once

#include <cstdint>
#include <variant>

#include "ops/fused.h"

namespace wick {

/// Rotary position embedding, and the ways of stretching it over a longer context.
struct Rope {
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
  struct Yarn {
    double factor = 1;
    double original_context = 0;
    double low_turns = 0;
    double high_turns = 0;
    double magnitude = 1;
    /// Widens the blend to whole indices.
    bool truncate = true;
  };

  double theta = 10000;
  std::variant<Unscaled, Linear, Llama3, Yarn> scaling;

  /// For heads of `dim` elements. The frequencies are rounded as transformers rounds them, since
  /// a last-place difference grows with the position.
  Rotation rotation(std::int64_t dim, Device device) const;
};

}  // namespace wick

#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/fail.h"

// What a schema and a reply may ask for. docs/structured-output.md lists these limits.
namespace wick::grammar {

inline constexpr std::int64_t kMaxCompileSteps = 8'000'000;
/// How many of `$ref`, `allOf`, `anyOf` and `oneOf` may lead into one another for one value.
inline constexpr int kMaxIndirection = 64;
/// The forms that one value may take, and the readings of a reply that are followed at once.
inline constexpr std::size_t kMaxAlternatives = 1024;
inline constexpr int kMaxPatternDepth = 32;

/// From this depth on, a reply holds only what its schema requires...
inline constexpr int kMaxFreeDepth = 48;
/// ...which may go this much deeper.
inline constexpr int kMaxRequiredDepth = 48;
/// Before a number's point, and after it.
inline constexpr int kMaxDigits = 19;
inline constexpr int kMaxExponentDigits = 2;
inline constexpr int kMaxIndentPerLevel = 4;
inline constexpr int kMaxBlanksAfterReasoning = 4;

/// A mask that takes longer is made again, from fewer readings.
inline constexpr std::int64_t kMaxMaskSteps = 1'000'000;
inline constexpr std::size_t kMaxCachedMasks = 16;
/// Longer tokens are never allowed.
inline constexpr std::size_t kMaxAllowedTokenBytes = 512;

/// A count with no upper bound. Adding two of these does not overflow.
inline constexpr std::int32_t kEndless = INT32_MAX / 2;
/// No state, rule or schema.
inline constexpr std::int32_t kAbsent = -1;

/// Bounds the time and memory that compiling takes. A step is worth some nanoseconds and bytes.
class Budget {
 public:
  /// What it costs to allocate something small.
  static constexpr std::size_t kAllocation = 16;

  void spend(std::uint64_t steps) {
    if (std::cmp_greater(steps, left_)) {
      fail(
          "schema: it takes more than the limit of {} steps to compile; use fewer alternatives, "
          "or simpler patterns",
          kMaxCompileSteps);
    }
    left_ -= static_cast<std::int64_t>(steps);
  }
  std::int64_t spent() const { return kMaxCompileSteps - left_; }

 private:
  std::int64_t left_ = kMaxCompileSteps;
};

}  // namespace wick::grammar

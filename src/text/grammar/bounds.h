#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/fail.h"

// What a schema and a reply may ask for. docs/structured-output.md lists these limits.
namespace wick::grammar {

inline constexpr std::int64_t kMaxCompileSteps = 8'000'000;
/// After so many have gone into patterns that could not be compiled, no more are tried.
inline constexpr std::int64_t kMaxWastedSteps = 2 * kMaxCompileSteps;
/// How many of `$ref`, `allOf`, `anyOf` and `oneOf` may lead into one another for one value.
inline constexpr int kMaxIndirection = 64;
/// The forms that one value may take, and the readings of a reply that are followed at once.
inline constexpr std::size_t kMaxAlternatives = 1024;
inline constexpr int kMaxPatternDepth = 32;

/// From this depth on, a reply holds only what its schema requires...
inline constexpr int kMaxFreeDepth = 72;
/// ...which may go this much deeper, and still be parsed as a tool call.
inline constexpr int kMaxRequiredDepth = 48;
/// The zeros that lead a fraction, and the digits from there to the exponent.
inline constexpr int kMaxDigits = 128;
inline constexpr int kMaxExponentDigits = 3;
/// For a number that only its exponent brings within bounds: all digits, and those before the
/// point.
inline constexpr int kMaxMantissaDigits = 20;
inline constexpr int kMaxMantissaWholeDigits = 3;
inline constexpr int kMaxIndentPerLevel = 8;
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
      is_exceeded_ = true;
      fail(
          "schema: it takes more than the limit of {} steps to compile; use fewer alternatives, "
          "or simpler patterns",
          kMaxCompileSteps);
    }
    left_ -= static_cast<std::int64_t>(steps);
  }
  std::int64_t spent() const { return kMaxCompileSteps - left_ + wasted_; }
  bool is_exceeded() const { return is_exceeded_; }

  /// Counts the steps of an attempt that has failed, and leaves as many for the rest.
  void write_off(const Budget& attempt) { wasted_ += attempt.spent(); }
  bool may_attempt() const { return wasted_ < kMaxWastedSteps; }

 private:
  std::int64_t left_ = kMaxCompileSteps;
  std::int64_t wasted_ = 0;
  bool is_exceeded_ = false;
};

}  // namespace wick::grammar

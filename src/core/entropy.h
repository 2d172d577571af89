#pragma once

#include <cstdint>
#include <random>

namespace wick {

/// From the system, for seeds and names that are not to repeat.
inline std::uint64_t random_bits() {
  thread_local std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

}  // namespace wick

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace wick {

/// Mistral's templates take no other length, and other templates take any.
inline constexpr std::size_t kCallIdLength = 9;

/// An id for a tool call: letters and digits, which depend on `bits` alone.
inline std::string make_call_id(std::uint64_t bits) {
  constexpr std::string_view kDigits =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::string id;
  for (; id.size() < kCallIdLength; bits /= kDigits.size()) id += kDigits[bits % kDigits.size()];
  return id;
}

}  // namespace wick

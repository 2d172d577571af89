#pragma once

#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace wick::fuzz {

/// Runs a parser on any bytes, and then uses what it gives. A wick::Error is a refusal. Any other
/// exception is a finding, as is a crash, a hang or a sanitizer's report.
using Target = void (*)(std::string_view input);

/// Throws, with the names that there are, if no target has this one.
Target find_target(std::string_view name);

inline void expect(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

/// What comes before the first zero byte, and what comes after it.
inline std::pair<std::string_view, std::string_view> halves(std::string_view input) {
  const std::size_t zero = std::min(input.find('\0'), input.size());
  return {input.substr(0, zero), input.substr(std::min(zero + 1, input.size()))};
}

void npy_file(std::string_view input);
void npz_file(std::string_view input);
void pytorch_file(std::string_view input);
void quantized_checkpoint(std::string_view input);

}  // namespace wick::fuzz

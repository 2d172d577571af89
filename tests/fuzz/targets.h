#pragma once

#include <stdexcept>
#include <string_view>

namespace wick::fuzz {

/// Runs a parser on any bytes, and then uses what it gives. A wick::Error is a refusal. Any other
/// exception is a finding, as is a crash, a hang or a sanitizer's report.
using Target = void (*)(std::string_view input);

/// Throws, with the names that there are, if no target has this one.
Target find_target(std::string_view name);

inline void expect(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

void npy_file(std::string_view input);
void npz_file(std::string_view input);
void pytorch_file(std::string_view input);

}  // namespace wick::fuzz

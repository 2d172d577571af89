#pragma once

#include <string>
#include <string_view>

namespace wick::tokenization {

/// Respells a pattern written for Oniguruma so that it means the same to PCRE2 in UTF, UCP and
/// multiline mode, and refuses by name what it cannot respell. The result has a callout wherever
/// matching can resume after backtracking, so that the caller can count the work.
std::string oniguruma_to_pcre2(std::string_view pattern);

}  // namespace wick::tokenization

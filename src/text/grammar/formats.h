#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace wick::grammar {

/// A pattern for the usual spellings of a `format`: empty for one that asks nothing of a string,
/// and nothing for one that is not supported.
std::optional<std::string> format_pattern(std::string_view format);

}  // namespace wick::grammar

#pragma once

#include <string>
#include <string_view>

namespace wick {

/// "de" for "de", "German", "de-AT" or "<|de|>". Anything unknown is only put in lower case.
std::string language_code(std::string_view name);

}  // namespace wick

#pragma once

#include <string_view>

// Converters have stored special tokens as ordinary ones, and keep only one of a model's end
// tokens. So, as in llama.cpp, some tokens are known by their spelling.
namespace wick::tokenization {

/// Whether the token ends a reply. Such a token is also a control token.
bool is_known_end_token(std::string_view token);
bool is_known_control_token(std::string_view token);
/// Whether the token marks Gemma 4's thoughts or tool calls. These are control tokens too, but
/// files have them as user-defined, since llama.cpp would hide them from its own parser.
bool is_gemma4_marker(std::string_view token);

/// Ordinary text in some vocabularies, where it closes HTML's <s>, and the end token in others.
inline constexpr std::string_view kAmbiguousEndToken = "</s>";

}  // namespace wick::tokenization

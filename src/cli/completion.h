#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/parser.h"

// A shell's script only asks wick what may come next, so it never goes out of date.
namespace wick::cli {

/// What those scripts call. It is not for users.
inline constexpr std::string_view kCompleteWord = "complete-word";

/// Prints what the last of the words after "wick" may become, one on each line. Where there is
/// nothing, the shell offers files.
void print_completions(std::span<const Subcommand> commands, std::span<const char* const> words);

}  // namespace wick::cli

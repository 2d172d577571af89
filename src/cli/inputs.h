#pragma once

#include <cstdint>
#include <string>

#include "cli/commands.h"

// From the flags that commands share to what the library takes.
namespace wick::cli {

inline constexpr std::int64_t kMaxInputBytes = std::int64_t{256} << 20;

/// The bytes of a file, or for "-" of standard input.
std::string read_input(const std::string& path);
std::string read_prompt(const PromptFlags& prompt);

HubOptions hub_options(const ModelFlags& model);

/// Sets the thread count and opens the device.
GeneratorOptions prepare_generator(const ModelFlags& model);

}  // namespace wick::cli

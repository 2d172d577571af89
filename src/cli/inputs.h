#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.h"
#include "tasks/generate/generator_loader.h"

// From the flags that commands share to what the library takes.
namespace wick::cli {

inline constexpr std::int64_t kMaxInputBytes = std::int64_t{256} << 20;

/// The bytes of a file, or for "-" of standard input.
std::string read_input(const std::string& path);
std::string read_prompt(const PromptFlags& prompt);

/// Less one line end, which an editor or the Enter key adds to a text.
std::string_view without_line_end(std::string_view text);

HubOptions hub_options(const ModelFlags& model);

/// The device is left to be opened, unless the ranks have one.
GeneratorOptions generator_options(const ModelFlags& model, const SharedRanks& ranks = nullptr);

/// Opens the device and all of the model but its weights.
GeneratorLoader open_model(const ModelFlags& model, const SharedRanks& ranks);

/// The system message, if there is one, and then the user's.
std::vector<Message> first_turn(const std::optional<std::string>& system, const std::string& text);

}  // namespace wick::cli

#pragma once

#include <optional>
#include <string_view>

#include "io/model_source.h"
#include "wick/tokenizer.h"

namespace wick {

namespace tokenization {
struct Settings;
}

/// The model's tokenizer, or nothing if it has none. A GGUF file, and a named file that is a whole
/// tokenizer, is used by itself; any other named file stands for its folder.
std::optional<Tokenizer> load_tokenizer(ModelSource& source);
/// The tokenizer of a folder whose settings have been read.
std::optional<Tokenizer> load_tokenizer(const tokenization::Settings& settings);

/// Says that the model has no tokenizer, and how to get one.
[[noreturn]] void fail_without_tokenizer(ModelSource& source);

/// The tokenizer that the text of a tokenizer.json defines. `name` names it in errors.
Tokenizer parse_tokenizer(std::string_view json, std::string_view name);

}  // namespace wick

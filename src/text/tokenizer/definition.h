#pragma once

#include <optional>

#include "text/tokenizer/document.h"
#include "text/tokenizer/settings.h"

namespace wick::tokenization {

/// The model's tokenizer as one tokenizer.json: its vocabulary, with the tokens and options of its
/// settings and its class. Nothing if there is no vocabulary, or only code says how to use it.
std::optional<Document> read_definition(const Settings& settings);

/// Whether there is a vocabulary, but its stages are those of a class that wick does not know.
bool needs_unknown_class(const Settings& settings);

}  // namespace wick::tokenization

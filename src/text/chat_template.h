#pragma once

#include <optional>

#include "io/model_source.h"
#include "wick/chat.h"

namespace wick {

/// A model's chat template, or nothing if it has none. The Jinja source is parsed when it is first
/// rendered, so a model whose template is refused still completes plain text.
std::optional<ChatTemplate> load_chat_template(ModelSource& source);

/// As `load_chat_template`, but a model without a template is an error.
ChatTemplate require_chat_template(ModelSource& source);

}  // namespace wick

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/model_source.h"
#include "text/reasoning.h"
#include "wick/chat.h"
#include "wick/tokenizer.h"

namespace wick {

struct Conversation;

struct ChatPrompt {
  std::string text;
  std::vector<TokenId> ids;
  /// Of the reply to it.
  Reasoning reasoning = Reasoning::none;
};

ChatPrompt make_prompt(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                       const Conversation& conversation);

/// See ProbedTemplate::tool_sample.
std::string_view tool_sample(const ChatTemplate& chat_template);

/// A model's chat template, or nothing if it has none. The Jinja source is parsed when it is first
/// rendered, so a model whose template is refused still completes plain text.
std::optional<ChatTemplate> load_chat_template(ModelSource& source);

/// As `load_chat_template`, but a model without a template is an error.
ChatTemplate require_chat_template(ModelSource& source);

}  // namespace wick

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/reasoning.h"
#include "io/model_source.h"
#include "wick/chat.h"
#include "wick/tokenizer.h"

namespace wick {

struct CallSyntax;
struct Conversation;

struct ChatPrompt {
  std::string text;
  std::vector<TokenId> ids;
  // Of the reply to it.
  Reasoning reasoning;
  /// Null if it shows no tools, or the model's syntax is unknown.
  const CallSyntax* calls = nullptr;
  std::optional<TokenId> end_of_turn;
};

/// The prompt that transformers would make, wherever that loses no message.
ChatPrompt make_prompt(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                       const Conversation& conversation);
/// For a reply that may call tools: it also has what the template leaves out of them.
ChatPrompt make_reply_prompt(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                             const Conversation& conversation);

/// A model's chat template, or nothing if it has none. The Jinja source is parsed when it is first
/// rendered, so a model whose template is refused still completes plain text. The file
/// `replacement` stands in for all of the model's templates.
std::optional<ChatTemplate> load_chat_template(ModelSource& source,
                                               const std::filesystem::path& replacement = {});

/// As `load_chat_template`, but a model without a template is an error.
ChatTemplate require_chat_template(ModelSource& source,
                                   const std::filesystem::path& replacement = {});

}  // namespace wick

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/hub.h"
#include "wick/tokenizer.h"

namespace wick {

struct Message {
  /// "system", "user" or "assistant".
  std::string role;
  std::string content;
};

/// Turns a conversation into a prompt by a model's Jinja template, as transformers does.
/// Any number of threads may use one at once.
class WICK_API ChatTemplate {
 public:
  /// `model` is a hub id or a folder. Throws if the model has no chat template.
  explicit ChatTemplate(std::string_view model, const HubOptions& hub = {});

  /// The prompt, up to where the assistant's reply starts. Only the template's own text gives
  /// special tokens, so no message can forge a turn.
  std::vector<TokenId> encode(const Tokenizer& tokenizer,
                              const std::vector<Message>& messages) const;
  /// The same for an OpenAI-style request in JSON: `messages`, and optionally `tools`, `documents`,
  /// `add_generation_prompt`, `reasoning_effort` and `chat_template_kwargs`.
  std::vector<TokenId> encode_request(const Tokenizer& tokenizer, std::string_view json) const;

  /// These prompts as text, to be read. It no longer tells the template's tokens from a message's.
  std::string render(const std::vector<Message>& messages) const;
  std::string render_request(std::string_view json) const;

 private:
  friend struct ChatTemplateImpl;
  explicit ChatTemplate(std::shared_ptr<const struct ChatTemplateImpl> impl)
      : impl_(std::move(impl)) {}

  std::shared_ptr<const ChatTemplateImpl> impl_;
};

}  // namespace wick

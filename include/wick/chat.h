#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/hub.h"

namespace wick {

struct Message {
  /// "system", "user" or "assistant".
  std::string role;
  std::string content;
};

/// Turns a conversation into a prompt by a model's Jinja template, as transformers does.
/// Encode the result without adding special tokens. Any number of threads may use one at once.
class WICK_API ChatTemplate {
 public:
  /// `model` is a hub id or a folder. Throws if the model has no chat template.
  explicit ChatTemplate(std::string_view model, const HubOptions& hub = {});

  /// The prompt, up to where the assistant's reply starts.
  std::string render(const std::vector<Message>& messages) const;
  /// The same for an OpenAI-style request in JSON: `messages`, and optionally `tools`,
  /// `add_generation_prompt` and `chat_template_kwargs`.
  std::string render_request(std::string_view json) const;

 private:
  friend struct ChatTemplateImpl;
  explicit ChatTemplate(std::shared_ptr<const struct ChatTemplateImpl> impl)
      : impl_(std::move(impl)) {}

  std::shared_ptr<const ChatTemplateImpl> impl_;
};

}  // namespace wick

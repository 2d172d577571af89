#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "wick/export.h"
#include "wick/hub.h"
#include "wick/tokenizer.h"

namespace wick {

/// A function that a model may call.
struct Tool {
  std::string name;
  std::string description;
  /// The JSON Schema of its arguments, as JSON. Empty if it takes none.
  std::string parameters;
  /// Holds every call's arguments to that schema. Otherwise only those of a forced call are.
  bool strict = false;
};

struct ToolCall {
  std::string name;
  /// A JSON object, as the model wrote it, but with the schema's types.
  std::string arguments;
  std::string id;

  bool operator==(const ToolCall&) const = default;
};

struct Message {
  /// "system", "user", "assistant" or "tool".
  std::string role;
  std::string content;
  // NOLINTBEGIN(readability-redundant-member-init): these may be left out without a warning.
  /// The assistant's.
  std::vector<ToolCall> tool_calls = {};
  std::string reasoning = {};
  /// For a tool's result, the id and the name of the call. Another name is the speaker's.
  std::string tool_call_id = {};
  std::string name = {};
  // NOLINTEND(readability-redundant-member-init)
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

#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "chat/chat_template.h"
#include "chat/token_tables.h"
#include "io/model_source.h"
#include "wick/tokenizer.h"

namespace wick {

/// What a model has for turning text into tokens. What it lacks fails only the calls that need it.
class TextFiles {
 public:
  /// Throws if the tokenizer is there, but broken, or if a `template_file` cannot be used.
  explicit TextFiles(ModelSource& source, const std::filesystem::path& template_file = {});
  /// Of a model that has no files.
  TextFiles(const std::optional<Tokenizer>& tokenizer, std::optional<ChatTemplate> chat_template);

  bool has_tokenizer() const { return tables_ != nullptr; }
  /// Null without a tokenizer.
  const std::shared_ptr<const TokenTables>& tables() const { return tables_; }
  const Tokenizer& tokenizer() const;
  /// They are sought in the decoded reply, so any of them needs the tokenizer.
  void check_stop_strings(const std::vector<std::string>& stop) const {
    if (!stop.empty()) tokenizer();
  }
  bool can_chat() const { return !failure_; }
  /// Throws if the model cannot chat.
  const ChatTemplate& chat_template() const;
  /// The prompt that asks for the assistant's next reply.
  ChatPrompt chat_prompt(const Conversation& conversation) const;
  std::vector<TokenId> encode_chat(const std::vector<Message>& messages,
                                   std::string_view reasoning_effort) const;

 private:
  std::shared_ptr<const TokenTables> tables_;
  std::optional<ChatTemplate> chat_template_;
  /// The tokenizer's end token, which ends a turn even where the model's configs omit it.
  std::optional<TokenId> end_of_turn_;
  /// Why there is no tokenizer or, if there is one, why the model cannot chat.
  std::exception_ptr failure_;
};

}  // namespace wick

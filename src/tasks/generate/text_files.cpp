#include "tasks/generate/text_files.h"

#include "chat/conversation.h"
#include "text/tokenizer/load.h"
#include "text/tokenizer/settings.h"
#include "wick/error.h"

namespace wick {

TextFiles::TextFiles(ModelSource& source, const std::filesystem::path& template_file) {
  std::optional<Tokenizer> found;
  if (source.gguf_metadata() != nullptr) {
    found = load_tokenizer(source);  // The file's end tokens include the end of a turn.
  } else {
    const tokenization::Settings settings(source);
    found = load_tokenizer(settings);
    const auto tokens = settings.named_tokens(class_of(settings));
    if (found && tokens.contains("eos_token")) {
      end_of_turn_ = found->token_to_id(tokens.at("eos_token").content);
    }
  }
  try {
    if (!found) fail_without_tokenizer(source);
    tables_ = std::make_shared<const TokenTables>(*found);
    chat_template_ = require_chat_template(source, template_file);
  } catch (const Error&) {
    if (!template_file.empty()) throw;
    failure_ = std::current_exception();
  }
}

TextFiles::TextFiles(const std::optional<Tokenizer>& tokenizer,
                     std::optional<ChatTemplate> chat_template)
    : tables_(tokenizer ? std::make_shared<const TokenTables>(*tokenizer) : nullptr),
      chat_template_(std::move(chat_template)) {
  if (tables_ && chat_template_) return;
  failure_ = std::make_exception_ptr(
      Error(tables_ ? "the model was given no chat template; give it one, or a plain prompt"
                    : "the model was given no tokenizer; give it one, or token ids"));
}

const Tokenizer& TextFiles::tokenizer() const {
  if (!tables_) std::rethrow_exception(failure_);
  return tables_->tokenizer();
}

const ChatTemplate& TextFiles::chat_template() const {
  if (failure_) std::rethrow_exception(failure_);
  return *chat_template_;
}

ChatPrompt TextFiles::chat_prompt(const Conversation& conversation) const {
  const ChatTemplate& chat = chat_template();
  ChatPrompt prompt = make_reply_prompt(chat, tokenizer(), conversation);
  prompt.end_of_turn = end_of_turn_;
  return prompt;
}

std::vector<TokenId> TextFiles::encode_chat(const std::vector<Message>& messages,
                                            std::string_view reasoning_effort) const {
  return chat_prompt(Conversation(messages, {}, reasoning_effort)).ids;
}

}  // namespace wick

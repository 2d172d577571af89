#include "tasks/generate/text_files.h"

#include "text/conversation.h"
#include "text/tokenizer/load.h"
#include "text/tokenizer/settings.h"
#include "wick/error.h"

namespace wick {

TextFiles::TextFiles(ModelSource& source) {
  if (source.gguf_metadata() != nullptr) {
    tokenizer_ = load_tokenizer(source);  // The file's end tokens include the end of a turn.
  } else {
    const tokenization::Settings settings(source);
    tokenizer_ = load_tokenizer(settings);
    const auto tokens = settings.named_tokens(class_of(settings));
    if (tokenizer_ && tokens.contains("eos_token")) {
      end_of_turn_ = tokenizer_->token_to_id(tokens.at("eos_token").content);
    }
  }
  try {
    if (!tokenizer_) fail_without_tokenizer(source);
    chat_template_ = require_chat_template(source);
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
}

const Tokenizer& TextFiles::tokenizer() const {
  if (!tokenizer_) std::rethrow_exception(failure_);
  return *tokenizer_;
}

const ChatTemplate& TextFiles::chat_template() const {
  if (failure_) std::rethrow_exception(failure_);
  return *chat_template_;
}

ChatPrompt TextFiles::chat_prompt(const std::vector<Message>& messages) const {
  const ChatTemplate& chat = chat_template();
  return make_prompt(chat, *tokenizer_, Conversation(messages));
}

}  // namespace wick

#include "engine/text_files.h"

#include "models/config_reader.h"
#include "text/conversation.h"
#include "text/tokenizer/load.h"
#include "wick/error.h"

namespace wick {
namespace {

std::optional<TokenId> find_end_of_turn(ModelSource& source, const Tokenizer& tokenizer) {
  if (source.gguf_metadata() != nullptr) return std::nullopt;  // Its end tokens include this one.
  for (const std::string_view file : {"tokenizer_config.json", "special_tokens_map.json"}) {
    const auto path = source.find(file);
    if (!path) continue;
    const ConfigReader json = ConfigReader::open(*path);
    if (!json.has("eos_token")) continue;
    return tokenizer.token_to_id(json.is_object("eos_token")
                                     ? json.object("eos_token").text("content", "")
                                     : json.text("eos_token", ""));
  }
  return std::nullopt;
}

}  // namespace

TextFiles::TextFiles(ModelSource& source) : tokenizer_(load_tokenizer(source)) {
  try {
    if (!tokenizer_) fail_without_tokenizer(source);
    chat_template_ = require_chat_template(source);
    end_of_turn_ = find_end_of_turn(source, *tokenizer_);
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

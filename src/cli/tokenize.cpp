#include <nlohmann/json.hpp>

#include "chat/chat_template.h"
#include "chat/conversation.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "cli/values.h"

namespace wick::cli {

void add_flags(Syntax& syntax, TokenizeCommand& command) {
  add_source_flags(syntax, command.model,
                   "A Hugging Face id, a folder, a GGUF file or a tokenizer's file");
  add_prompt_flags(syntax, command.prompt, [&](Flags& flags) {
    return flags.parsed("--messages", "FILE", command.messages_file, parse_nonempty,
                        "A chat request in JSON, to render by the model's template");
  });
  syntax.under("Prompt").toggle("--no-special", command.no_special, "Add no start or end token");
  add_threads_flag(syntax.unlisted(), command.model);
  ignore_device_flags(syntax, command.model);
  ignore_seed_flag(syntax);
}

void run(const TokenizeCommand& command) {
  const HubOptions hub = hub_options(command.model);
  const bool is_chat = command.messages_file.has_value();
  const std::string input =
      is_chat ? read_input(*command.messages_file) : read_prompt(command.prompt);
  const Tokenizer tokenizer(command.model.name, hub);
  const ChatPrompt prompt =
      is_chat
          ? make_prompt(ChatTemplate(command.model.name, hub), tokenizer, Conversation(input))
          : ChatPrompt{.ids = tokenizer.encode(input, {.add_special_tokens = !command.no_special})};
  const std::vector<TokenId>& ids = prompt.ids;
  if (!command.json) return print(format_ids(ids) + "\n");

  nlohmann::ordered_json result = {{"ids", ids}, {"text", tokenizer.decode(ids)}};
  if (is_chat) result["prompt"] = prompt.text;
  print_json(result);
}

}  // namespace wick::cli

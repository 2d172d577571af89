#include <nlohmann/json.hpp>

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
  std::string prompt = is_chat ? read_input(*command.messages_file) : read_prompt(command.prompt);
  if (is_chat) prompt = ChatTemplate(command.model.name, hub).render_request(prompt);

  const Tokenizer tokenizer(command.model.name, hub);
  // A template writes the special tokens itself.
  const std::vector<TokenId> ids =
      tokenizer.encode(prompt, {.add_special_tokens = !is_chat && !command.no_special});
  if (!command.json) return print(format_ids(ids) + "\n");

  nlohmann::ordered_json result = {{"ids", ids}, {"text", tokenizer.decode(ids)}};
  if (is_chat) result["prompt"] = prompt;
  print_json(result);
}

}  // namespace wick::cli

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/reply.h"
#include "cli/shared_flags.h"
#include "cli/tensor_parallel.h"
#include "cli/values.h"
#include "core/os/system.h"
#include "core/utf8.h"

namespace wick::cli {
namespace {

Completion complete(const GenerateCommand& command, const SharedRanks& ranks) {
  std::string prompt = read_prompt(command.prompt);
  if (command.prompt.file) prompt = std::string(without_line_end(without_byte_order_mark(prompt)));
  const GenerateOptions options = with_streaming(command.sampling, command.json);
  GeneratorLoader loader = open_model(command.model, ranks);
  const TextFiles& text = loader.text();
  if (command.chat) {
    const std::vector<Message> messages = first_turn(command.system, prompt);
    loader.check(text.encode_chat(messages, options.reasoning_effort), options);
    return loader.load().chat(messages, options);
  }
  const std::vector<TokenId> ids =
      command.prompt_ids.empty() ? text.tokenizer().encode(prompt) : command.prompt_ids;
  loader.check(ids, options);
  Generator generator = loader.load();
  if (command.prompt_ids.empty() && text.can_chat() && os::is_terminal(stderr)) {
    report(
        "hint: this model has a chat template; with --chat it answers the prompt, rather than "
        "continuing it");
  }
  Completion completion = generator.generate(ids, options);
  if (!command.json && !text.has_tokenizer()) print(format_ids(completion.tokens));
  return completion;
}

}  // namespace

void add_flags(Syntax& syntax, GenerateCommand& command) {
  add_decoder_flags(syntax, command.model);
  add_template_flag(syntax, command.model);
  add_adapter_flag(syntax, command.model);
  const Flag ids = add_prompt_flags(syntax, command.prompt, [&](Flags& flags) {
    return flags.parsed("--prompt-ids", "IDS", command.prompt_ids, parse_ids,
                        "The prompt as exact token ids, such as 1,2,3");
  });
  Flags flags = syntax.under("Prompt");
  const Flag chat = flags.toggle("--chat", command.chat, "Send the prompt as a user's message");
  chat.exclude(ids);
  flags.text("--system", "TEXT", command.system, "The system message").need(chat);
  add_effort_flag(flags, command.sampling).need(chat);
  add_sampling_flags(syntax, command.sampling);
}

void run(const GenerateCommand& command) {
  with_ranks(command.model, [&](const SharedRanks& ranks) {
    finish_reply(complete(command, ranks), command.json);
  });
}

}  // namespace wick::cli

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/reply.h"
#include "cli/tensor_parallel.h"
#include "cli/values.h"

namespace wick::cli {
namespace {

Completion complete(const GenerateCommand& command, const SharedRanks& ranks) {
  const std::string prompt = read_prompt(command.prompt);
  const GenerateOptions options = with_streaming(command.sampling, command.json);
  GeneratorLoader loader = open_model(command.model, ranks);
  const TextFiles& text = loader.text();
  if (command.chat) {
    const std::vector<Message> messages = first_turn(command.system, prompt);
    loader.check(text.encode_chat(messages), options);
    return loader.load().chat(messages, options);
  }
  const std::vector<TokenId> ids =
      command.prompt_ids.empty() ? text.tokenizer().encode(prompt) : command.prompt_ids;
  loader.check(ids, options);
  Completion completion = loader.load().generate(ids, options);
  if (!command.json && !text.has_tokenizer()) print(format_ids(completion.tokens));
  return completion;
}

}  // namespace

void run(const GenerateCommand& command) {
  with_ranks(command.model, [&](const SharedRanks& ranks) {
    finish_reply(complete(command, ranks), command.json);
  });
}

}  // namespace wick::cli

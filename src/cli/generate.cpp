#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/reply.h"
#include "cli/values.h"
#include "wick/error.h"

namespace wick::cli {
namespace {

bool has_tokenizer(const Generator& generator) {
  try {
    generator.tokenizer();
    return true;
  } catch (const Error&) {
    return false;
  }
}

Completion complete(const GenerateCommand& command) {
  const std::string prompt = read_prompt(command.prompt);
  const GenerateOptions options = with_streaming(command.sampling, command.json);
  Generator generator(command.model.name, prepare_generator(command.model));
  if (!command.prompt_ids.empty()) {
    Completion completion = generator.generate(command.prompt_ids, options);
    if (!command.json && !has_tokenizer(generator)) print(format_ids(completion.tokens));
    return completion;
  }
  if (!command.chat) return generator.generate(prompt, options);
  std::vector<Message> messages;
  if (command.system) messages.push_back({"system", *command.system});
  messages.push_back({"user", prompt});
  return generator.chat(messages, options);
}

}  // namespace

void run(const GenerateCommand& command) { finish_reply(complete(command), command.json); }

}  // namespace wick::cli

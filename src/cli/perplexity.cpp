#include "tasks/generate/perplexity.h"

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "core/fail.h"

namespace wick::cli {

void add_flags(Syntax& syntax, PerplexityCommand& command) {
  add_weight_flags(syntax, command.model);
  add_adapter_flag(syntax, command.model);
  add_kv_dtype_flag(syntax, command.model);
  Flags flags = syntax.under("Text");
  flags.parsed("-f,--file", "FILE", command.file, parse_nonempty, "The text; - is standard input")
      .require();
  flags.count("--context", command.model.context, {PerplexityOptions::kMinContext, kMaxContext},
              fmt::format("Tokens in a chunk (default: {})", PerplexityOptions::kUsualContext));
  ignore_seed_flag(syntax);
}

void run(const PerplexityCommand& command) {
  const std::string text = read_input(command.file);
  set_num_threads(command.model.threads);
  PerplexityOptions options{.generator = generator_options(command.model)};
  options.generator.device = Device::open(command.model.device);
  const std::string name = command.file == "-" ? "standard input" : command.file;
  options.on_progress = [&](std::int64_t done, std::int64_t chunks) {
    report_progress({"scoring", name, done, chunks, "chunks"});
  };
  const PerplexityResult result = perplexity(command.model.name, text, options);

  if (command.json) {
    return print_json({{"perplexity", result.perplexity},
                       {"uncertainty", result.uncertainty},
                       {"context", result.context},
                       {"chunks", result.chunks},
                       {"scored_tokens", result.scored_tokens}});
  }
  print(fmt::format("perplexity {:.4f} ± {:.4f}, over {} tokens in {} chunks of {}\n",
                    result.perplexity, result.uncertainty, result.scored_tokens, result.chunks,
                    result.context));
}

}  // namespace wick::cli

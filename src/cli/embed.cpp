#include <algorithm>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "core/fail.h"
#include "core/files.h"
#include "core/stopwatch.h"
#include "core/utf8.h"
#include "io/output_guard.h"
#include "tasks/embed/embedding_model.h"
#include "tasks/embed/outputs.h"
#include "text/tokenizer/unicode.h"
#include "wick/numpy.h"

namespace wick::cli {
namespace {

using Embeddings = std::vector<std::vector<float>>;

/// Empty lines count too, so that row i belongs to line i.
std::vector<std::string> lines_of(std::string_view text) {
  text = without_byte_order_mark(text);
  // Some spreadsheets end lines in a carriage return alone. Among line feeds, one is part of a
  // text.
  const char ending = text.find('\n') == text.npos ? '\r' : '\n';
  std::vector<std::string> lines;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find(ending));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.emplace_back(line);
  }
  return lines;
}

/// The model would find a bad line only once it had embedded all those before it.
std::vector<std::string> read_texts(const std::string& path) {
  std::vector<std::string> lines = lines_of(read_input(path));
  if (const auto bad = std::ranges::find_if_not(lines, tokenization::is_utf8); bad != lines.end()) {
    fail("{}: line {} is not valid UTF-8; convert the file to UTF-8",
         path == "-" ? "standard input" : quote(path), bad - lines.begin() + 1);
  }
  return lines;
}

/// With the fewest digits that give the same f32 again.
std::string joined(const std::vector<float>& values, std::string_view separator) {
  std::string text;
  for (const float value : values)
    text += fmt::format("{}{}", text.empty() ? "" : separator, value);
  return text;
}

void print_as_json(const Embeddings& embeddings, std::size_t truncated) {
  print("{\"embeddings\":[");
  for (std::size_t i = 0; i < embeddings.size(); ++i) {
    print(fmt::format("{}[{}]", i > 0 ? "," : "", joined(embeddings[i], ",")));
  }
  print(fmt::format("],\"truncated\":{}}}\n", truncated));
}

}  // namespace

void add_flags(Syntax& syntax, EmbedCommand& command) {
  add_model_flags(syntax, command.model, "A Hugging Face id, a folder or a weight file");
  Flags model = syntax.under("Model");
  model.parsed("--pooling", "NAME", command.embedder.pooling, parse_pooling,
               "cls, mean, last-token or splade (default: the model's own)");
  model.count(
      "--max-batch-tokens", command.embedder.max_batch_tokens, {1, EmbeddingModel::kMaxBatchTokens},
      fmt::format("The most tokens at once (default: {})", command.embedder.max_batch_tokens));

  Flags input = syntax.under("Texts");
  const Flag text = input.value("-p,--prompt", "TEXT", "A text; may be repeated",
                                [&](const std::string& value) { command.texts.push_back(value); });
  text.allow_repeats();
  const Flag file = input.parsed("--prompt-file", "FILE", command.file, parse_nonempty,
                                 "A text on each line; - is standard input");
  syntax.check_finally([=] {
    if (text.is_given() == file.is_given()) fail("give either --prompt or --prompt-file");
  });
  EmbedOptions& options = command.options;
  input.text("--prompt-name", "NAME", options.prompt_name,
             "Which of the model's prompts goes before each text, such as query");
  input.on_or_off("--no-truncate", "Refuse a text that is too long, rather than cut it",
                  [&](bool is_on) { options.truncate = !is_on; });

  Flags output = syntax.under("Output");
  output.count("--dimensions", options.dimensions, {1, kMaxCount},
               "Keep the first N elements of each vector");
  output.on_or_off("--normalize,!--no-normalize",
                   "Scale vectors to length 1, or not (default: as the model does)",
                   [&](bool is_on) { options.normalize = is_on; });
  output.parsed("-o,--output", "FILE", command.output, parse_nonempty,
                "Write the vectors as a matrix in NumPy's .npy format");
  ignore_seed_flag(syntax);
}

void run(const EmbedCommand& command) {
  const std::vector<std::string> texts = command.file ? read_texts(*command.file) : command.texts;
  if (command.output) {
    const std::string& output = *command.output;
    if (!output.ends_with(".npy") && !is_stream(output) && !std::filesystem::is_directory(output)) {
      fail("{}: the vectors are written in NumPy's format; end the name in .npy, or pass --json",
           quote(output));
    }
    if (command.file) {
      check_spares(output, *command.file == "-" ? "/dev/stdin" : *command.file, "the texts");
    }
    check_output(output, kNpyOutput);
  }
  set_num_threads(command.model.threads);
  EmbedderOptions options = command.embedder;
  options.hub = hub_options(command.model);
  options.device = Device::open(command.model.device);
  options.dtype = command.model.dtype;
  Embedder model(command.model.name, options);

  std::size_t truncated = 0;
  EmbedOptions counting = command.options;
  counting.on_truncated = [&](std::size_t /*index*/) { ++truncated; };
  const Stopwatch stopwatch;
  const Embeddings embeddings = model.embed(texts, counting);
  report(fmt::format("embedded {} text{} in {:.3f} s", texts.size(), texts.size() == 1 ? "" : "s",
                     stopwatch.seconds()));

  if (command.output) {
    const std::int64_t kept = command.options.dimensions;
    save_npy(*command.output, as_matrix(embeddings, kept > 0 ? kept : model.dimensions()));
  }
  if (command.json) {
    print_as_json(embeddings, truncated);
  } else if (!command.output) {
    for (const std::vector<float>& row : embeddings) print(joined(row, " ") + "\n");
  }
}

}  // namespace wick::cli

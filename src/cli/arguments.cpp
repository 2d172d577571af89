// The only file that includes CLI11, which is slow to compile.

#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <limits>
#include <sstream>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/serve_flags.h"
#include "cli/values.h"
#include "core/environment.h"
#include "core/fail.h"
#include "cuda/cuda.h"
#include "engine/embedding/embedding_model.h"
#include "engine/engine_options.h"
#include "engine/image/image_recipe.h"
#include "engine/perplexity.h"
#include "models/generation_config.h"
#include "models/quantization.h"

namespace wick::cli {
namespace {

using Action = std::function<void()>;

constexpr std::int64_t kMaxCount = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t kMaxThreads = 1024;
constexpr const char* kModelHelp =
    "A Hugging Face id, a folder or a weight file; ID:Q4_K_M picks a GGUF file";

/// Adds flags under one heading of a command's help.
class Flags {
 public:
  Flags(CLI::App& app, std::string heading) : app_(app), heading_(std::move(heading)) {}

  /// A flag with a value, which `take` receives as it was typed, and may refuse with an Error.
  CLI::Option* value(const std::string& names, const std::string& placeholder,
                     const std::string& help, std::function<void(const std::string&)> take) {
    // A check sees the very text, whereas a callback gets CLI11's reading of "{}" and "[a,b]".
    const auto check = [take = std::move(take)](const std::string& text) -> std::string {
      try {
        take(text);
        return {};
      } catch (const Error& error) {
        return error.what();
      }
    };
    return app_.add_option(names, CLI::callback_t(), help)
        ->check(check)
        ->type_name(placeholder)
        ->group(heading_);
  }

  template <typename Target>
  CLI::Option* text(const std::string& names, const std::string& placeholder, Target& target,
                    const std::string& help) {
    return value(names, placeholder, help, [&target](const std::string& text) { target = text; });
  }

  template <typename Target>
  CLI::Option* count(const std::string& names, Target& target, CountRange range,
                     const std::string& help) {
    return value(names, "N", help, [&target, range](const std::string& text) {
      target = static_cast<int>(parse_count(text, range));
    });
  }

  template <typename Target>
  CLI::Option* number(const std::string& names, Target& target, NumberRange range,
                      const std::string& help) {
    return value(names, "X", help,
                 [&target, range](const std::string& text) { target = parse_number(text, range); });
  }

  template <typename Target, typename Parse>
  CLI::Option* parsed(const std::string& names, const std::string& placeholder, Target& target,
                      Parse parse, const std::string& help) {
    return value(names, placeholder, help,
                 [&target, parse](const std::string& text) { target = parse(text); });
  }

  CLI::Option* toggle(const std::string& names, bool& target, const std::string& help) {
    return app_.add_flag_callback(names, [&target] { target = true; }, help)->group(heading_);
  }

 private:
  CLI::App& app_;
  std::string heading_;
};

void add_source_flags(CLI::App& app, ModelFlags& model, const std::string& help) {
  Flags flags(app, "Model");
  flags.parsed("-m,--model", "MODEL", model.name, parse_nonempty, help)->required();
  flags.parsed("--revision", "NAME", model.revision, parse_nonempty,
               "A branch, tag or commit on the hub (default: main)");
}

void add_threads_flag(Flags flags, ModelFlags& model) {
  flags.count("--threads", model.threads, {0, kMaxThreads},
              "CPU threads (default: every usable core)");
}

void add_device_flags(Flags flags, ModelFlags& model) {
  flags.parsed("--device", "NAME", model.device, parse_device,
               "auto (default), cpu, cuda or cuda:N");
  flags.parsed("--dtype", "NAME", model.dtype, parse_dtype, "auto (default), f32, f16 or bf16");
}

/// For a command that they do not affect, so that a script can pass the same flags to every one.
void add_idle_flags(CLI::App& app, ModelFlags& model) {
  Flags hidden(app, "");
  add_device_flags(hidden, model);
  hidden.value("--seed", "N", "", parse_seed);
}

void add_weight_flags(CLI::App& app, ModelFlags& model, const std::string& help = kModelHelp) {
  add_source_flags(app, model, help);
  Flags flags(app, "Model");
  add_device_flags(flags, model);
  add_threads_flag(flags, model);
  flags.parsed("--quant", "TYPE", model.quantization, parse_quantization,
               "Quantize while loading: " + Quantization::names());
}

void add_decoder_flags(CLI::App& app, ModelFlags& model, const std::string& help = kModelHelp) {
  add_weight_flags(app, model, help);
  Flags flags(app, "Model");
  flags.parsed("--context", "N", model.context, parse_context,
               "The most tokens in a prompt and its reply together");
  flags.parsed("--kv-memory", "SIZE", model.kv_memory, parse_size,
               "The most memory for the KV cache, such as 512M or 2GiB");
  flags.count("--tensor-parallel", model.ranks, {1, Placement::kMaxRanks},
              "Divide the model among N GPUs, or N ranks of mpirun or torchrun");
}

void add_sampling_flags(CLI::App& app, GenerateOptions& sampling) {
  Flags flags(app, "Sampling (defaults come from the model's generation_config.json)");
  flags.count("-n,--max-tokens,--sample-len", sampling.max_tokens, {1, kMaxCount},
              "The most new tokens (default: until the reply ends)");
  flags.number("--temperature", sampling.temperature, Sampling::kTemperature,
               "0 always takes the likeliest token");
  flags.count("--top-k", sampling.top_k, {0, kMaxCount},
              "Keep the N likeliest tokens; 0 keeps all");
  flags.number("--top-p", sampling.top_p, Sampling::kShare,
               "Keep the likeliest tokens that add up to this probability");
  flags.number("--min-p", sampling.min_p, Sampling::kShare,
               "Keep tokens at least this share as likely as the likeliest");
  flags.number("--repeat-penalty", sampling.repeat_penalty, Sampling::kPenalty,
               "Above 1, discourages tokens that have appeared");
  flags.parsed("--seed", "N", sampling.seed, parse_seed,
               "Makes sampling repeatable (default: random)");
  flags
      .value(
          "--stop", "TEXT", "End the reply before this text; may be repeated",
          [&sampling](const std::string& text) { sampling.stop.push_back(parse_nonempty(text)); })
      ->take_all();
  flags.toggle("--ignore-eos", sampling.ignore_eos, "Go on past the model's end token");
}

/// Adds -p and --prompt-file, of which exactly one, or else `other`, has to be given.
void add_prompt_flags(CLI::App& app, PromptFlags& prompt,
                      const std::function<CLI::Option*(Flags&)>& other) {
  Flags flags(app, "Prompt");
  CLI::Option* text = flags.text("-p,--prompt", "TEXT", prompt.text, "The prompt");
  CLI::Option* file = flags.parsed("--prompt-file", "FILE", prompt.file, parse_nonempty,
                                   "The prompt as a file's exact bytes; - is standard input");
  CLI::Option* third = other(flags);
  app.parse_complete_callback([=] {
    if (text->count() + file->count() + third->count() != 1) {
      throw CLI::ValidationError("give exactly one of --prompt, --prompt-file and " +
                                 third->get_name());
    }
  });
}

void add_flags(CLI::App& app, GenerateCommand& command) {
  add_decoder_flags(app, command.model);
  add_prompt_flags(app, command.prompt, [&](Flags& flags) {
    return flags.parsed("--prompt-ids", "IDS", command.prompt_ids, parse_ids,
                        "The prompt as exact token ids, such as 1,2,3");
  });
  Flags flags(app, "Prompt");
  CLI::Option* chat = flags.toggle("--chat", command.chat, "Send the prompt as a user's message");
  chat->excludes("--prompt-ids");
  flags.text("--system", "TEXT", command.system, "The system message")->needs(chat);
  add_sampling_flags(app, command.sampling);
}

void add_flags(CLI::App& app, ChatCommand& command) {
  add_decoder_flags(app, command.model);
  Flags(app, "Prompt").text("--system", "TEXT", command.system, "The system message");
  add_sampling_flags(app, command.sampling);
  app.footer("Each line is one turn. Ctrl-C stops a reply; at the prompt, Ctrl-C or Ctrl-D exits.");
}

void add_flags(CLI::App& app, TokenizeCommand& command) {
  add_source_flags(app, command.model,
                   "A Hugging Face id, a folder, a GGUF file or a tokenizer.json");
  add_prompt_flags(app, command.prompt, [&](Flags& flags) {
    return flags.parsed("--messages", "FILE", command.messages_file, parse_nonempty,
                        "A chat request in JSON, to render by the model's template");
  });
  Flags(app, "Prompt").toggle("--no-special", command.no_special, "Add no start or end token");
  add_threads_flag(Flags(app, ""), command.model);
  add_idle_flags(app, command.model);
}

void add_flags(CLI::App& app, BenchCommand& command) {
  add_decoder_flags(
      app, command.model,
      "A Hugging Face id, a folder or a file; a bare config.json means random weights");
  BenchmarkOptions& workload = command.workload;
  const auto help = [](std::string_view text, auto fallback) {
    return fmt::format("{} (default: {})", text, fallback);
  };
  Flags flags(app, "Workload");
  flags.count("--prompt-tokens", workload.prompt_tokens, BenchmarkOptions::kPromptTokens,
              help("Tokens in each prompt", workload.prompt_tokens));
  flags.count("--new-tokens", workload.new_tokens, BenchmarkOptions::kNewTokens,
              help("Tokens in each reply", workload.new_tokens));
  flags.count("--batch", workload.batch, EngineOptions::kSlots,
              help("Sequences at once", workload.batch));
  flags.number("--temperature", workload.temperature, Sampling::kTemperature,
               help("0 is greedy", workload.temperature));
  flags.number("--top-p", workload.top_p, Sampling::kShare,
               help("As for generate", workload.top_p));
  flags.parsed("--seed", "N", workload.seed, parse_seed,
               help("Of the prompts and the sampling", workload.seed));
  flags.count("--warm-ups", workload.warm_ups, BenchmarkOptions::kWarmUps,
              help("Untimed runs", workload.warm_ups));
  flags.count("--repeats", workload.repeats, BenchmarkOptions::kRepeats,
              help("Timed runs, of which the median counts", workload.repeats));
}

void add_flags(CLI::App& app, QuantizeCommand& command) {
  add_source_flags(app, command.model, kModelHelp);
  add_threads_flag(Flags(app, "Model"), command.model);
  Flags flags(app, "Output");
  flags
      .parsed("--type", "TYPE", command.model.quantization, parse_quantization,
              Quantization::names())
      ->required();
  flags.parsed("-o,--output", "FILE", command.output, parse_nonempty, "The GGUF file to write")
      ->required();
  flags.parsed("--split-size", "SIZE", command.split_size, parse_size,
               "Write parts of about this size at most, such as 48GB");
  add_idle_flags(app, command.model);
}

void add_flags(CLI::App& app, PerplexityCommand& command) {
  add_weight_flags(app, command.model);
  Flags flags(app, "Text");
  flags.parsed("-f,--file", "FILE", command.file, parse_nonempty, "The text; - is standard input")
      ->required();
  flags.count("--context", command.model.context, {PerplexityOptions::kMinContext, kMaxContext},
              fmt::format("Tokens in a chunk (default: {})", PerplexityOptions::kUsualContext));
  Flags(app, "").value("--seed", "N", "", parse_seed);
}

void add_flags(CLI::App& app, EmbedCommand& command) {
  add_source_flags(app, command.model, "A Hugging Face id, a folder or a weight file");
  Flags model(app, "Model");
  add_device_flags(model, command.model);
  add_threads_flag(model, command.model);
  model.parsed("--pooling", "NAME", command.embedder.pooling, parse_pooling,
               "cls, mean, last-token or splade (default: the model's own)");
  model.count(
      "--max-batch-tokens", command.embedder.max_batch_tokens, {1, EmbeddingModel::kMaxBatchTokens},
      fmt::format("The most tokens at once (default: {})", command.embedder.max_batch_tokens));

  Flags input(app, "Texts");
  CLI::Option* text = input
                          .value("-p,--prompt", "TEXT", "A text; may be repeated",
                                 [&](const std::string& value) { command.texts.push_back(value); })
                          ->take_all();
  CLI::Option* file = input.parsed("--prompt-file", "FILE", command.file, parse_nonempty,
                                   "A text on each line; - is standard input");
  app.parse_complete_callback([=] {
    if ((text->count() > 0) == (file->count() > 0)) {
      throw CLI::ValidationError("give either --prompt or --prompt-file");
    }
  });
  EmbedOptions& options = command.options;
  input.text("--prompt-name", "NAME", options.prompt_name,
             "Which of the model's prompts goes before each text, such as query");
  app.add_flag_callback(
         "--no-truncate", [&] { options.truncate = false; },
         "Refuse a text that is too long, rather than cut it")
      ->group("Texts");

  Flags output(app, "Output");
  output.count("--dimensions", options.dimensions, {1, kMaxCount},
               "Keep the first N elements of each vector");
  app.add_flag_function(
         "--normalize,!--no-normalize",
         [&](std::int64_t balance) { options.normalize = balance > 0; },
         "Scale vectors to length 1, or not (default: as the model does)")
      ->group("Output");
  output.parsed("-o,--output", "FILE", command.output, parse_nonempty,
                "Write the vectors as a matrix in NumPy's .npy format");
  Flags(app, "").value("--seed", "N", "", parse_seed);
}

void add_media_model_flags(CLI::App& app, ModelFlags& model, const std::string& help) {
  add_source_flags(app, model, help);
  add_device_flags(Flags(app, "Model"), model);
  add_threads_flag(Flags(app, "Model"), model);
}

void add_flags(CLI::App& app, TranscribeCommand& command) {
  add_media_model_flags(app, command.model, "A Whisper model: a Hugging Face id, or a folder");
  TranscribeOptions& options = command.options;
  Flags flags(app, "Speech");
  flags
      .parsed("file", "FILE", command.file, parse_nonempty,
              "WAV, FLAC, Ogg or MP3; - is standard input")
      ->required();
  flags.parsed(
      "--language", "CODE", options.language,
      [](const std::string& code) { return code == "auto" ? "" : code; },
      "What is spoken, such as de (default: auto)");
  flags.toggle("--translate", options.translate, "Write English, whatever is spoken");
  flags.text("-p,--prompt", "TEXT", options.prompt, "Text that suggests names and spellings");
  flags.number("--temperature", options.temperature, {0, 2},
               "(default: 0, and higher where the text is poor)");
  flags.parsed("--seed", "N", options.seed, parse_seed, "For temperatures above 0 (default: 0)");
  Flags output(app, "Output");
  output.parsed("--format", "NAME", command.format, parse_transcript_format,
                "text, srt, vtt or json (default: as the output file ends, else text)");
  output.toggle("--timestamps", options.timestamps,
                "Time the segments of a recording of up to 30 s too");
  output.parsed("-o,--output", "FILE", command.output, parse_nonempty, "Write to this file");
}

void add_flags(CLI::App& app, ImageCommand& command) {
  add_media_model_flags(app, command.model,
                        "A Stable Diffusion model: a Hugging Face id, or a diffusers folder");
  ImageOptions& options = command.options;
  Flags flags(app, "Image (defaults suit the model)");
  flags.text("-p,--prompt", "TEXT", command.prompt, "What to show")->required();
  flags.text("--negative-prompt", "TEXT", options.negative_prompt, "What to steer away from");
  flags.value("--size", "WxH", "In pixels, such as 768x512, or 512 for a square",
              [&](const std::string& text) {
                std::tie(options.width, options.height) = parse_image_size(text);
              });
  flags.count("--steps", options.steps, ImageRecipe::kSteps, "More are slower, and finer");
  flags.number("--guidance", options.guidance, ImageRecipe::kGuidance,
               "How closely to follow the prompt; up to 1 is none");
  flags.parsed("--scheduler", "NAME", options.scheduler, parse_image_scheduler,
               "ddim, euler, euler-ancestral or dpm-solver");
  flags.parsed("--seed", "N", options.seed, parse_seed,
               "Makes the image repeatable (default: random)");
  Flags(app, "Output")
      .parsed("-o,--output", "FILE", command.output, parse_png_name,
              "The PNG file to write (default: out.png)");
}

void add_flags(CLI::App& app, ServeCommand& command) {
  add_decoder_flags(app, command.model);
  std::vector<std::pair<const CLI::Option*, ServeFlag>> with_variables;
  for (const ServeFlag& flag : serve_flags(command)) {
    // TEI's form of a shared flag takes its place.
    const std::string first_name = flag.names.substr(0, flag.names.find(','));
    if (CLI::Option* shared = app.get_option_no_throw(first_name)) app.remove_option(shared);
    Flags flags(app, flag.help.empty() ? "" : "Server (a name in brackets is a variable)");
    const std::string help =
        flag.variable ? fmt::format("{} [{}]", flag.help, flag.variable) : flag.help;
    const bool toggles = flag.form == ServeFlag::Form::toggle;
    const auto take = [=](const std::string& text) {
      flag.take(toggles && text.empty() ? "true" : text);
    };
    CLI::Option* option = flags.value(flag.names, flag.placeholder, help, take);
    if (toggles) option->expected(0, 1)->default_str("true");
    if (flag.form == ServeFlag::Form::repeated) option->take_all();
    if (flag.variable) with_variables.emplace_back(option, flag);
  }
  // Some versions of CLI11 would pass over a variable whose value is wrong.
  app.parse_complete_callback([with_variables] {
    for (const auto& [option, flag] : with_variables) {
      const std::optional<std::string> text = env(flag.variable);
      try {
        if (text && option->count() == 0) flag.take(*text);
      } catch (const Error& error) {
        throw CLI::ValidationError(flag.variable, error.what());
      }
    }
  });
}

void add_flags(CLI::App& app, PrecompileCommand& command) {
  add_source_flags(app, command.model,
                   "A Hugging Face id, a folder, a config.json, or a GGUF file or its header");
  Flags model(app, "Model");
  model.parsed("--dtype", "NAME", command.model.dtype, parse_dtype,
               "As the model will be run with");
  model.parsed("--quant", "TYPE", command.model.quantization, parse_quantization, "Likewise");
  model.parsed("--pooling", "NAME", command.pooling, parse_pooling, "Likewise");
  model.count("--tensor-parallel", command.model.ranks, {1, Placement::kMaxRanks}, "Likewise");
  Flags flags(app, "Compiling (WICK_CACHE_DIR names the cache)");
  const auto take_list = [&command](const std::string& text) {
    std::istringstream list(text + ",");
    for (std::string name; std::getline(list, name, ',');) {
      cuda::check_architecture(name);
      command.architectures.push_back(name);
    }
  };
  flags.value("--arch", "NAMES", "The GPUs' architectures, such as sm_86,sm_90", take_list)
      ->required();
  flags.count("--jobs", command.jobs, {1, kMaxThreads},
              "Compilers at once (default: the cores, up to 16)");
}

void add_flags(CLI::App& /*app*/, DoctorCommand& /*command*/) {}

template <typename Command>
void add_command(CLI::App& wick, Action& chosen, const std::string& name, const std::string& help) {
  const auto command = std::make_shared<Command>();
  CLI::App& app = *wick.add_subcommand(name, help)->group("Commands");
  Flags(app, "Options").toggle("--json", command->json, "Print the result as JSON");
  add_flags(app, *command);
  app.final_callback([command, &chosen] { chosen = [command] { run(*command); }; });
}

bool takes_value(const CLI::App& wick, const std::string& flag) {
  const auto has_it = [&](const CLI::App* command) {
    const CLI::Option* option = command->get_option_no_throw(flag);
    return option != nullptr && option->get_items_expected_min() > 0;
  };
  return flag.starts_with('-') && !wick.get_subcommands(has_it).empty();
}

/// In the order that CLI11 wants, and with `--flag=` spelt as `--flag ""`: CLI11 would pass over
/// the empty value and take the next argument for it.
std::vector<std::string> reversed_arguments(const CLI::App& wick, int argc,
                                            const char* const* argv) {
  std::vector<std::string> words;
  bool is_value = false;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const std::string flag = word.substr(0, word.size() - 1);
    if (!is_value && word.ends_with('=') && takes_value(wick, flag)) {
      words.insert(words.end(), {flag, std::string()});
    } else {
      words.push_back(word);
    }
    is_value = !is_value && takes_value(wick, word);
  }
  return {words.rbegin(), words.rend()};
}

}  // namespace

Action parse_arguments(int argc, const char* const* argv) {
  if (argc == 2 && argv[1] == CompileKernelCommand::kName)
    return [] { run(CompileKernelCommand{}); };
  CLI::App wick("wick runs machine-learning models on the CPU and on NVIDIA GPUs.", "wick");
  wick.set_version_flag("--version", "wick " WICK_VERSION, "Print the version and exit");
  wick.require_subcommand(0, 1);
  wick.get_formatter()->label("SUBCOMMAND", "COMMAND");

  Action chosen;
  add_command<GenerateCommand>(wick, chosen, "generate",
                               "Continue a prompt, or answer it with --chat");
  add_command<ChatCommand>(wick, chosen, "chat", "Hold a conversation with a model");
  add_command<TokenizeCommand>(wick, chosen, "tokenize", "Print the token ids of a text or a chat");
  add_command<BenchCommand>(wick, chosen, "bench", "Measure how fast a model generates");
  add_command<QuantizeCommand>(wick, chosen, "quantize", "Write a model as a smaller GGUF file");
  add_command<PerplexityCommand>(wick, chosen, "perplexity",
                                 "Measure how well a model predicts a text");
  add_command<EmbedCommand>(wick, chosen, "embed", "Turn texts into vectors");
  add_command<TranscribeCommand>(wick, chosen, "transcribe", "Write down speech, with Whisper");
  add_command<ImageCommand>(wick, chosen, "image",
                            "Make an image from a text, with Stable Diffusion");
  add_command<ServeCommand>(wick, chosen, "serve", "Answer OpenAI's and TEI's HTTP requests");
  add_command<PrecompileCommand>(wick, chosen, "precompile",
                                 "Compile a model's GPU kernels ahead of time, without a GPU");
  add_command<DoctorCommand>(wick, chosen, "doctor",
                             "Show the CPU's features and what CUDA libraries were found");
  wick.footer(
      "Example:\n"
      "  wick generate -m HuggingFaceTB/SmolLM2-135M-Instruct --chat -p \"Why is the sky "
      "blue?\"\n\n"
      "`wick COMMAND --help` lists a command's flags.");

  try {
    wick.parse(reversed_arguments(wick, argc, argv));
    if (!chosen) throw CLI::ValidationError("name a command, such as generate or chat");
    return chosen;
  } catch (const CLI::CallForVersion& version) {
    return [text = std::string(version.what())] { print(text + "\n"); };
  } catch (const CLI::CallForHelp&) {
    return [text = wick.help()] { print(text); };
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> given = wick.get_subcommands();
    const std::string command = given.empty() ? "wick" : "wick " + given.front()->get_name();
    throw UsageError(fmt::format("{}; see `{} --help`", escape_controls(error.what()), command));
  }
}

}  // namespace wick::cli

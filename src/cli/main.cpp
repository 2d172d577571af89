#include <array>
#include <new>

#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "cli/process.h"
#include "cli/serve_flags.h"
#include "core/fail.h"

namespace wick::cli {
namespace {

enum ExitStatus { kSuccess = 0, kFailure = 1, kWrongUsage = 2 };

int exit_with(ExitStatus status, std::string_view message) {
  report(fmt::format("error: {}", message));
  return status;
}

template <typename Command>
Action define(Syntax& syntax) {
  const auto command = std::make_shared<Command>();
  if constexpr (requires { command->json; }) {
    syntax.under("Options").toggle("--json", command->json, "Print the result as JSON");
  }
  add_flags(syntax, *command);
  return [command] { run(*command); };
}

void run_command(int argc, const char* const* argv) {
  if (argc == 2 && argv[1] == CompileKernelCommand::kName) return run(CompileKernelCommand{});
  const auto commands = std::to_array<Subcommand>({
      {"generate", "Continue a prompt, or answer it with --chat", define<GenerateCommand>},
      {"chat", "Hold a conversation with a model", define<ChatCommand>},
      {"tokenize", "Print the token ids of a text or a chat", define<TokenizeCommand>},
      {"bench", "Measure how fast a model generates", define<BenchCommand>},
      {"quantize", "Write a model as a smaller GGUF file", define<QuantizeCommand>},
      {"perplexity", "Measure how well a model predicts a text", define<PerplexityCommand>},
      {"embed", "Turn texts into vectors", define<EmbedCommand>},
      {"transcribe", "Write down speech, with Whisper", define<TranscribeCommand>},
      {"image", "Make an image from a text, with Stable Diffusion", define<ImageCommand>},
      {"serve", "Answer OpenAI's, Anthropic's and TEI's HTTP requests", define<ServeCommand>},
      {"pull", "Download a model from Hugging Face", define<PullCommand>},
      {"list", "Show the models that have been downloaded", define<ListCommand>},
      {"remove", "Delete a model that has been downloaded", define<RemoveCommand>},
      {"precompile", "Compile a model's GPU kernels ahead of time, without a GPU",
       define<PrecompileCommand>},
      {"doctor", "Show the CPU's features and what CUDA libraries were found",
       define<DoctorCommand>},
      {"completion", "Print what a shell needs to complete wick's commands",
       define<CompletionCommand>},
  });
  if (argc > 1 && argv[1] == kCompleteWord)
    return print_completions(commands, {argv + 2, argv + argc});
  const Program program{"wick runs machine-learning models on the CPU and on NVIDIA GPUs.",
                        "wick chat HuggingFaceTB/SmolLM2-135M-Instruct", commands};
  parse_arguments(program, argc, argv)();
}

}  // namespace
}  // namespace wick::cli

int main(int argc, char** argv) {
  using namespace wick::cli;
  prepare_process();
  try {
    wick::set_warning_handler(
        [](std::string_view message) { report(fmt::format("warning: {}", message)); });
    run_command(argc, argv);
    return kSuccess;
  } catch (const OutputClosed&) {
    return kSuccess;
  } catch (const UsageError& error) {
    return exit_with(kWrongUsage, error.what());
  } catch (const std::bad_alloc&) {
    return exit_with(kFailure, "out of memory; free some, or use a smaller model or --context");
  } catch (const std::exception& error) {
    return exit_with(kFailure, error.what());
  }
}

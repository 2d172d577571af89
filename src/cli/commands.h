#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/parser.h"
#include "tasks/generate/benchmark.h"
#include "tasks/transcribe/transcript_formats.h"
#include "wick/embedder.h"
#include "wick/generator.h"
#include "wick/image_generator.h"

// Each subcommand is a struct of its checked flags, with an `add_flags` and a `run` in the file of
// its name, or of its subject.
namespace wick::cli {

struct ModelFlags {
  std::string name;
  std::string revision = "main";
  std::string device = "auto";
  std::optional<DType> dtype;
  int threads = 0;
  std::int64_t context = 0;
  std::int64_t kv_memory = 0;
  std::string kv_dtype;
  std::int64_t gpu_memory = 0;
  std::optional<std::string> draft;
  std::int64_t draft_tokens = GeneratorOptions().draft_tokens;
  std::string quantization;
  std::string adapter;
  /// Those that requests choose.
  std::vector<NamedAdapter> adapters;
  std::string chat_template;
  /// For `bench`.
  RandomAdapters random_adapters;
  int ranks = 1;
};

/// At most one of these is given.
struct PromptFlags {
  std::optional<std::string> text;
  std::optional<std::string> file;
};

struct GenerateCommand {
  ModelFlags model;
  PromptFlags prompt;
  std::vector<TokenId> prompt_ids;
  bool chat = false;
  std::optional<std::string> system;
  GenerateOptions sampling;
  bool json = false;
};

struct ChatCommand {
  ModelFlags model;
  std::optional<std::string> system;
  GenerateOptions sampling;
  bool json = false;
};

struct TokenizeCommand {
  ModelFlags model;
  PromptFlags prompt;
  std::optional<std::string> messages_file;
  bool no_special = false;
  bool json = false;
};

struct BenchCommand {
  ModelFlags model;
  BenchmarkOptions workload;
  bool json = false;
};

struct QuantizeCommand {
  ModelFlags model;
  std::string output;
  std::int64_t split_size = 0;
  bool json = false;
};

struct PerplexityCommand {
  ModelFlags model;
  std::string file;
  bool json = false;
};

struct EmbedCommand {
  ModelFlags model;
  EmbedderOptions embedder;
  /// Either texts are given, or a file with one on each line.
  std::vector<std::string> texts;
  std::optional<std::string> file;
  EmbedOptions options;
  std::optional<std::string> output;
  bool json = false;
};

struct TranscribeCommand {
  ModelFlags model;
  std::string file;
  TranscribeOptions options;
  std::optional<TranscriptFormat> format;
  std::optional<std::string> output;
  bool json = false;
};

struct ImageCommand {
  ModelFlags model;
  std::string prompt;
  ImageOptions options;
  std::optional<std::string> output;
  bool json = false;
};

struct PrecompileCommand {
  ModelFlags model;
  std::vector<std::string> architectures;
  std::optional<Pooling> pooling;
  bool adapters = false;
  int jobs = 0;
  bool json = false;
};

struct PullCommand {
  ModelFlags model;
  bool json = false;
};

struct ListCommand {
  bool json = false;
};

struct RemoveCommand {
  std::string repo;
  /// If there is one, only the GGUF file that it picks goes.
  std::string tag;
  bool json = false;
};

struct CompletionCommand {
  std::string_view script;
};

/// What `precompile` starts for each kernel. It is not for users.
struct CompileKernelCommand {
  static constexpr std::string_view kName = "compile-kernel";
};

struct DoctorCommand {
  bool json = false;
};

void add_flags(Syntax& syntax, GenerateCommand& command);
void add_flags(Syntax& syntax, ChatCommand& command);
void add_flags(Syntax& syntax, TokenizeCommand& command);
void add_flags(Syntax& syntax, BenchCommand& command);
void add_flags(Syntax& syntax, QuantizeCommand& command);
void add_flags(Syntax& syntax, PerplexityCommand& command);
void add_flags(Syntax& syntax, EmbedCommand& command);
void add_flags(Syntax& syntax, TranscribeCommand& command);
void add_flags(Syntax& syntax, ImageCommand& command);
void add_flags(Syntax& syntax, PrecompileCommand& command);
void add_flags(Syntax& syntax, PullCommand& command);
void add_flags(Syntax& syntax, ListCommand& command);
void add_flags(Syntax& syntax, RemoveCommand& command);
void add_flags(Syntax& syntax, CompletionCommand& command);
void add_flags(Syntax& syntax, DoctorCommand& command);

void run(const GenerateCommand& command);
void run(const ChatCommand& command);
void run(const TokenizeCommand& command);
void run(const BenchCommand& command);
void run(const QuantizeCommand& command);
void run(const PerplexityCommand& command);
void run(const EmbedCommand& command);
void run(const TranscribeCommand& command);
void run(const ImageCommand& command);
void run(const PrecompileCommand& command);
void run(const PullCommand& command);
void run(const ListCommand& command);
void run(const RemoveCommand& command);
void run(const CompletionCommand& command);
void run(const CompileKernelCommand& command);
void run(const DoctorCommand& command);

}  // namespace wick::cli

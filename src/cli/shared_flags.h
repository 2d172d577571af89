#pragma once

#include <limits>

#include "cli/commands.h"
#include "cli/parser.h"

// The flags that several commands have.
namespace wick::cli {

inline constexpr std::int64_t kMaxCount = std::numeric_limits<std::int32_t>::max();
inline constexpr std::int64_t kMaxThreads = 1024;
/// The last lets the model stand without a flag.
inline constexpr const char* kModelNames = "-m,--model,model";
inline constexpr const char* kModelHelp =
    "A Hugging Face id, a folder or a weight file; ID:Q4_K_M picks a GGUF file";

// Each of these four adds what the one before it does, and more. `help` is that of --model.
void add_source_flags(Syntax& syntax, ModelFlags& model, const std::string& help = kModelHelp);
void add_model_flags(Syntax& syntax, ModelFlags& model, const std::string& help);
void add_weight_flags(Syntax& syntax, ModelFlags& model, const std::string& help = kModelHelp);
void add_decoder_flags(Syntax& syntax, ModelFlags& model, const std::string& help = kModelHelp);

void add_adapter_flag(Syntax& syntax, ModelFlags& model);
void add_kv_dtype_flag(Syntax& syntax, ModelFlags& model);
void add_template_flag(Syntax& syntax, ModelFlags& model);
void add_threads_flag(Flags flags, ModelFlags& model);
void add_sampling_flags(Syntax& syntax, GenerateOptions& sampling);
/// Adds -p, --prompt-file and what `add_other` does, of which exactly one has to be given. Returns
/// that third flag.
Flag add_prompt_flags(Syntax& syntax, PromptFlags& prompt,
                      const std::function<Flag(Flags&)>& add_other);

// For a command that they do not affect, so that a script can pass the same flags to every one.
void ignore_device_flags(Syntax& syntax, ModelFlags& model);
void ignore_seed_flag(Syntax& syntax);

}  // namespace wick::cli

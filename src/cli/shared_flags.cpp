#include "cli/shared_flags.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "engine/engine_options.h"
#include "engine/generation_config.h"
#include "nn/weights.h"
#include "runtime/placement.h"
#include "tasks/quantization.h"

namespace wick::cli {
namespace {

void add_device_flags(Flags flags, ModelFlags& model) {
  flags.parsed("--device", "NAME", model.device, parse_device,
               "auto (default), cpu, cuda or cuda:N");
  flags.parsed("--dtype", "NAME", model.dtype, parse_dtype, "auto (default), f32, f16 or bf16");
}

}  // namespace

void add_source_flags(Syntax& syntax, ModelFlags& model, const std::string& help) {
  Flags flags = syntax.under("Model");
  flags.parsed(kModelNames, "MODEL", model.name, parse_nonempty, help).require();
  flags.parsed("--revision", "NAME", model.revision, parse_nonempty,
               "A branch, tag or commit on the hub (default: main)");
}

void add_model_flags(Syntax& syntax, ModelFlags& model, const std::string& help) {
  add_source_flags(syntax, model, help);
  add_device_flags(syntax.under("Model"), model);
  add_threads_flag(syntax.under("Model"), model);
}

void add_weight_flags(Syntax& syntax, ModelFlags& model, const std::string& help) {
  add_model_flags(syntax, model, help);
  syntax.under("Model").parsed("--quant", "TYPE", model.quantization, parse_quantization,
                               "Quantize while loading: " + Quantization::names());
}

void add_decoder_flags(Syntax& syntax, ModelFlags& model, const std::string& help) {
  add_weight_flags(syntax, model, help);
  Flags flags = syntax.under("Model");
  flags.parsed("--context", "N", model.context, parse_context,
               "The most tokens in a prompt and its reply together");
  flags.parsed("--kv-memory", "SIZE", model.kv_memory, parse_size,
               "The most memory for the KV cache, such as 512M or 2GiB");
  add_kv_dtype_flag(syntax, model);
  flags.parsed("--gpu-memory", "SIZE", model.gpu_memory, parse_size,
               "The most to take of the GPU; weights that do not fit stay in host memory");
  const auto take_drafter = [&model](const std::string& name) {
    most_drafts({.draft = name});
    model.draft = name;
  };
  flags.value("--draft", "NAME",
              "Speculative decoding: ngram, which auto (default) means, or none (as in bench)",
              take_drafter);
  flags.count("--draft-tokens", model.draft_tokens, EngineOptions::kDrafts,
              "The most drafts for a reply in one step (default: 15, which is the limit)");
  flags.count("--tensor-parallel", model.ranks, {1, Placement::kMaxRanks},
              "Divide the model among N GPUs, or N ranks of mpirun or torchrun");
}

void add_kv_dtype_flag(Syntax& syntax, ModelFlags& model) {
  const auto take = [&model](const std::string& name) {
    kv_codes_named(name);
    model.kv_dtype = name;
  };
  syntax.under("Model").value("--kv-dtype", "NAME",
                              "auto (default) is exact; fp8 and q8_0 keep the KV cache in 8 bits",
                              take);
}

void add_template_flag(Syntax& syntax, ModelFlags& model) {
  syntax.under("Model").parsed("--chat-template", "FILE", model.chat_template, parse_nonempty,
                               "A Jinja file that replaces the model's chat template");
}

void add_adapter_flag(Syntax& syntax, ModelFlags& model) {
  syntax.under("Model").parsed("--adapter", "ADAPTER", model.adapter, parse_nonempty,
                               "A LoRA adapter in PEFT's format: a folder or a Hugging Face id");
}

void add_threads_flag(Flags flags, ModelFlags& model) {
  flags.count("--threads", model.threads, {0, kMaxThreads},
              "CPU threads (default: every usable core)");
}

void add_sampling_flags(Syntax& syntax, GenerateOptions& sampling) {
  Flags flags = syntax.under("Sampling (defaults come from the model's generation_config.json)");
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
      .allow_repeats();
  flags.toggle("--ignore-eos", sampling.ignore_eos, "Go on past the model's end token");
}

Flag add_prompt_flags(Syntax& syntax, PromptFlags& prompt,
                      const std::function<Flag(Flags&)>& add_other) {
  Flags flags = syntax.under("Prompt");
  const Flag text = flags.text("-p,--prompt", "TEXT", prompt.text, "The prompt");
  const Flag file = flags.parsed("--prompt-file", "FILE", prompt.file, parse_nonempty,
                                 "The prompt as a file; - is standard input");
  const Flag other = add_other(flags);
  syntax.check_finally([=] {
    if (std::ranges::count_if(std::array{text, file, other}, &Flag::is_given) != 1) {
      fail("give exactly one of --prompt, --prompt-file and {}", other.name());
    }
  });
  return other;
}

void ignore_device_flags(Syntax& syntax, ModelFlags& model) {
  add_device_flags(syntax.unlisted(), model);
}

void ignore_seed_flag(Syntax& syntax) { syntax.unlisted().value("--seed", "N", "", parse_seed); }

}  // namespace wick::cli

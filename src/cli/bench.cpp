#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "cli/tensor_parallel.h"
#include "core/fail.h"
#include "engine/engine_options.h"
#include "engine/generation_config.h"

namespace wick::cli {
namespace {

void measure(const BenchCommand& command, const SharedRanks& ranks) {
  BenchmarkOptions workload = command.workload;
  workload.generator = generator_options(command.model, ranks);
  workload.generator.draft = command.model.draft.value_or("none");
  workload.ranks = ranks;
  workload.adapters = command.model.random_adapters;
  if (!ranks) workload.generator.device = Device::open(command.model.device);
  const BenchmarkResult result = benchmark(command.model.name, workload);

  if (command.json) {
    return print_json({{"prefill_ms", result.prefill_ms},
                       {"prefill_tokens_per_s", result.prefill_tokens_per_s},
                       {"decode_tokens_per_s", result.decode_tokens_per_s},
                       {"drafted_tokens", result.drafted_tokens},
                       {"accepted_tokens", result.accepted_tokens},
                       {"bandwidth_share", result.bandwidth_share},
                       {"bandwidth_bytes_per_s", result.bandwidth},
                       {"weight_bytes", result.weight_bytes},
                       {"kv_bytes", result.kv_bytes},
                       {"host_weight_bytes", result.host_weight_bytes},
                       {"host_bandwidth_bytes_per_s", result.host_bandwidth},
                       {"weight_bytes_by_rank", result.weight_bytes_by_rank},
                       {"device", result.device},
                       {"dtype", to_string(result.dtype)},
                       {"prompt_tokens", workload.prompt_tokens},
                       {"new_tokens", workload.new_tokens},
                       {"batch", workload.batch},
                       {"adapters", workload.adapters.count}});
  }
  print(fmt::format("device     {}, {}\n", result.device, result.dtype));
  if (ranks) {
    print(fmt::format("ranks      {}, with {} of weights\n", ranks->size(),
                      listed(result.weight_bytes_by_rank, ", ", format_bytes)));
  }
  print(fmt::format("workload   {} prompt tokens, {} new tokens, batch of {}\n",
                    workload.prompt_tokens, workload.new_tokens, workload.batch));
  if (workload.adapters.count > 0)
    print(
        fmt::format("adapters   {} of rank {}\n", workload.adapters.count, workload.adapters.rank));
  print(fmt::format("prefill    {:.1f} ms, {:.1f} tokens/s\n", result.prefill_ms,
                    result.prefill_tokens_per_s));
  print(fmt::format("decode     {:.1f} tokens/s\n", result.decode_tokens_per_s));
  if (result.drafted_tokens > 0) {
    print(fmt::format("drafts     {} of {} accepted\n", result.accepted_tokens,
                      result.drafted_tokens));
  }
  print(
      fmt::format("bandwidth  {:.1f}% of {:.1f} GB/s; a step reads {} of weights and {} of cache\n",
                  result.bandwidth_share * 100, result.bandwidth / 1e9,
                  format_bytes(result.weight_bytes), format_bytes(result.kv_bytes)));
  if (result.host_weight_bytes > 0) {
    print(fmt::format("host       {} of those weights, which count at its {:.1f} GB/s\n",
                      format_bytes(result.host_weight_bytes), result.host_bandwidth / 1e9));
  }
}

}  // namespace

void add_flags(Syntax& syntax, BenchCommand& command) {
  add_decoder_flags(
      syntax, command.model,
      "A Hugging Face id, a folder or a file; a bare config.json means random weights");
  BenchmarkOptions& workload = command.workload;
  const auto help = [](std::string_view text, auto fallback) {
    return fmt::format("{} (default: {})", text, fallback);
  };
  Flags flags = syntax.under("Workload");
  flags.count("--prompt-tokens", workload.prompt_tokens, BenchmarkOptions::kPromptTokens,
              help("Tokens in each prompt", workload.prompt_tokens));
  flags.count("--new-tokens", workload.new_tokens, BenchmarkOptions::kNewTokens,
              help("Tokens in each reply", workload.new_tokens));
  flags.count("--batch", workload.batch, EngineOptions::kSlots,
              help("Sequences at once", workload.batch));
  RandomAdapters& adapters = command.model.random_adapters;
  flags.count("--adapters", adapters.count, BenchmarkOptions::kAdapters,
              "Random LoRA adapters, which the sequences take in turn");
  flags.count("--adapter-rank", adapters.rank, BenchmarkOptions::kAdapterRank,
              help("Their rank", adapters.rank));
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

void run(const BenchCommand& command) {
  with_ranks(command.model, [&](const SharedRanks& ranks) { measure(command, ranks); });
}

}  // namespace wick::cli

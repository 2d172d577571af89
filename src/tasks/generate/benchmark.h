#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/model_source.h"
#include "nn/adapters.h"
#include "runtime/ranks.h"
#include "wick/config.h"
#include "wick/generator.h"

namespace wick {

/// A workload of random prompts. The defaults are the reference workload.
struct BenchmarkOptions {
  using Range = Config::Range<std::int64_t>;
  static constexpr Range kPromptTokens{1, kMaxContext};
  /// The first token ends the prefill, and the others are the decode.
  static constexpr Range kNewTokens{2, kMaxContext};
  static constexpr Range kWarmUps{0, kMaxContext};
  static constexpr Range kRepeats{1, kMaxContext};
  static constexpr Range kAdapters{0, AdapterSet::kMaxAdapters};
  static constexpr Range kAdapterRank{1, 1024};

  /// A context of 0 means just what the workload needs.
  GeneratorOptions generator{.draft = "none"};
  SharedRanks ranks;
  std::int64_t prompt_tokens = 502;
  std::int64_t new_tokens = 200;
  /// How many sequences run at once.
  std::int64_t batch = 1;
  /// The sequences take them in turn.
  RandomAdapters adapters;
  float temperature = 2;
  float top_p = 1;
  std::uint64_t seed = 0;
  /// Untimed runs, and then the timed ones.
  int warm_ups = 1;
  int repeats = 3;
};

/// Times are medians, and rates count the tokens of the whole batch.
struct BenchmarkResult {
  /// From submitting the prompts until the host has every sequence's first token.
  double prefill_ms = 0;
  double prefill_tokens_per_s = 0;
  double decode_tokens_per_s = 0;
  /// In all timed runs.
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
  /// (weight_bytes + kv_bytes) × decode steps per second ÷ bandwidth, in which any weights in
  /// host memory count by the host's.
  double bandwidth_share = 0;
  /// In bytes per second, as Backend::measure_bandwidth gave it before the model was loaded.
  double bandwidth = 0;
  /// What one decode step must read: the weights less a table that only serves lookups, and the
  /// batch's keys and values at their mean length.
  std::int64_t weight_bytes = 0;
  std::int64_t kv_bytes = 0;
  /// How much of `weight_bytes` stays in host memory, and if any does, the host's bandwidth.
  std::int64_t host_weight_bytes = 0;
  double host_bandwidth = 0;
  /// All the weights that each rank holds. The figures above are rank 0's.
  std::vector<std::int64_t> weight_bytes_by_rank;
  /// The hardware in words.
  std::string device;
  DType dtype = DType::f32;
};

/// Times the engine that Generator runs, sampling included. `model` is named as for a Generator,
/// or is a config file ending in .json, which stands for random weights.
BenchmarkResult benchmark(std::string_view model, const BenchmarkOptions& options = {});

}  // namespace wick

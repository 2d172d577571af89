#include "tasks/generate/benchmark.h"

#include <algorithm>
#include <random>

#include "core/fail.h"
#include "core/stopwatch.h"
#include "engine/engine.h"
#include "engine/offload.h"
#include "tasks/checkpoint.h"
#include "tasks/generate/prompt_use.h"
#include "tasks/quantization.h"

namespace wick {
namespace {

struct Timing {
  double prefill_seconds = 0;
  double decode_tokens_per_s = 0;
  std::int64_t drafted = 0;
  std::int64_t accepted = 0;
};

void check(const BenchmarkOptions& options) {
  const auto require = [](std::string_view name, std::int64_t value,
                          BenchmarkOptions::Range range) {
    if (value < range.min || value > range.max) {
      fail("bench: {} must be from {} to {}, but is {}", name, range.min, range.max, value);
    }
  };
  require("prompt_tokens", options.prompt_tokens, BenchmarkOptions::kPromptTokens);
  require("new_tokens", options.new_tokens, BenchmarkOptions::kNewTokens);
  require("adapters", options.adapters.count, BenchmarkOptions::kAdapters);
  require("adapter_rank", options.adapters.rank, BenchmarkOptions::kAdapterRank);
  require("warm_ups", options.warm_ups, BenchmarkOptions::kWarmUps);
  require("repeats", options.repeats, BenchmarkOptions::kRepeats);
  Sampling{.temperature = options.temperature, .top_p = options.top_p}.check();
}

EngineOptions engine_options(const BenchmarkOptions& options, const PromptUse& use, Device device) {
  EngineOptions result = EngineOptions::from(options.generator, device);
  const std::int64_t needed = (use.is_source() ? 1 : options.prompt_tokens) + options.new_tokens;
  if (result.context == 0) result.context = needed;
  if (result.context < needed) {
    fail(
        "bench: the workload's {} tokens do not fit the context of {}; shorten it, or set a larger "
        "context",
        needed, result.context);
  }
  result.slots = options.batch;
  result.reuse = EngineOptions::Reuse::none;
  result.check();
  return result;
}

void require_whole_batch(const CachePlan& plan, std::int64_t batch) {
  if (plan.full_sequences < batch) {
    fail("bench: memory holds the KV cache of {} sequences, not {}; use a smaller batch or context",
         plan.full_sequences, batch);
  }
}

Timing run_once(Engine& engine, const PromptUse& use, const BenchmarkOptions& options,
                std::mt19937_64& random) {
  std::uniform_int_distribution<TokenId> any_token(0, static_cast<TokenId>(use.vocabulary - 1));
  RequestId last{};
  for (std::int64_t i = 0; i < options.batch; ++i) {
    Request request{.prompt = std::vector<TokenId>(options.prompt_tokens),
                    .max_tokens = options.new_tokens,
                    .sampling = {.temperature = options.temperature, .top_p = options.top_p},
                    .seed = random()};
    std::ranges::generate(request.prompt, [&] { return any_token(random); });
    if (options.adapters.count > 0) request.adapter = static_cast<int>(i % options.adapters.count);
    last = engine.submit(use.for_engine(std::move(request)));
  }

  // Prompts are read in order, so the last one's first token ends the prefill. Tokens that the
  // others drew until then are not counted as decoded.
  const Stopwatch stopwatch;
  std::optional<double> prefill_seconds;
  std::int64_t decoded = 0, drafted = 0, accepted = 0;
  while (!engine.idle()) {
    const std::vector<Event> events = engine.step();
    if (prefill_seconds) decoded += std::ssize(events);
    for (const Event& event : events) {
      if (!event.error.empty()) throw Error(event.error);
      drafted += event.drafted;
      accepted += event.was_drafted ? 1 : 0;
      if (!prefill_seconds && event.request == last) prefill_seconds = stopwatch.seconds();
    }
  }
  return {*prefill_seconds, static_cast<double>(decoded) / (stopwatch.seconds() - *prefill_seconds),
          drafted, accepted};
}

double median(std::vector<Timing> timings, double Timing::* field) {
  std::ranges::sort(timings, {}, field);
  return (timings[(timings.size() - 1) / 2].*field + timings[timings.size() / 2].*field) / 2;
}

/// What a decode step reads of the cache, on average.
std::int64_t mean_kv_bytes(const CacheShape& shape, const BenchmarkOptions& options) {
  const std::int64_t mean_length =
      (shape.source_positions > 0 ? 1 : options.prompt_tokens) + options.new_tokens / 2;
  std::int64_t bytes = 0;
  for (const CacheShape::Group& group : shape.groups()) {
    const std::int64_t seen = group.window > 0 ? std::min(group.window, mean_length) : mean_length;
    bytes += options.batch * (group.over == Span::source ? options.prompt_tokens : seen) *
             group.token_bytes;
  }
  return bytes;
}

}  // namespace

BenchmarkResult benchmark(std::string_view model, const BenchmarkOptions& options) {
  check(options);
  const auto source = ModelSource::open(model, options.generator.hub);
  const ModelConfig config = ModelConfig::read(*source, options.generator.family);
  const Device device = options.generator.device ? *options.generator.device : Device::open("auto");
  const PromptUse use{config.vocabulary, config.context, config.encoder_input};
  const EngineOptions limits = engine_options(options, use, device);
  const Weights stored =
      open_weights_or_random(*source, config,
                             {.device = device,
                              .dtype = options.generator.dtype,
                              .ranks = options.ranks,
                              .kv_codes = kv_codes_named(options.generator.kv_dtype)});
  const Weights adapted = with_random_adapters(
      quantized(stored, config, options.generator.quantization), config.build, options.adapters);
  const Weights weights =
      fitted_to_device(config.build, adapted, limits, options.generator.gpu_memory);

  // What cannot fit fails before anything is measured or loaded.
  require_whole_batch(plan_cache(Footprint::of(config.build, weights), config.context, limits,
                                 memory_before(weights)),
                      options.batch);

  Backend& backend = Backend::of(device);
  BenchmarkResult result{.bandwidth = backend.measure_bandwidth(), .device = backend.description()};
  if (WeightsImpl::of(weights).on_host)
    result.host_bandwidth = Backend::of(Device::cpu()).measure_bandwidth();
  Engine engine(config.build, weights, limits);
  require_whole_batch(engine.plan(), options.batch);

  std::mt19937_64 random(options.seed);
  std::vector<Timing> timings;
  for (int run = -options.warm_ups; run < options.repeats; ++run) {
    const Timing timing = run_once(engine, use, options, random);
    if (run >= 0) timings.push_back(timing);
  }

  const auto batch = static_cast<double>(options.batch);
  const double prefill_seconds = median(timings, &Timing::prefill_seconds);
  result.prefill_ms = 1000 * prefill_seconds;
  result.prefill_tokens_per_s =
      batch * static_cast<double>(options.prompt_tokens) / prefill_seconds;
  result.decode_tokens_per_s = median(timings, &Timing::decode_tokens_per_s);
  for (const Timing& timing : timings) {
    result.drafted_tokens += timing.drafted;
    result.accepted_tokens += timing.accepted;
  }
  result.dtype = engine.footprint().cache.dtype;
  result.weight_bytes = engine.footprint().streamed_bytes(options.batch);
  result.weight_bytes_by_rank = engine.weight_bytes_by_rank();
  result.kv_bytes = mean_kv_bytes(engine.footprint().cache, options);
  result.host_weight_bytes = engine.footprint().streamed_host_bytes(options.batch);
  const auto on_host = static_cast<double>(result.host_weight_bytes);
  const double least_seconds =
      (static_cast<double>(result.weight_bytes + result.kv_bytes) - on_host) / result.bandwidth +
      (on_host > 0 ? on_host / result.host_bandwidth : 0);
  result.bandwidth_share = least_seconds * result.decode_tokens_per_s / batch;
  return result;
}

}  // namespace wick

#include "engine/engine.h"

#include <algorithm>

#include "backends/cpu/thread_pool.h"
#include "core/fail.h"
#include "engine/followers.h"

namespace wick {
namespace {

void warn_of_surprises(const Footprint& model, const EngineOptions& options,
                       const CachePlan& plan) {
  if (plan.context > model.context) {
    warn("the context of {} tokens is beyond the {} that the model was made for", plan.context,
         model.context);
  } else if (options.context == 0 && plan.context < model.context) {
    warn("the context is shortened from {} to {} tokens, so that the KV cache fits in memory",
         model.context, plan.context);
  }
}

}  // namespace

struct Engine::Loaded {
  LoadedShard shard;
  Footprint footprint;
  CachePlan plan;
  EngineOptions options;
};

Engine::Loaded Engine::load_model(const ModelBuilder& build, const Weights& weights,
                                  EngineOptions options) {
  options.check();
  options.chunk = std::max(options.chunk, options.slots);
  const Footprint footprint = Footprint::of(build, weights);
  // This fails now rather than after loading.
  plan_cache(footprint, footprint.context, options, memory_before(weights));

  // The threads start now, so that their stacks are not counted as free address space.
  if (weights.device().is_cpu()) cpu::thread_pool().run(2, [](std::int64_t) {});
  LoadedShard shard(build, weights, footprint);
  const CachePlan plan = plan_cache(footprint, footprint.context, options,
                                    shard.spare_memory + footprint.weight_bytes);
  warn_of_surprises(footprint, options, plan);
  if (ranks_of(weights)) announce_plan(*ranks_of(weights), plan, options);
  return {std::move(shard), footprint, plan, options};
}

Engine::Engine(const ModelBuilder& build, const Weights& weights, const EngineOptions& options)
    : Engine(load_model(build, weights, options), weights.device()) {}

Engine::Engine(Loaded loaded, Device device)
    : steps_in_flight_(loaded.options.steps_in_flight),
      footprint_(std::move(loaded.footprint)),
      weight_bytes_(std::move(loaded.shard.weight_bytes)),
      plan_(std::move(loaded.plan)),
      scheduler_(footprint_.cache, footprint_.vocabulary, plan_, loaded.options),
      runner_(std::move(loaded.shard.model), footprint_, plan_, loaded.options, device) {}

RequestId Engine::submit(Request request) {
  return scheduler_.submit(checked(std::move(request), footprint_.vocabulary, plan_.context));
}

std::vector<Event> Engine::advance() {
  while (std::ssize(in_flight_) < steps_in_flight_) {
    Step step = scheduler_.plan();
    if (step.rows.empty()) break;
    PendingDraws draws = runner_.launch(step);
    in_flight_.push_back({std::move(step), std::move(draws)});
  }
  if (in_flight_.empty()) return {};
  const InFlight oldest = std::move(in_flight_.front());
  in_flight_.pop_front();
  return scheduler_.complete(oldest.step, oldest.draws());
}

std::vector<Event> Engine::step() {
  try {
    return advance();
  } catch (...) {
    in_flight_.clear();
    scheduler_.clear();
    throw;
  }
}

}  // namespace wick

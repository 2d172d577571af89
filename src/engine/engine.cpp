#include "engine/engine.h"

#include <algorithm>

#include "core/backend.h"
#include "core/fail.h"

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
  if (options.expects_drafts && plan.draft_slots == 0) {
    warn("there will be no drafts, as {}",
         model.verifies ? "the context leaves no memory for them" : "the model cannot verify them");
  }
}

EngineOptions checked_limits(EngineOptions options) {
  options.check();
  options.chunk = std::max(options.chunk, options.slots);
  return options;
}

EngineOptions fitted(EngineOptions options, const Footprint& footprint, std::int64_t memory) {
  if (footprint.host_bytes == 0) {
    options.chunk = grown_chunk(footprint, checked_limits(options), memory);
  } else {
    // The host has a part in each step.
    options.capture = false;
    options.draft_costs = kHostDraftCosts;
    if (options.fed_tokens > 0) options.chunk = footprint.planned_chunk;
  }
  return checked_limits(options);
}

Engine::Resident load_resident(const ModelBuilder& build, const Weights& weights,
                               const EngineOptions& options) {
  const Footprint footprint = Footprint::of(build, weights);
  // This fails now rather than after loading.
  const std::int64_t memory = memory_before(weights);
  plan_cache(footprint, footprint.context, fitted(options, footprint, memory), memory);

  Backend::of(weights.device()).warm_up();
  return {LoadedShard(build, weights, footprint), footprint, weights.device()};
}

CachePlan announced_plan(const Engine::Resident& resident, const EngineOptions& options) {
  const Footprint& footprint = resident.footprint;
  const CachePlan plan = plan_cache(footprint, footprint.context, options, resident.memory());
  warn_of_surprises(footprint, options, plan);
  if (const SharedRanks& ranks = resident.shard.model.ranks()) announce_plan(*ranks, plan, options);
  return plan;
}

}  // namespace

Engine::Engine(const ModelBuilder& build, const Weights& weights, const EngineOptions& options)
    : Engine(load_resident(build, weights, checked_limits(options)), options) {}

Engine::Engine(Resident resident, const EngineOptions& options)
    : resident_(std::move(resident)),
      options_(fitted(options, resident_.footprint, resident_.memory())),
      plan_(announced_plan(resident_, options_)),
      scheduler_(footprint().cache, footprint().vocabulary, plan_, options_,
                 DraftBudget(footprint(), plan_, options_)),
      runner_(resident_.shard.model, footprint(), plan_, options_, resident_.device) {}

RequestId Engine::submit(Request request) {
  check_source_and_adapter(request, footprint());
  return scheduler_.submit(checked(std::move(request), footprint().vocabulary, plan_.context));
}

void Engine::advance(const EventListener& listener) {
  while (std::ssize(in_flight_) < options_.steps_in_flight) {
    Step step = scheduler_.plan();
    if (step.rows.empty()) break;
    PendingDraws draws = runner_.launch(step);
    in_flight_.push_back({std::move(step), std::move(draws)});
  }
  if (in_flight_.empty()) return;
  const InFlight oldest = std::move(in_flight_.front());
  in_flight_.pop_front();
  scheduler_.complete(oldest.step, oldest.draws(), listener);
}

std::vector<Event> Engine::step() {
  std::vector<Event> events;
  step([&](Event event) {
    events.push_back(std::move(event));
    return true;
  });
  return events;
}

void Engine::step(const EventListener& listener) {
  try {
    advance(listener);
  } catch (...) {
    in_flight_.clear();
    scheduler_.clear();
    throw;
  }
}

}  // namespace wick

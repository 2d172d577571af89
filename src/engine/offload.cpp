#include "engine/offload.h"

#include <algorithm>

#include "core/backend.h"
#include "core/fail.h"
#include "engine/cache_plan.h"

namespace wick {
namespace {

/// What a GPU's driver takes for a process.
constexpr std::int64_t kDriverBytes = std::int64_t{640} << 20;
/// Unless a context is given, weights leave the device only if it would be shorter than the first.
/// Then enough leave for the second.
constexpr std::int64_t kLeastContext = 2048;
constexpr std::int64_t kUsefulContext = 8192;

std::int64_t context_or(std::int64_t usual, const Footprint& footprint,
                        const EngineOptions& options) {
  return std::min(options.context > 0 ? options.context : std::min(usual, footprint.context),
                  footprint.max_context);
}

/// Returns false if the rest never fits.
bool leave_enough_on_host(Footprint& footprint, EngineOptions options, std::int64_t memory) {
  const std::int64_t context = context_or(kUsefulContext, footprint, options);
  if (options.fed_tokens > 0) options.chunk = streaming_chunk(footprint, memory);
  // A server takes a part of what is spare for its further slots.
  const auto fits = [&] {
    const std::int64_t beyond = memory_needed(footprint, context, options) - footprint.weight_bytes;
    return footprint.weight_bytes + beyond * 4 / 3 <= memory;
  };
  for (const bool experts : {true, false}) {
    for (auto group = footprint.movable.rbegin(); group != footprint.movable.rend(); ++group) {
      if (fits()) return true;
      if (group->are_experts == experts) footprint.leave_on_host(*group);
    }
  }
  return memory_needed(footprint, context_or(1, footprint, options), options) <= memory;
}

std::string describe_host_weights(const Footprint& footprint) {
  std::int64_t layers = 0;
  std::string_view first_projection;
  for (const MovableWeights& group : footprint.movable) {
    if (group.is_on_host && group.are_experts) ++layers;
    if (group.is_on_host && !group.are_experts && first_projection.empty())
      first_projection = group.path;
  }
  std::vector<std::string> parts;
  if (layers > 0)
    parts.push_back(fmt::format("the experts of {} layer{}", layers, layers > 1 ? "s" : ""));
  if (!first_projection.empty())
    parts.push_back(fmt::format("the projections from {} on", quote(first_projection)));
  return listed(parts, " and ");
}

}  // namespace

Weights fitted_to_device(const ModelBuilder& build, const Weights& weights,
                         const EngineOptions& options, std::int64_t gpu_memory) {
  if (gpu_memory < 0)
    fail("gpu_memory: expected a size, or 0 for what is free, but got {}", gpu_memory);
  if (Backend::of(weights.device()).is_host()) return weights;
  Weights capped = WeightsImpl::changed(weights, [&](WeightsImpl& impl) {
    if (gpu_memory > 0)
      impl.memory_before =
          std::clamp<std::int64_t>(gpu_memory - kDriverBytes, 0, impl.memory_before);
  });
  if (ranks_of(weights)) return capped;

  const std::int64_t memory = memory_before(capped);
  Footprint footprint = Footprint::of(build, capped);
  // What fits nowhere is refused by the engine, with the whole model's size.
  if (memory_needed(footprint, context_or(kLeastContext, footprint, options), options) <= memory ||
      !leave_enough_on_host(footprint, options, memory) || footprint.host_bytes == 0) {
    return capped;
  }
  if (const std::int64_t room = Backend::of(Device::cpu()).free_memory();
      footprint.host_bytes > room) {
    fail(
        "not enough memory: {} of the weights do not fit the GPU, but the host has only {} free; "
        "free some, or use a smaller or a quantized model",
        format_bytes(footprint.host_bytes), format_bytes(room));
  }
  warn(
      "the model does not fit in {} of GPU memory, so {} stay in host memory ({}), and {} of "
      "weights on the GPU",
      format_bytes(gpu_memory > 0 ? std::min(gpu_memory, memory + kDriverBytes) : memory),
      describe_host_weights(footprint), format_bytes(footprint.host_bytes),
      format_bytes(footprint.weight_bytes));
  auto paths = std::make_shared<std::set<std::string>>();
  for (const MovableWeights& group : footprint.movable) {
    if (group.is_on_host) paths->insert(group.path);
  }
  return WeightsImpl::changed(capped, [&](WeightsImpl& impl) { impl.on_host = paths; });
}

}  // namespace wick

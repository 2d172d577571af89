#include "engine/offload.h"

#include <algorithm>

#include "core/backend.h"
#include "core/fail.h"
#include "engine/cache_plan.h"

namespace wick {
namespace {

/// What a GPU's driver takes for a process.
constexpr std::int64_t kDriverBytes = std::int64_t{640} << 20;
/// Unless a context is given, weights leave the device only if it would be under kLeastContext.
/// Then enough leave for this one.
constexpr std::int64_t kUsefulContext = 8192;

std::int64_t context_or(std::int64_t usual, const Footprint& footprint,
                        const EngineOptions& options) {
  return std::min(options.context > 0 ? options.context : std::min(usual, footprint.context),
                  footprint.max_context);
}

/// Gives way until the model fits, in the order that slows decoding least. Experts leave the device
/// first. Then prompts get shorter chunks, and then lose the room to stream experts. The other
/// projections, which every token reads, go last.
class Retreat {
 public:
  Retreat(Footprint& footprint, const EngineOptions& options, std::int64_t memory)
      : footprint_(footprint), options_(options), memory_(memory) {}

  /// Nothing if the rest never fits.
  std::optional<HostPlacement> place() {
    const bool chooses_chunk = options_.fed_tokens > 0;
    if (chooses_chunk) options_.chunk = streaming_chunk(footprint_, memory_);
    leave_on_host(/*experts=*/true);
    while (!fits() && chooses_chunk && options_.chunk > kLeastStreamingChunk) options_.chunk /= 2;
    if (!fits()) {
      placement_.streams_experts = false;
      for (MovableWeights& group : footprint_.movable) group.streams = !group.are_experts;
    }
    leave_on_host(/*experts=*/false);
    placement_.chunk = options_.chunk;
    const std::int64_t least =
        memory_needed(footprint_, context_or(kLeastContext, footprint_, options_), options_);
    return least <= memory_ ? std::optional(placement_) : std::nullopt;
  }

 private:
  /// Each chunk of a prompt sends all that streams, so shorter ones would leave the bus no rest.
  static constexpr std::int64_t kLeastStreamingChunk = 1024;

  bool fits() const {
    const std::int64_t fixed =
        footprint_.weight_bytes + footprint_.streaming_bytes() + options_.spare_memory;
    const std::int64_t needed =
        memory_needed(footprint_, context_or(kUsefulContext, footprint_, options_), options_);
    // A server takes a quarter of the rest for its further slots.
    return fixed + (needed - fixed) * 4 / 3 <= memory_;
  }

  void leave_on_host(bool experts) {
    for (auto group = footprint_.movable.rbegin(); group != footprint_.movable.rend(); ++group) {
      if (group->are_experts != experts || fits()) continue;
      footprint_.leave_on_host(*group);
      placement_.paths.insert(group->path);
    }
  }

  Footprint& footprint_;
  EngineOptions options_;
  std::int64_t memory_;
  HostPlacement placement_;
};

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

std::int64_t within_gpu_memory(std::int64_t free, std::int64_t gpu_memory) {
  return gpu_memory > 0 ? std::clamp<std::int64_t>(gpu_memory - kDriverBytes, 0, free) : free;
}

Weights fitted_to_device(const ModelBuilder& build, const Weights& weights,
                         const EngineOptions& options, std::int64_t gpu_memory) {
  if (gpu_memory < 0)
    fail("gpu_memory: expected a size, or 0 for what is free, but got {}", gpu_memory);
  if (Backend::of(weights.device()).is_host()) return weights;
  Weights capped = WeightsImpl::changed(weights, [&](WeightsImpl& impl) {
    impl.memory_before = within_gpu_memory(impl.memory_before, gpu_memory);
  });
  if (ranks_of(weights)) return capped;

  const std::int64_t memory = memory_before(capped);
  Footprint footprint = Footprint::of(build, capped);
  if (memory_needed(footprint, context_or(kLeastContext, footprint, options), options) <= memory)
    return capped;
  const std::optional<HostPlacement> placement = Retreat(footprint, options, memory).place();
  // What fits nowhere is refused by the engine, with the whole model's size.
  if (!placement || placement->paths.empty()) return capped;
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
  return WeightsImpl::changed(capped, [&](WeightsImpl& impl) {
    impl.on_host = std::make_shared<HostPlacement>(*placement);
  });
}

}  // namespace wick

#include "engine/footprint.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "engine/source_batch.h"
#include "engine/step_layout.h"
#include "wick/autograd.h"

namespace wick {
namespace {

/// Enough that what a step takes in any case counts for little.
constexpr std::int64_t kMeasuredTokens = 256;

LoadedModel build_dry(const ModelBuilder& build, const Weights& weights, const DryRun& run) {
  try {
    return {build, dry(weights, run)};
  } catch (const Indivisible& reason) {
    std::vector<std::string> counts;
    for (int count = 1; count <= Placement::kMaxRanks; ++count) {
      try {
        build(WeightsImpl::changed(dry(weights, run), [&](WeightsImpl& impl) {
          impl.target.ranks = std::make_shared<Ranks>(0, count);
        }));
        counts.push_back(std::to_string(count));
      } catch (const Indivisible&) {  // NOLINT(bugprone-empty-catch): that count is left out.
      }
    }
    fail("the model does not divide among {} ranks, as it has {}; these counts would work: {}",
         ranks_of(weights)->size(), reason.what(), listed(counts));
  }
}

/// How much of some experts none of the tokens takes.
std::int64_t idle_bytes(const Footprint& footprint, std::int64_t bytes, std::int64_t tokens) {
  const double idle = std::pow(1 - footprint.active_share, static_cast<double>(tokens));
  return std::llround(idle * static_cast<double>(bytes));
}

}  // namespace

Footprint Footprint::of(const ModelBuilder& build, const Weights& weights) {
  const NoGrad inference;
  const DryRun run(weights.device());
  const LoadedModel loaded = build_dry(build, weights, run);
  const Model::Traits& traits = loaded.model().traits();
  const Ledger& ledger = loaded.ledger();
  const std::int64_t context = std::min(traits.context, kMaxContext);
  Footprint footprint{
      .context = context,
      .max_context = traits.has_last_position ? context : kMaxContext,
      .source = traits.source,
      .adapters = ledger.adapters,
      .shapes = ledger.shapes,
      .cache = ledger.cache,
      .weight_bytes = ledger.bytes + ledger.padding,
      .padding_bytes = ledger.padding,
      .movable = ledger.movable,
      .constant_bytes = std::max<std::int64_t>(run.allocated_bytes() - ledger.bytes, 0)};

  if (const auto& placement = WeightsImpl::of(weights).on_host)
    footprint.planned_chunk = placement->chunk;
  for (MovableWeights& group : footprint.movable) {
    if (group.is_on_host) footprint.leave_on_host(group);
  }

  CacheShape& shape = footprint.cache;
  if (const auto& source = traits.source) {
    shape.has_equal_sources = source->kind != Media::Kind::text;
    shape.source_positions = shape.has_equal_sources ? source->positions : source->length;
  }

  const std::int64_t tokens = std::min(kMeasuredTokens, context);
  // With the whole context's table, as sparse attention does less while that is within its budget.
  const auto limits = StepLayout::Limits::of(shape, 1, context);
  const StateCache cache(shape, std::vector(shape.groups().size(), limits.pages), limits.slots,
                         run.device(), &ledger);
  const auto batch_of = [&](const StepShape& sizes) {
    const StepLayout layout(limits, sizes);
    return layout.view(Tensor::empty({layout.size()}, DType::i32, run.device()), cache).batch;
  };

  const Batch prompt = batch_of({Batch::Kind::prefill, tokens, 1, 1, tokens, ledger.adapters > 0});
  Tensor hidden;
  footprint.token_bytes =
      ceil_div(run.measure([&] { hidden = loaded.forward(prompt); }).peak_bytes, tokens);
  footprint.width = hidden.size(1);
  shape.dtype = hidden.dtype();
  footprint.logit_bytes = ceil_div(
      run.measure([&] { footprint.vocabulary = loaded.logits(hidden, prompt.adapters).size(1); })
          .peak_bytes,
      tokens);

  if (traits.source) {
    const SourceBatch longest(loaded,
                              PackedSources::blank(*traits.source, {shape.source_positions}));
    Batch first = batch_of({Batch::Kind::prefill, 1, 1, 1, 1});
    footprint.source_bytes = run.measure([&] {
                                  longest.encode_into(first);
                                  loaded.forward(first);
                                })
                                 .peak_bytes;
  }

  const Batch token = batch_of(StepShape::decode(1));
  footprint.sequence_bytes = run.measure([&] { loaded.forward(token); }).peak_bytes;
  const DryRun::Cost step = run.measure([&] { loaded.logits(loaded.forward(token)); });
  footprint.lookup_bytes = step.lookup_bytes;
  footprint.expert_bytes = step.expert_bytes;
  footprint.active_share = step.active_share;

  try {
    // Unequal sizes show up a model that would take this for a decode step.
    const Batch drafts = batch_of(StepShape::verify(5, 3));
    run.measure([&] { loaded.forward(drafts); });
    footprint.verifies = true;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it runs without drafts.
  }
  return footprint;
}

std::int64_t Footprint::streamed_bytes(std::int64_t tokens) const {
  return weight_bytes - padding_bytes + host_bytes - lookup_bytes -
         idle_bytes(*this, expert_bytes, tokens);
}

std::int64_t Footprint::streamed_host_bytes(std::int64_t tokens) const {
  std::int64_t experts = 0;
  for (const MovableWeights& group : movable)
    experts += group.is_on_host && group.are_experts ? group.bytes : 0;
  return host_bytes - idle_bytes(*this, experts, tokens);
}

std::int64_t Footprint::streaming_bytes() const {
  std::int64_t largest = 0;
  for (const MovableWeights& group : movable) {
    if (group.is_on_host && group.streams) largest = std::max(largest, group.bytes + group.padding);
  }
  // As they arrive, and as the device lays them out.
  return 2 * largest;
}

void Footprint::leave_on_host(MovableWeights& group) {
  group.is_on_host = true;
  weight_bytes -= group.bytes + group.padding;
  padding_bytes -= group.padding;
  host_bytes += group.bytes;
}

}  // namespace wick

#include "engine/step_runner.h"

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "engine/words.h"
#include "wick/autograd.h"

namespace wick {
namespace {

/// The batch sizes that decode steps are padded to: 1, 2, 4, 8, 16, 24, 32, 40, ... 64, 80, ...
std::vector<StepShape> decode_buckets(std::int64_t slots) {
  std::vector<StepShape> buckets;
  for (std::int64_t rows = 1; rows < slots;) {
    buckets.push_back(StepShape::decode(rows));
    const auto quarter = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(rows) / 4);
    rows += std::clamp<std::int64_t>(quarter, std::min<std::int64_t>(rows, 8), 64);
  }
  buckets.push_back(StepShape::decode(slots));
  return buckets;
}

/// The shapes that steps with drafts are padded to, each with one more row for its padding.
std::vector<StepShape> verify_buckets(const CachePlan& plan, const EngineOptions& options) {
  std::vector<StepShape> buckets;
  if (plan.draft_slots == 0) return buckets;
  for (std::int64_t tokens = 2; tokens <= kMaxVerifiedTokens; tokens *= 2) {
    // A bucket is left out if the one with half its tokens or a quarter of its rows holds its
    // steps.
    for (std::int64_t rows = 1;
         rows <= kMaxVerifiedRows && rows / 4 < std::min(options.slots, tokens - 1); rows *= 4) {
      const std::int64_t sequences = std::min(rows, options.slots);
      if (tokens / 2 < sequences + std::min(sequences * options.drafts, plan.draft_slots))
        buckets.push_back(StepShape::verify(tokens, sequences + 1));
    }
  }
  return buckets;
}

std::vector<StepShape> all_buckets(const CachePlan& plan, const EngineOptions& options) {
  std::vector<StepShape> buckets = decode_buckets(options.slots);
  std::ranges::copy(verify_buckets(plan, options), std::back_inserter(buckets));
  std::ranges::sort(buckets, {},
                    [](const StepShape& b) { return std::tuple(b.tokens, b.kind, b.rows); });
  return buckets;
}

/// No step's layout is longer.
StepShape largest_shape(const EngineOptions& options) {
  return {.kind = Batch::Kind::verify,
          .tokens = std::max(options.chunk, kMaxVerifiedTokens),
          .rows = options.slots + 1,
          .samples = std::max(options.slots, kMaxVerifiedTokens),
          .adapted = true};
}

/// The same shapes, and if the model has adapters, each once more with them.
std::vector<StepShape> with_adapted(std::vector<StepShape> shapes, const Footprint& footprint) {
  if (footprint.adapters == 0) return shapes;
  for (StepShape shape : std::vector(shapes)) {
    shape.adapted = true;
    shapes.push_back(shape);
  }
  return shapes;
}

/// A backend may choose kernels by the number of tokens, rows or queries, but treats those from 5
/// to 16, and those from 17 on, like one of their ends.
std::set<std::int64_t> sizes_up_to(std::int64_t limit) {
  std::set<std::int64_t> sizes{limit};
  for (const std::int64_t size : {1, 2, 3, 4, 5, 16, 17}) sizes.insert(std::min(size, limit));
  return sizes;
}

/// Steps that between them need every kernel.
std::vector<StepShape> representative_shapes(const CachePlan& plan, const EngineOptions& options) {
  const std::int64_t context = plan.context;
  std::vector<StepShape> shapes;
  for (const std::int64_t rows : sizes_up_to(options.slots)) {
    for (const std::int64_t queries : sizes_up_to(std::min(options.chunk - rows + 1, context))) {
      shapes.push_back({Batch::Kind::prefill, queries + rows - 1, rows, rows, queries});
    }
    shapes.push_back(
        {Batch::Kind::prefill, rows, rows, 0, 1});  // Single tokens from within prompts.
    shapes.push_back(StepShape::decode(rows));
  }
  // Experts go by the tokens in all, which several short prompts may bring to a whole chunk.
  if (context + options.slots <= options.chunk && options.slots > 1) {
    const std::int64_t tokens = std::min(options.chunk, options.slots * context);
    shapes.push_back({Batch::Kind::prefill, tokens, options.slots, options.slots, context});
  }
  if (options.capture) return shapes;
  std::ranges::copy(all_buckets(plan, options), std::back_inserter(shapes));
  // Without graphs, no step is padded to a bucket.
  for (const std::int64_t drafts : {2, 4}) {
    if (drafts <= plan.draft_slots) shapes.push_back(StepShape::verify(1 + drafts, 1));
  }
  return shapes;
}

/// Likewise for the sources that a step may encode: the positions of each.
std::set<std::vector<std::int64_t>> representative_sources(const CacheShape& shape,
                                                           const EngineOptions& options) {
  const std::int64_t longest = shape.source_positions;
  const std::int64_t room = source_positions_per_step(shape, options);
  std::set<std::vector<std::int64_t>> sets;
  for (const std::int64_t first :
       shape.has_equal_sources ? std::set{longest} : sizes_up_to(longest)) {
    for (const std::int64_t others : {shape.has_equal_sources ? first : 1, first}) {
      for (const std::int64_t count :
           sizes_up_to(std::min(options.slots, 1 + (room - first) / others))) {
        std::vector<std::int64_t> positions(count, others);
        positions.front() = first;
        sets.insert(std::move(positions));
      }
    }
  }
  return sets;
}

}  // namespace

StepRunner::StepRunner(LoadedModel model, const Footprint& footprint, const CachePlan& plan,
                       const EngineOptions& options, Device device)
    : backend_(Backend::of(device)),
      model_(std::move(model)),
      cache_(footprint.cache, plan.pages, options.slots + plan.draft_slots + 1 + plan.snapshots,
             device, &model_.ledger()),
      limits_(
          StepLayout::Limits::of(footprint.cache, options.slots + plan.draft_slots, plan.context)),
      staging_(StepLayout(limits_, largest_shape(options)).size()),
      buffer_(Tensor::from(staging_, {std::ssize(staging_)}, device)),
      sampler_(buffer_.narrow(0, 0, 2 * limits_.slots), footprint.vocabulary, options.processor),
      runner_(
          device, [this](const StepShape& shape) { run(shape); },
          options.capture ? with_adapted(all_buckets(plan, options), footprint)
                          : std::vector<StepShape>(),
          [&] { rehearse(footprint, plan, options); }) {
  cache_.copy_state(StateCopy::kZeros, limits_.slots);
}

void StepRunner::rehearse(const Footprint& footprint, const CachePlan& plan,
                          const EngineOptions& options) const {
  for (const StepShape& shape : with_adapted(representative_shapes(plan, options), footprint)) {
    run(shape);
  }
  if (footprint.source) {
    for (const auto& positions : representative_sources(footprint.cache, options)) {
      const SourceBatch sources(model_, PackedSources::blank(*footprint.source, positions));
      const std::int64_t rows = std::ssize(positions);
      run({Batch::Kind::prefill, rows, rows, rows, 1}, &sources);
    }
  }
  for (std::int64_t group = 0; group < limits_.groups; ++group) cache_.copy_page(group, 0, 0);
  if (plan.draft_slots > 0) sampler_.rehearse();
  cache_.copy_state(0, 1);
  cache_.copy_state(StateCopy::kZeros, 0);
}

void StepRunner::run(const StepShape& shape, const SourceBatch* sources,
                     PromptScorer* scorer) const {
  const NoGrad inference;
  StepLayout::Inputs inputs = StepLayout(limits_, shape).view(buffer_, cache_);
  const SharedRanks& ranks = model_.ranks();
  if (ranks) ranks->broadcast(inputs.batch.ids, 0);  // Only rank 0 knows what was drawn.
  if (sources) sources->encode_into(inputs.batch);
  Tensor output = model_.forward(inputs.batch);
  Tensor adapters = inputs.batch.adapters;
  for (std::int64_t first = shape.scored_begin; first < shape.scored_end;
       first += PromptScorer::kRowsAtOnce) {
    const std::int64_t count = std::min(PromptScorer::kRowsAtOnce, shape.scored_end - first);
    // Every rank has a part in them.
    const Tensor logits =
        model_.logits(output.narrow(0, first, count),
                      shape.adapted ? adapters.narrow(0, first, count) : Tensor());
    if (scorer) scorer->score(logits, first);
  }
  if (shape.samples == 0) return;
  if (shape.samples < shape.tokens) {
    output = index_select(output, 0, inputs.logit_rows);
    if (shape.adapted) adapters = index_select(adapters, 0, inputs.logit_rows);
  }
  const Tensor logits = model_.logits(output, adapters);
  if (!ranks || ranks->leads()) sampler_.sample(logits, inputs.sampling_rows);
}

void StepRunner::queue(const Orders& orders) try {
  for (const PageCopy& copy : orders.copies) cache_.copy_page(copy.group, copy.from, copy.to);
  for (const StateCopy& copy : orders.state_copies) cache_.copy_state(copy.from, copy.to);
  const StepLayout layout(limits_, orders.shape);
  // Attention that is composed of primitives goes over a table's whole width.
  if (!backend_.has_graphs()) limits_.pages = layout.pages_in(std::ssize(orders.words));
  const Tensor target = buffer_.narrow(0, layout.upload_start(), std::ssize(orders.words));
  backend_.upload(orders.words.data(), target.data(), byte_size(target));
  if (!orders.sources.positions.empty()) {
    const SourceBatch sources(model_, orders.sources);
    run(orders.shape, &sources, orders.scorer);
  } else if (orders.scorer) {
    run(orders.shape, nullptr, orders.scorer);
  } else {
    runner_.run(orders.shape);
  }
} catch (const std::exception& error) {
  // The others are somewhere within the step, and there is no way back.
  if (model_.ranks()) model_.ranks()->fail_all(error.what());
  throw;
}

PendingDraws StepRunner::launch(const Step& step) {
  sampler_.upload_tables(step);
  const StepShape shape = runner_.padded(StepShape::of(step));
  std::optional<PromptScorer> scorer;
  if (shape.scored_end > 0) scorer.emplace(step, buffer_.device());
  const Orders orders{shape,
                      step.copies,
                      step.state_copies,
                      StepLayout(limits_, shape).pack(step, staging_),
                      PackedSources::of(step.sources),
                      scorer ? &*scorer : nullptr};
  if (const SharedRanks& ranks = model_.ranks()) {
    std::string announcement;
    append_words<StepShape>(announcement, {&shape, 1});
    append_words(announcement, orders.copies);
    append_words(announcement, orders.state_copies);
    append_words(announcement, orders.words);
    append_words<std::int64_t>(announcement, orders.sources.positions);
    append_words(announcement, orders.sources.all_words());
    append_words<std::int32_t>(announcement, orders.sources.rows);
    ranks->announce(announcement);
  }
  queue(orders);
  if (!scorer) return sampler_.download(step);
  return [sampled = sampler_.download(step), scores = *std::move(scorer)] {
    std::vector<Draw> draws = sampled();
    scores.add_to(draws);
    return draws;
  };
}

void StepRunner::follow(std::string_view announcement) {
  const auto as_tensor = [](const std::vector<std::int32_t>& words) {
    return Tensor::from(words, {std::ssize(words)});
  };
  // A braced list is evaluated in order.
  queue({take_words<StepShape>(announcement).at(0),
         take_words<PageCopy>(announcement),
         take_words<StateCopy>(announcement),
         take_words<std::int32_t>(announcement),
         {take_words<std::int64_t>(announcement), as_tensor(take_words<std::int32_t>(announcement)),
          take_words<std::int32_t>(announcement)}});
}

}  // namespace wick

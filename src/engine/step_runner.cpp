#include "engine/step_runner.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "wick/error.h"

namespace wick {
namespace {

/// The batch sizes that decode steps are padded to: 1, 2, 4, 8, 16, 24, 32, 40, ... 64, 80, ...
std::vector<std::int64_t> decode_buckets(std::int64_t slots) {
  std::vector<std::int64_t> buckets;
  for (std::int64_t rows = 1; rows < slots;) {
    buckets.push_back(rows);
    const auto quarter = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(rows) / 4);
    rows += std::clamp<std::int64_t>(quarter, std::min<std::int64_t>(rows, 8), 64);
  }
  buckets.push_back(slots);
  return buckets;
}

/// Steps that between them need every kernel. A backend may choose kernels by the number of tokens,
/// rows or queries, but treats those from 5 to 16, and those from 17 on, like one of their ends.
std::vector<StepShape> representative_shapes(const EngineOptions& options, std::int64_t context) {
  const auto sizes_up_to = [](std::int64_t limit) {
    std::set<std::int64_t> sizes{limit};
    for (const std::int64_t size : {1, 2, 3, 4, 5, 16, 17}) sizes.insert(std::min(size, limit));
    return sizes;
  };
  std::vector<StepShape> shapes;
  for (const std::int64_t rows : sizes_up_to(options.slots)) {
    for (const std::int64_t queries : sizes_up_to(std::min(options.chunk - rows + 1, context))) {
      shapes.push_back({queries + rows - 1, rows, rows, queries});
    }
  }
  for (const std::int64_t rows : decode_buckets(options.slots)) {
    shapes.push_back(StepShape::decode(rows));
  }
  return shapes;
}

/// The same words, as f32.
Tensor as_f32(const Tensor& words) {
  TensorImpl view = TensorImpl::of(words);
  view.dtype = DType::f32;
  return TensorImpl::make(std::move(view));
}

}  // namespace

StepRunner::StepRunner(Decoder decoder, std::int64_t vocabulary, const CacheShape& shape,
                       const CachePlan& plan, const EngineOptions& options, Device device)
    : backend_(Backend::of(device)),
      decoder_(std::move(decoder)),
      cache_(shape, plan.pages, device),
      limits_{options.slots, std::ssize(plan.pages), ceil_div(plan.context, kPageSize)},
      staging_(StepLayout(limits_, {options.chunk, options.slots, options.slots}).size()),
      buffer_(Tensor::from(staging_, {std::ssize(staging_)}, device)),
      tokens_(buffer_.narrow(0, 0, options.slots)),
      logprobs_(as_f32(buffer_.narrow(0, options.slots, options.slots))),
      counts_(Tensor::empty({options.slots, vocabulary}, DType::i32, device)) {
  backend_.prepare([&] {
    for (const StepShape& step : representative_shapes(options, plan.context)) run(step);
  });
  if (!options.capture) return;
  for (const std::int64_t rows : decode_buckets(options.slots)) {
    graphs_[rows] = backend_.capture([this, rows] { run(StepShape::decode(rows)); });
  }
}

StepRunner::~StepRunner() {
  try {
    backend_.synchronize();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failed device runs nothing more.
  }
}

void StepRunner::run(const StepShape& shape) const {
  StepLayout::Inputs inputs = StepLayout(limits_, shape).view(buffer_);
  inputs.batch.ids = index_select(buffer_, 0, inputs.token_sources);
  Tensor output = decoder_.forward(inputs.batch, &cache_);
  if (shape.samples == 0) return;
  if (shape.samples < shape.tokens) output = index_select(output, 0, inputs.logit_rows);
  sample({.logits = decoder_.logits(output),
          .rows = inputs.sampling_rows,
          .counts = counts_,
          .tokens = tokens_,
          .logprobs = logprobs_});
}

/// Starts a slot's penalty counts from the prompt. The sampler adds the tokens that it draws.
void StepRunner::count_prompt(const Sequence& sequence) const {
  std::vector<std::int32_t> counts(counts_.size(1));
  for (const TokenId token : sequence.request.prompt) ++counts[token];
  const Tensor row = counts_.select(0, sequence.slot);
  backend_.upload(counts.data(), row.data(), byte_size(row));
}

StepRunner::PendingDraws StepRunner::launch(const Step& step) {
  for (const Step::Row& row : step.rows) {
    const bool penalized = row.sequence->request.sampling.repeat_penalty != 1;
    if (penalized && row.samples() && row.draw() == 0) count_prompt(*row.sequence);
  }

  StepShape shape = StepShape::of(step);
  const auto graph = shape.max_queries == 1 ? graphs_.lower_bound(shape.rows) : graphs_.end();
  if (graph != graphs_.end()) shape = StepShape::decode(graph->first);
  const StepLayout layout(limits_, shape);
  const std::span words = layout.pack(step, staging_);
  const Tensor target = buffer_.narrow(0, layout.upload_start(), std::ssize(words));
  backend_.upload(words.data(), target.data(), byte_size(target));
  if (graph != graphs_.end()) {
    graph->second();
  } else {
    run(shape);
  }

  return [slots = static_cast<std::size_t>(limits_.slots),
          download = backend_.download_later(tokens_.data(), 2 * byte_size(tokens_))] {
    const std::span<const std::byte> bytes = download();
    std::vector<Draw> draws(slots);
    for (std::size_t slot = 0; slot < slots; ++slot) {
      std::memcpy(&draws[slot].token, &bytes[slot * sizeof(TokenId)], sizeof(TokenId));
      std::memcpy(&draws[slot].logprob, &bytes[(slots + slot) * sizeof(float)], sizeof(float));
    }
    return draws;
  };
}

}  // namespace wick

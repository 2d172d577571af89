#include "engine/step_runner.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "engine/words.h"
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
    shapes.push_back({rows, rows, 0, 1});  // Single tokens from within prompts.
  }
  for (const std::int64_t rows : decode_buckets(options.slots)) {
    shapes.push_back(StepShape::decode(rows));
  }
  return shapes;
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
      sampler_(buffer_.narrow(0, 0, 2 * options.slots), vocabulary) {
  backend_.prepare([&] {
    for (const StepShape& step : representative_shapes(options, plan.context)) run(step);
    for (std::size_t group = 0; group < plan.pages.size(); ++group) cache_.copy_page(group, 0, 0);
  });
  if (!options.capture) return;
  // The largest first, so that the others fit in its memory.
  const std::vector<std::int64_t> buckets = decode_buckets(options.slots);
  for (const std::int64_t rows : std::views::reverse(buckets)) {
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
  const SharedRanks& ranks = decoder_.ranks();
  if (ranks) ranks->broadcast(inputs.batch.ids, 0);  // Only rank 0 knows what was drawn.
  Tensor output = decoder_.forward(inputs.batch, &cache_);
  if (shape.samples == 0) return;
  if (shape.samples < shape.tokens) output = index_select(output, 0, inputs.logit_rows);
  const Tensor logits = decoder_.logits(output);
  if (!ranks || ranks->leads()) sampler_.sample(logits, inputs.sampling_rows);
}

void StepRunner::queue(const StepShape& shape, std::span<const PageCopy> copies,
                       std::span<const std::int32_t> words) try {
  for (const PageCopy& copy : copies) cache_.copy_page(copy.group, copy.from, copy.to);
  const Tensor target =
      buffer_.narrow(0, StepLayout(limits_, shape).upload_start(), std::ssize(words));
  backend_.upload(words.data(), target.data(), byte_size(target));
  const auto graph = shape.is_decode() ? graphs_.find(shape.rows) : graphs_.end();
  if (graph != graphs_.end()) {
    graph->second();
  } else {
    run(shape);
  }
} catch (const std::exception& error) {
  // The others are somewhere within the step, and there is no way back.
  if (decoder_.ranks()) decoder_.ranks()->fail_all(error.what());
  throw;
}

PendingDraws StepRunner::launch(const Step& step) {
  sampler_.upload_tables(step);
  StepShape shape = StepShape::of(step);
  const auto graph = shape.is_decode() ? graphs_.lower_bound(shape.rows) : graphs_.end();
  if (graph != graphs_.end()) shape = StepShape::decode(graph->first);
  const std::span words = StepLayout(limits_, shape).pack(step, staging_);
  if (const SharedRanks& ranks = decoder_.ranks()) {
    std::string announcement;
    append_words<StepShape>(announcement, {&shape, 1});
    append_words<PageCopy>(announcement, step.copies);
    append_words(announcement, words);
    ranks->announce(announcement);
  }
  queue(shape, step.copies, words);
  return sampler_.download(step);
}

void StepRunner::follow(std::string_view announcement) {
  const StepShape shape = take_words<StepShape>(announcement).at(0);
  const std::vector<PageCopy> copies = take_words<PageCopy>(announcement);
  queue(shape, copies, take_words<std::int32_t>(announcement));
}

}  // namespace wick

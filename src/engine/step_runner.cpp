#include "engine/step_runner.h"

#include <algorithm>
#include <bit>
#include <set>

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
      shapes.push_back({Batch::Kind::prefill, queries + rows - 1, rows, rows, queries});
    }
    shapes.push_back(
        {Batch::Kind::prefill, rows, rows, 0, 1});  // Single tokens from within prompts.
    shapes.push_back(StepShape::decode(rows));
  }
  if (!options.capture)
    std::ranges::copy(decode_buckets(options.slots), std::back_inserter(shapes));
  return shapes;
}

}  // namespace

StepRunner::StepRunner(LoadedModel model, const Footprint& footprint, const CachePlan& plan,
                       const EngineOptions& options, Device device)
    : backend_(Backend::of(device)),
      model_(std::move(model)),
      cache_(footprint.cache, plan.pages, options.slots, device),
      limits_{options.slots, std::ssize(plan.pages), ceil_div(plan.context, kPageSize)},
      staging_(
          StepLayout(limits_, {Batch::Kind::prefill, options.chunk, options.slots, options.slots})
              .size()),
      buffer_(Tensor::from(staging_, {std::ssize(staging_)}, device)),
      sampler_(buffer_.narrow(0, 0, 2 * options.slots), footprint.vocabulary),
      runner_(
          device, [this](const StepShape& shape) { run(shape); },
          options.capture ? decode_buckets(options.slots) : std::vector<StepShape>(),
          [&] {
            for (const StepShape& shape : representative_shapes(options, plan.context)) run(shape);
            for (std::size_t group = 0; group < plan.pages.size(); ++group)
              cache_.copy_page(group, 0, 0);
          }) {}

void StepRunner::run(const StepShape& shape) const {
  const NoGrad inference;
  const StepLayout::Inputs inputs = StepLayout(limits_, shape).view(buffer_, cache_);
  const SharedRanks& ranks = model_.ranks();
  if (ranks) ranks->broadcast(inputs.batch.ids, 0);  // Only rank 0 knows what was drawn.
  Tensor output = model_.forward(inputs.batch);
  if (shape.samples == 0) return;
  if (shape.samples < shape.tokens) output = index_select(output, 0, inputs.logit_rows);
  const Tensor logits = model_.logits(output);
  if (!ranks || ranks->leads()) sampler_.sample(logits, inputs.sampling_rows);
}

void StepRunner::queue(const StepShape& shape, std::span<const PageCopy> copies,
                       std::span<const std::int32_t> words) try {
  for (const PageCopy& copy : copies) cache_.copy_page(copy.group, copy.from, copy.to);
  const Tensor target =
      buffer_.narrow(0, StepLayout(limits_, shape).upload_start(), std::ssize(words));
  backend_.upload(words.data(), target.data(), byte_size(target));
  runner_.run(shape);
} catch (const std::exception& error) {
  // The others are somewhere within the step, and there is no way back.
  if (model_.ranks()) model_.ranks()->fail_all(error.what());
  throw;
}

PendingDraws StepRunner::launch(const Step& step) {
  sampler_.upload_tables(step);
  const StepShape shape = runner_.padded(StepShape::of(step));
  const std::span words = StepLayout(limits_, shape).pack(step, staging_);
  if (const SharedRanks& ranks = model_.ranks()) {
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

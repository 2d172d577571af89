#include "tasks/embed/batch_runner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/backend.h"
#include "core/tensor_impl.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// Beyond these, a GPU takes longer over the kernels than the host takes to launch them.
constexpr std::array kTokenBuckets = {16, 32, 64, 96, 128, 192, 256, 384, 512};
constexpr std::int64_t kBucketTokensPerSequence = 8;
constexpr std::int64_t kMaxPieceSequences = 1024;
/// The rows of a result may be as long as a vocabulary.
constexpr std::int64_t kMaxResultElements = std::int64_t{1} << 24;
/// With this many tokens, a layer's activations stay in a CPU's caches.
constexpr std::int64_t kHostPieceTokens = 512;

std::vector<BatchShape> bucket_shapes(std::int64_t max_tokens, std::int64_t max_length) {
  std::vector<BatchShape> shapes;
  for (const std::int64_t bucket : kTokenBuckets) {
    const std::int64_t tokens = std::min(bucket, max_tokens);
    shapes.push_back({tokens, std::min(bucket / kBucketTokensPerSequence, tokens),
                      std::min(tokens, max_length)});
    if (tokens == max_tokens) break;
  }
  return shapes;
}

/// Batches that between them need every kernel. A backend may choose kernels by the number of
/// tokens, sequences or queries, but treats each like the next power of two.
std::vector<BatchShape> representative_batches(const BatchShape& most) {
  std::vector<BatchShape> shapes;
  for (std::int64_t power = 1; power < 2 * most.tokens; power *= 2) {
    const std::int64_t size = std::min(power, most.tokens);
    const std::int64_t longest = std::min(size, most.longest);
    for (const auto& [length, tokens] : {std::pair(longest, size), std::pair(longest, most.tokens),
                                         std::pair(std::int64_t{1}, size)}) {
      const std::int64_t sequences = std::min(tokens / length, most.sequences);
      shapes.push_back({sequences * length, sequences, length});
    }
  }
  return shapes;
}

}  // namespace

BatchRunner::Options BatchRunner::Options::of(Device device, std::int64_t max_batch_tokens) {
  if (Backend::of(device).is_host()) return {max_batch_tokens, kHostPieceTokens, false};
  return {max_batch_tokens, max_batch_tokens, Backend::of(device).has_graphs()};
}

BatchRunner::BatchRunner(EmbeddingNetwork network, const Options& options)
    : network_(std::move(network)),
      most_{
          options.max_batch_tokens,
          std::clamp<std::int64_t>(kMaxResultElements / network_.dimensions, 1, kMaxPieceSequences),
          network_.max_length},
      piece_tokens_(options.piece_tokens),
      buffer_(Tensor::empty({BatchLayout({options.max_batch_tokens, kMaxPieceSequences}).size()},
                            DType::i32, network_.device)),
      // SPLADE's launches depend on each sequence's length.
      buckets_(options.capture && network_.pooling != Pooling::splade
                   ? bucket_shapes(options.max_batch_tokens, network_.max_length)
                   : std::vector<BatchShape>()),
      result_(
          Tensor::empty({buckets_.empty() ? 0 : buckets_.back().sequences * network_.dimensions},
                        DType::f32, network_.device)),
      runner_(
          network_.device,
          [this](const BatchShape& shape) {
            result_.narrow(0, 0, shape.sequences * network_.dimensions).copy_(compute(shape, {}));
          },
          buckets_, [this] { rehearse(); }) {}

std::int64_t BatchRunner::working_bytes() const {
  const std::int64_t tokens = std::min(std::max(piece_tokens_, most_.longest), most_.tokens);
  const std::int64_t rows =
      most_.sequences + (network_.pooling == Pooling::splade ? kSpladeRows : 0);
  const std::int64_t results = tokens * network_.width + rows * network_.dimensions;
  // They are joined into one copy.
  return tokens * network_.token_bytes + 2 * results * std::int64_t{sizeof(float)};
}

void BatchRunner::rehearse() const {
  for (const BatchShape& shape : representative_batches(most_)) {
    Ranges ranges{std::vector<TokenRange>(shape.sequences), {{0, 1}}};
    ranges.sequences.front().count = shape.longest;
    compute(shape, ranges);
  }
}

Tensor BatchRunner::pool(const Tensor& x, const BatchLayout::Views& views,
                         const Ranges& ranges) const {
  if (network_.pooling == Pooling::mean) return pool_mean(x, views.pool_starts, views.pool_counts);
  if (network_.pooling == Pooling::splade) {
    return pool_splade(x, ranges.sequences, network_.vocabulary, network_.token_logits);
  }
  return index_select(x, 0, views.pool_starts.slice(0, 0, -1));
}

Tensor BatchRunner::compute(const BatchShape& shape, const Ranges& ranges) const {
  const BatchLayout::Views views = BatchLayout(shape).view(buffer_);
  const Tensor tokens = network_.transformer(views.batch, views.segments);
  Tensor pooled = pool(tokens, views, ranges);
  for (const EmbeddingNetwork::Stage& head : network_.heads) pooled = head(pooled);
  std::vector parts{pooled.to(DType::f32).view({-1})};
  for (const auto& [first, count] : ranges.per_token) {
    parts.push_back(tokens.narrow(0, first, count).view({-1}));
  }
  return parts.size() == 1 ? parts.front() : cat(parts);
}

void BatchRunner::run_piece(std::span<const Input> inputs, Outputs& outputs) {
  Ranges ranges;
  for (std::int64_t first = 0; const Input& input : inputs) {
    const TokenRange range{first, std::ssize(input.tokens.ids)};
    ranges.sequences.push_back(range);
    if (input.per_token) ranges.per_token.push_back(range);
    first += range.count;
  }
  const BatchShape needed = BatchShape::of(inputs);
  const bool replays =
      ranges.per_token.empty() && !buckets_.empty() && buckets_.back().holds(needed);
  const BatchShape shape = replays ? runner_.padded(needed) : needed;

  const std::vector<std::int32_t> words = BatchLayout(shape).pack(inputs, network_);
  Backend& backend = Backend::of(network_.device);
  backend.upload(words.data(), buffer_.data(), std::ssize(words) * size_of(DType::i32));
  if (replays) runner_.run(shape);
  const std::int64_t dimensions = network_.dimensions;
  const Tensor result =
      replays ? result_.narrow(0, 0, needed.sequences * dimensions) : compute(needed, ranges);
  const std::vector<float> values = result.to_vector<float>();
  network_.files.check();

  auto pooled = values.begin();
  auto tokens = pooled + needed.sequences * dimensions;
  for (const Input& input : inputs) {
    if (input.per_token) {
      const auto first =
          std::exchange(tokens, tokens + std::ssize(input.tokens.ids) * network_.width);
      outputs.emplace_back(first, tokens);
    } else {
      outputs.emplace_back(pooled, pooled + dimensions);
    }
    pooled += dimensions;
  }
}

BatchRunner::Outputs BatchRunner::run(std::span<const Input> inputs) {
  Outputs outputs;
  outputs.reserve(inputs.size());
  while (!inputs.empty()) {
    std::int64_t count = 1;
    std::int64_t tokens = std::ssize(inputs.front().tokens.ids);
    for (; count < std::min<std::int64_t>(std::ssize(inputs), most_.sequences); ++count) {
      tokens += std::ssize(inputs[count].tokens.ids);
      if (tokens > piece_tokens_) break;
    }
    run_piece(inputs.first(count), outputs);
    inputs = inputs.subspan(count);
  }
  return outputs;
}

}  // namespace wick

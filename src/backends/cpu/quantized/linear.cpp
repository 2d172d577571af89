#include <algorithm>
#include <array>
#include <vector>

#include "backends/cpu/linear_stages.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/quantized/packing.h"
#include "backends/cpu/quantized/products.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

/// Tokens are rounded and multiplied in batches.
constexpr Index kBatch = PanelProduct::kMaxTokens;
/// Tokens rounded at once, which bounds the temporary memory.
constexpr Index kMaxRoundedTokens = 8 * kBatch;
/// So many panels meet one batch after the other, and stay in the L2 cache meanwhile.
constexpr Index kBlockPanels = 4;
static_assert(kBlockPanels * kPanelRows <= kChunk);

/// Consecutive tokens, normalized and rounded. Each batch is stored as [slices, tokens].
class RoundedTokens {
 public:
  RoundedTokens(const LinearStages& stages, Index first, Index count, Index depth)
      : first_(first),
        end_(first + count),
        slices_(depth / RoundedSlice::kSize),
        memory_(allocate(count * slices_ * Index{sizeof(RoundedSlice)})) {
    constexpr Index kPasses = 4;
    parallel_for(count, kPasses * depth, [&](Index begin, Index end) {
      const Scratch row(depth);
      for (Index i = begin; i < end; ++i) {
        const Batch into = batch(first + i - i % kBatch);
        stages.read_token(first + i, row.data());
        kernels().round_slices(row.data(), slices_, into.slices + i % kBatch, into.tokens);
      }
    });
  }

  struct Batch {
    RoundedSlice* slices;
    Index tokens;
  };

  /// The one that starts with `token`.
  Batch batch(Index token) const {
    return {static_cast<RoundedSlice*>(memory_.get()) + (token - first_) * slices_,
            std::min(kBatch, end_ - token)};
  }
  Index first() const { return first_; }
  Index end() const { return end_; }
  Index slices() const { return slices_; }

 private:
  Index first_, end_, slices_;
  Allocation memory_;
};

class QuantizedLinear {
 public:
  explicit QuantizedLinear(const LinearArgs& args)
      : stages_(args),
        tokens_(args.x.size(0)),
        depth_(args.x.size(1)),
        halves_(args.gated ? 2 : 1) {
    for (std::size_t i = 0; i < args.weights.size(); ++i) {
      parts_[i] = Panels(args.weights[i]);
      if (i == 0 || !args.gated) panels_ += parts_[i].count();
    }
  }

  void run() const {
    for (Index first = 0; first < tokens_; first += kMaxRoundedTokens) {
      const RoundedTokens x = rounded(first);
      parallel_for(panels_, work_of_panel(x),
                   [&](Index begin, Index end) { multiply_panels(x, begin, end); });
    }
  }

  /// As many as there is room for.
  RoundedTokens rounded(Index first) const {
    return {stages_, first, std::min(kMaxRoundedTokens, tokens_ - first), depth_};
  }
  Index panels() const { return panels_; }
  Index work_of_panel(const RoundedTokens& x) const {
    return kPanelRows * halves_ * depth_ * (x.end() - x.first());
  }

  void multiply_panels(const RoundedTokens& x, Index begin, Index end) const {
    const Scratch products(x.batch(x.first()).tokens * halves_ * kBlockPanels * kPanelRows);
    while (begin < end) {
      const Block block = block_at(begin, std::min(kBlockPanels, end - begin));
      multiply(x, block, products.data());
      begin += block.panels;
    }
  }

 private:
  /// Some panels of a part, or with a gate of both, and the columns of the output that they give.
  struct Block {
    const Panels* part;
    Index panel, panels;
    Index column, columns;
  };

  /// Up to `most` panels, counted through all parts; a block ends where a part does.
  Block block_at(Index panel, Index most) const {
    const Panels* part = parts_.data();
    Index column = 0;
    for (; panel >= part->count(); ++part) {
      panel -= part->count();
      column += part->rows();
    }
    const Index row = panel * kPanelRows;
    const Index columns = std::min(most * kPanelRows, part->rows() - row);
    return {part, panel, ceil_div(columns, kPanelRows), column + row, columns};
  }

  void multiply(const RoundedTokens& x, const Block& block, float* products) const {
    const Index width = block.panels * kPanelRows;
    const Rows<float> y{products, halves_ * width};
    for (Index token = x.first(); token < x.end(); token += kBatch) {
      const auto [slices, tokens] = x.batch(token);
      for (Index half = 0; half < halves_; ++half) {
        const Panels& part = block.part[half];
        for (Index i = 0; i < block.panels; ++i) {
          integers_.multiply({part.dtype(), part.tile(block.panel + i), slices, x.slices(), tokens,
                              y.from(0, half * width + i * kPanelRows)});
        }
      }
      for (Index i = 0; i < tokens; ++i) {
        stages_.finish(token + i, block.column, block.columns, {y[i], width});
      }
    }
  }

  const IntegerKernels& integers_ = integer_kernels();
  LinearStages stages_;
  Index tokens_, depth_, halves_;
  std::array<Panels, LinearArgs::kMaxParts> parts_;
  /// Of all parts, or with a gate of one.
  Index panels_ = 0;
};

}  // namespace

void quantized_linear(const LinearArgs& args) { QuantizedLinear(args).run(); }

void quantized_linears(std::span<const LinearArgs> layers) {
  static_assert(kFewTokens <= kMaxRoundedTokens);
  const std::vector<QuantizedLinear> linears(layers.begin(), layers.end());
  std::vector<RoundedTokens> inputs;
  inputs.reserve(linears.size());
  for (const QuantizedLinear& linear : linears) inputs.push_back(linear.rounded(0));
  const Index each = linears.front().panels();
  parallel_for(each * std::ssize(linears), linears.front().work_of_panel(inputs.front()),
               [&](Index begin, Index end) {
                 for (Index i = begin / each; i * each < end; ++i) {
                   linears[i].multiply_panels(inputs[i], std::max<Index>(begin - i * each, 0),
                                              std::min(end - i * each, each));
                 }
               });
}

}  // namespace wick::cpu

#include <algorithm>
#include <array>
#include <vector>

#include "backends/cpu/linear_stages.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/fail.h"

// The tokens are sorted by adapter, and go through its factors a few at a time.
namespace wick::cpu {
namespace {

class LoraProducts {
 public:
  explicit LoraProducts(const LoraArgs& args) : args_(args), stages_(args.layer) {
    Index column = 0;
    for (std::size_t part = 0; part < args.loras.size(); ++part) {
      const fast::LoraStack& lora = args.loras[part];
      max_rank_ = std::max(max_rank_, lora.max_rank);
      for (Index at = 0; at < lora.b.size(1) && (part == 0 || !args.layer.gated); at += kChunk) {
        blocks_.push_back({part, at, column + at, std::min(kChunk, lora.b.size(1) - at)});
      }
      column += lora.b.size(1);
    }
    group_tokens();
  }

  void run() const {
    const Index parts = std::ssize(args_.loras);
    const Index depth = args_.layer.x.size(1);
    const Scratch memory(std::ssize(tokens_) * parts * max_rank_);
    const Rows<float> shrunk{memory.data(), parts * max_rank_};
    parallel_for(std::ssize(groups_) * parts, max_rank_ * depth, [&](Index begin, Index end) {
      const Scratch inputs(kGroupTokens * depth);
      for (Index i = begin; i < end; ++i)
        shrink(groups_[i / parts], i % parts, {inputs.data(), depth}, shrunk);
    });
    const Index blocks = std::ssize(blocks_);
    parallel_for(std::ssize(groups_) * blocks, max_rank_ * kChunk, [&](Index begin, Index end) {
      const Scratch sums(kGroupTokens * 2 * kChunk);
      for (Index i = begin; i < end; ++i)
        expand(groups_[i / blocks], blocks_[i % blocks], shrunk, {sums.data(), 2 * kChunk});
    });
  }

 private:
  static constexpr Index kGroupTokens = 12;

  struct Ranks {
    Index first = 0, count = 0;
  };
  /// Some of `tokens_` that have one adapter, and its rows in each part.
  struct Group {
    Index first, count;
    std::array<Ranks, LinearArgs::kMaxParts> ranks;
  };
  /// Some columns: where they start in their part, and in the result.
  struct Block {
    std::size_t part;
    Index start, column, columns;
  };

  static Ranks ranks_of(const fast::LoraStack& lora, Index adapter) {
    if (adapter < 0 || adapter + 1 >= lora.offsets.numel()) return {};
    const Index first = data_as<std::int32_t>(lora.offsets)[adapter];
    const Index end = data_as<std::int32_t>(lora.offsets)[adapter + 1];
    if (first < 0 || end < first || end > std::min(lora.a.size(0), first + lora.max_rank)) {
      fail("lora_linear: adapter {} has rows {} to {}, but there are {}, and max_rank is {}",
           adapter, first, end, lora.a.size(0), lora.max_rank);
    }
    return {first, end - first};
  }

  static StoredRows rows_of(const Tensor& factors, Ranks ranks, Index column) {
    return {(Elements(factors) + (ranks.first * factors.size(1) + column)).data, factors.dtype(),
            factors.size(1)};
  }

  void group_tokens() {
    const auto adapter_of = [ids = data_as<std::int32_t>(args_.adapters),
                             step = args_.adapters.stride(0)](Index t) { return ids[t * step]; };
    for (Index token = 0; token < args_.adapters.size(0); ++token) tokens_.push_back(token);
    std::ranges::sort(tokens_, {}, [&](Index t) { return std::pair(adapter_of(t), t); });
    for (Index i = 0; i < std::ssize(tokens_); ++i) {
      const Index adapter = adapter_of(tokens_[i]);
      if (i == 0 || adapter != adapter_of(tokens_[i - 1]) || groups_.back().count == kGroupTokens) {
        groups_.push_back({i, 0, {}});
        for (std::size_t part = 0; part < args_.loras.size(); ++part)
          groups_.back().ranks[part] = ranks_of(args_.loras[part], adapter);
      }
      ++groups_.back().count;
    }
  }

  void shrink(const Group& group, Index part, Rows<float> x, Rows<float> shrunk) const {
    const Ranks ranks = group.ranks[part];
    if (ranks.count == 0) return;
    for (Index i = 0; i < group.count; ++i) stages_.read_token(tokens_[group.first + i], x[i]);
    kernels().dot_rows(x, group.count, rows_of(args_.loras[part].a, ranks, 0), ranks.count,
                       x.stride, 0, shrunk.from(group.first, part * max_rank_));
  }

  void expand(const Group& group, const Block& block, Rows<float> shrunk, Rows<float> y) const {
    const Index width = args_.products.size(1);
    for (Index half = 0; half < (args_.layer.gated ? 2 : 1); ++half) {
      const Elements products = Elements(args_.products) + (half * width / 2 + block.column);
      for (Index i = 0; i < group.count; ++i) {
        float* const row = y[i] + half * kChunk;
        read_into(products + tokens_[group.first + i] * width, block.columns, row);
        std::fill(row + block.columns, row + kChunk, 0.0F);
      }
      const Index part = static_cast<Index>(block.part) + half;
      if (const Ranks ranks = group.ranks[part]; ranks.count > 0) {
        kernels().add_rows(shrunk.from(group.first, part * max_rank_), group.count,
                           rows_of(args_.loras[part].b, ranks, block.start), ranks.count,
                           block.columns, 0, y.from(0, half * kChunk));
      }
    }
    for (Index i = 0; i < group.count; ++i)
      stages_.finish(tokens_[group.first + i], block.column, block.columns, {y[i], kChunk});
  }

  const LoraArgs& args_;
  LinearStages stages_;
  Index max_rank_ = 0;
  std::vector<Index> tokens_;
  std::vector<Group> groups_;
  std::vector<Block> blocks_;
};

}  // namespace

bool lora(const LoraArgs& args) {
  LoraProducts(args).run();
  return true;
}

}  // namespace wick::cpu

#include <vector>

#include "cuda/launch/attention_problem.h"
#include "cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

constexpr int kWarpRows = 16;
/// Wider values do not fit the registers, and are shared between blocks.
constexpr int kMaxValueColumns = 256;
constexpr int kMaxSplits = 128;

/// The template arguments of MmaAttention that decide its speed.
struct Tiling {
  int warps;
  int warp_tiles;
  int keys;
  int stages;

  int rows() const { return warps * warp_tiles * kWarpRows; }

  int shared_bytes(int dim, int value_dim) const {
    const auto row_bytes = [](int columns) {
      return 2 * static_cast<int>(round_up(columns, 16)) + kVectorBytes;
    };
    return rows() * row_bytes(dim) + stages * keys * (row_bytes(dim) + row_bytes(value_dim));
  }
};

bool is_decode(const AttentionParams& p) {
  return p.max_queries == 1 || std::int64_t{p.max_queries} * p.group <= kWarpRows;
}

/// Fastest first. Registers decide what is listed, and shared memory which is taken.
std::vector<Tiling> tilings(const AttentionProblem& problem, const Target& target) {
  const int widest = std::max(problem.dim, problem.value_dim);
  if (is_decode(problem.params)) {
    if (!target.has_async_copy()) return {{1, 1, 16, 1}};
    return {{1, 1, widest <= 128 ? 32 : 16, 2}, {1, 1, 16, 1}};
  }
  std::vector<Tiling> all;
  if (target.has_async_copy() && problem.value_dim <= 128) all.push_back({4, 2, 64, 1});
  if (target.has_async_copy() || widest <= 128) all.push_back({4, 1, 64, 1});
  all.push_back({4, 1, 32, 1});
  for (const int warps : {4, 2, 1}) all.push_back({warps, 1, 16, 1});
  return all;
}

/// Splits the keys between blocks when the tiles alone would leave the GPU idle. Only sizes that
/// the host knows count, never the lengths, so that the launch can be captured.
int splits_for(const AttentionProblem& problem, const Tiling& tiling, int shared_bytes,
               const Target& target) {
  const AttentionParams& p = problem.params;
  const std::int64_t tiles = problem.tiles(tiling.rows());
  const std::int64_t keys = std::min<std::int64_t>(
      p.max_keys, std::int64_t{p.window_left} + p.max_queries + p.window_right);
  std::int64_t splits = 0;
  if (is_decode(p)) {
    const int resident = std::clamp(target.shared_bytes / (shared_bytes + 1024), 1, 8);
    splits = std::min(resident * target.multiprocessors / tiles, keys / tiling.keys);
  } else {
    splits =
        std::min(target.multiprocessors / tiles, keys / std::max(4 * tiling.keys, p.max_queries));
  }
  return static_cast<int>(std::clamp<std::int64_t>(splits, 1, kMaxSplits));
}

std::string_view paging_of(const AttentionProblem& problem, const Tiling& tiling) {
  if (!problem.paged) return "none";
  return (1 << problem.params.page_shift) % tiling.keys == 0 ? "by_block" : "by_key";
}

}  // namespace

void attend_with_mma(Context& context, AttentionProblem problem) {
  const Target& target = context.target();
  const int value_columns = std::min(problem.value_dim, kMaxValueColumns);
  const std::vector<Tiling> candidates = tilings(problem, target);
  const Tiling tiling = *std::ranges::find_if(candidates, [&](const Tiling& candidate) {
    return candidate.shared_bytes(problem.dim, value_columns) <= target.shared_bytes;
  });
  const int shared_bytes = tiling.shared_bytes(problem.dim, value_columns);
  problem.pack_heads(tiling.rows());
  AttentionParams& p = problem.params;
  p.splits = splits_for(problem, tiling, shared_bytes, target);

  constexpr int kMergeWarps = 8;
  const Kernel merge{
      "attention/merge",
      fmt::format("MergeSplits<{}, {}, {}>", problem.dtype, p.value_dim, kMergeWarps),
      kMergeWarps * kWarpSize};
  context.expect<AttentionParams>(merge);
  std::shared_ptr<void> parts;
  if (p.splits > 1) {
    const std::int64_t rows = problem.args.q.size(0) * p.heads * p.query_rows * p.splits;
    parts = context.allocate(rows * (p.value_dim + 1) * size_of(DType::f32));
    p.split_out = static_cast<float*>(parts.get());
    p.split_log_sum_exp = p.split_out + rows * p.value_dim;
  }

  const int threads = tiling.warps * kWarpSize;
  const std::string type =
      fmt::format("MmaAttention<{}, {}, {}, {}, Paging::{}, {}, {}, {}, {}>", problem.dtype,
                  problem.dim, value_columns, problem.scoring, paging_of(problem, tiling),
                  tiling.warps, tiling.warp_tiles, tiling.keys, tiling.stages);
  context.launch(
      {"attention/mma", type, threads, 1},
      {.grid = {problem.tiles(tiling.rows()) * p.splits, ceil_div(p.value_dim, value_columns), 1},
       .threads = threads,
       .shared_bytes = shared_bytes},
      p);
  if (p.splits > 1) {
    context.launch(merge,
                   {.grid = {std::int64_t{p.batch} * p.max_queries * p.heads, 1, 1},
                    .threads = merge.max_threads},
                   p);
  }
}

}  // namespace wick::cuda::launch

#include <vector>

#include "backends/cuda/launch/attention_problem.h"
#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

constexpr int kMaxValueColumns = AttentionParams::kMaxValueColumns;
constexpr int kDecodeWarpsPerMultiprocessor = 3;

/// The template arguments of MmaAttention that decide its speed.
struct MmaTiling {
  int warps;
  int warp_tiles;
  int keys;
  int stages;
  /// Above 1, a block takes all columns of the values.
  int slices = 1;

  int rows() const { return warps * warp_tiles * kWarpRows; }

  int value_columns(const AttentionProblem& problem) const {
    return slices > 1 ? problem.value_dim : std::min(problem.value_dim, kMaxValueColumns);
  }

  bool is_swizzled(const AttentionProblem& problem) const {
    return warps * slices > 1 && problem.dim % kPanelColumns == 0 &&
           value_columns(problem) % kPanelColumns == 0;
  }

  bool is_latent(const AttentionProblem& problem) const {
    const AttentionArgs& args = problem.args;
    return slices > 1 && args.k.data() == args.v.data() && args.k.strides() == args.v.strides() &&
           problem.value_dim <= problem.dim;
  }

  int shared_bytes(const AttentionProblem& problem) const {
    const int padding = is_swizzled(problem) ? 0 : kVectorBytes;
    const auto row_bytes = [&](int columns) {
      return 2 * static_cast<int>(round_up(columns, 16)) + padding;
    };
    const int value_bytes = is_latent(problem) ? 0 : row_bytes(value_columns(problem));
    return AttentionParams::kControlBytes + rows() * row_bytes(problem.dim) +
           stages * keys * (row_bytes(problem.dim) + value_bytes);
  }
};

/// Fastest first. Registers decide what is listed, and shared memory which is taken.
std::vector<MmaTiling> mma_tilings(const AttentionProblem& problem, const Target& target) {
  const int widest = std::max(problem.dim, problem.value_dim);
  // Otherwise a tile passes through registers, and there is one stage.
  const bool is_async = target.has_async_copy() && problem.args.k.dtype() == problem.dtype;
  std::vector<MmaTiling> all;
  if (target.has_async_copy() && problem.value_dim == 2 * kMaxValueColumns) {
    if (is_async && problem.is_decode())
      all = {{1, 1, 32, 4, 4}, {1, 1, 32, 2, 4}, {1, 1, 16, 2, 4}};
    if (is_async && !problem.is_decode()) all = {{4, 1, 64, 2, 2}, {4, 1, 64, 1, 2}};
    all.push_back(problem.is_decode() ? MmaTiling{1, 1, 32, 1, 4} : MmaTiling{4, 1, 32, 1, 2});
  }
  if (problem.is_decode()) {
    if (is_async && widest <= 64) all.push_back({1, 1, 64, 3});
    if (is_async) all.push_back({1, 1, widest <= 128 ? 32 : 16, 2});
    all.push_back({1, 1, 16, 1});
    return all;
  }
  if (is_async && widest <= 64 && problem.has_plain_scores()) all.push_back({4, 2, 128, 1});
  if (is_async && problem.value_dim <= 128) all.push_back({4, 2, 64, 1});
  if (is_async || widest <= 128) all.push_back({4, 1, 64, 1});
  all.push_back({4, 1, 32, 1});
  for (const int warps : {4, 2, 1}) all.push_back({warps, 1, 16, 1});
  return all;
}

/// As many heads of a group as leave few rows idle, since a tile holds whole queries.
int heads_to_pack(const AttentionParams& p, int rows) {
  return largest_divisor(p.group, p.max_queries == 1 ? rows : std::max(kWarpRows, rows / 8));
}

std::int64_t splits_for(const AttentionProblem& problem, const MmaTiling& tiling,
                        const Target& target) {
  if (!problem.is_decode()) return problem.prefill_splits(tiling.rows(), tiling.keys, target);
  // Enough warps to keep the memory busy; more only add to the merge.
  const int resident = target.shared_bytes / tiling.shared_bytes(problem);
  const std::int64_t warps =
      std::min(kDecodeWarpsPerMultiprocessor, resident) * target.multiprocessors;
  return std::min(warps / problem.tiles(tiling.rows()), problem.visible_keys() / tiling.keys);
}

std::string_view paging_of(const AttentionProblem& problem, const MmaTiling& tiling) {
  if (!problem.paged) return "none";
  return (1 << problem.params.page_shift) % tiling.keys == 0 ? "by_block" : "by_key";
}

}  // namespace

void attend_with_mma(Context& context, AttentionProblem problem) {
  const Target& target = context.target();
  const std::vector<MmaTiling> candidates = mma_tilings(problem, target);
  const MmaTiling tiling = *std::ranges::find_if(candidates, [&](const MmaTiling& candidate) {
    return candidate.shared_bytes(problem) <= target.shared_bytes;
  });
  const int value_columns = tiling.value_columns(problem);
  AttentionParams& p = problem.params;
  p.packed_heads = heads_to_pack(p, tiling.rows());
  const SplitKeys split(context, problem, splits_for(problem, tiling, target));

  const int threads = tiling.warps * tiling.slices * kWarpSize;
  const std::string type = fmt::format(
      "MmaAttention<{}, {}, {}, {}, {}, Paging::{}, {}, {}, {}, {}, {}, {}, {}>", problem.dtype,
      problem.args.k.dtype(), problem.dim, value_columns, problem.scoring,
      paging_of(problem, tiling), tiling.warps, tiling.warp_tiles, tiling.keys, tiling.stages,
      tiling.is_swizzled(problem), tiling.slices, tiling.is_latent(problem));
  context.launch(
      {"attention/mma", type, threads, 1},
      {.grid = {problem.tiles(tiling.rows()) * p.splits, ceil_div(p.value_dim, value_columns), 1},
       .threads = threads,
       .shared_bytes = tiling.shared_bytes(problem)},
      p);
  split.merge();
}

}  // namespace wick::cuda::launch

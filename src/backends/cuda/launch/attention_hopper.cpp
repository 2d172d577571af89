#include <bit>
#include <numeric>

#include "backends/cuda/launch/attention_problem.h"
#include "backends/cuda/launch/common.h"
#include "backends/cuda/launch/wgmma.h"

namespace wick::cuda::launch {
namespace {

constexpr int kConsumerRows = 64;
constexpr int kWarpgroupSize = 128;
constexpr int kPanelRowBytes = 128;
constexpr int kMaxDim = 256;
/// Smaller pages would take too many copies.
constexpr int kMinPageSize = 16;
/// How much of the L2 cache the keys and values of a section of heads may fill.
constexpr std::int64_t kSectionBytes = std::int64_t{24} << 20;
/// Up to here, a block holds a third tile.
constexpr std::int64_t kShortKeys = 1536;
/// From this many rows of queries for each key on, an 8-bit V is transposed beforehand.
constexpr std::int64_t kRowsWorthTransposing = 4096;

/// The template arguments of HopperShared that decide its speed.
struct HopperTiling {
  int consumers;
  int keys;
  int query_stages = 2;
  int stages = 2;

  int rows() const { return consumers * kConsumerRows; }
};

bool is_fp8(const AttentionProblem& problem) { return problem.dtype == DType::f8_e4m3; }

bool is_ragged(const AttentionParams& p) {
  return p.key_offsets != nullptr || p.key_lengths != nullptr;
}

bool transposes_first(const AttentionProblem& problem) {
  const AttentionParams& p = problem.params;
  return is_fp8(problem) && !is_ragged(p) && !problem.paged &&
         std::int64_t{p.max_queries} * p.group >= kRowsWorthTransposing;
}

/// The enumerator of Values.
std::string_view values_of(const AttentionProblem& problem) {
  if (transposes_first(problem)) return "transposed";
  return is_ragged(problem.params) ? "ragged" : "plain";
}

int value_columns(const AttentionProblem& problem) {
  return static_cast<int>(round_up(problem.value_dim, 16));
}

bool suits(const AttentionProblem& problem) {
  const auto is_repeated = [](const Tensor& x) {
    return std::ranges::any_of(std::array{0, 1, 2},
                               [&](int d) { return x.size(d) > 1 && x.stride(d) == 0; });
  };
  return problem.dim <= kMaxDim && problem.value_dim <= kMaxDim &&
         (!problem.paged || problem.args.k.size(1) >= kMinPageSize) &&
         std::ranges::all_of(
             std::array{problem.args.q, problem.args.k, problem.args.v},
             [&](const Tensor& x) { return rows_are_aligned(x, kVectorBytes) && !is_repeated(x); });
}

int shared_bytes(const AttentionProblem& problem, const HopperTiling& tiling) {
  const auto tile = [&](int rows, int columns) {
    return rows * static_cast<int>(round_up(columns * size_of(problem.dtype), kPanelRowBytes));
  };
  const int values = transposes_first(problem) ? 0 : tile(tiling.keys, problem.value_dim);
  const int transposed = is_fp8(problem) ? tile(value_columns(problem), tiling.keys) : 0;
  return tiling.query_stages * tile(tiling.rows(), problem.dim) + HopperParams::kControlBytes +
         tiling.stages * (tile(tiling.keys, problem.dim) + values + transposed);
}

bool is_unmasked(const AttentionParams& p) {
  return p.window_left == AttentionParams::kUnlimited &&
         p.window_right == AttentionParams::kUnlimited;
}

HopperTiling tiling_for(const AttentionProblem& problem, const Target& target) {
  const int widest = std::max(problem.dim, problem.value_dim);
  const bool plain = problem.has_plain_scores();
  HopperTiling tiling{2, 128};
  if (is_fp8(problem)) {
    const bool transposed = transposes_first(problem);
    if (!plain) {
      if (problem.value_dim > 128) tiling.keys = 64;
    } else if (problem.value_dim > 128) {
      if (!transposed) tiling.keys = 96;
    } else if (widest <= 128) {
      tiling = transposed ? HopperTiling{.consumers = 3, .keys = 96, .stages = 4}
                          : HopperTiling{.consumers = 2, .keys = 192};
    }
  } else if (widest <= 64) {
    tiling.consumers = plain ? 3 : 2;
    tiling.stages = 4;
  } else if (widest > 192) {
    tiling.keys = problem.paged || !plain ? 64 : 80;
  } else if (problem.value_dim > 128) {
    tiling.keys = 96;
  } else if (widest <= 128 && plain && is_unmasked(problem.params) && !problem.paged) {
    tiling.keys = 176;
  }

  if (shared_bytes(problem, tiling) > target.shared_bytes) tiling.query_stages = 1;
  return tiling;
}

int producer_registers(const AttentionProblem& problem, const HopperTiling& tiling) {
  if (tiling.consumers == 3) return 32;
  if (is_fp8(problem) && !transposes_first(problem)) return tiling.keys > 128 ? 40 : 56;
  // Wide values leave the consumers none to spare.
  return problem.value_dim > 128 && !problem.paged ? 24 : 40;
}

/// Whether all tiles take equally long.
bool is_uniform(const AttentionParams& p) {
  return is_unmasked(p) && p.query_offsets == nullptr && !is_ragged(p);
}

/// As Schedule numbers them.
std::int64_t scheduled_tiles(const AttentionProblem& problem, const HopperTiling& tiling) {
  const AttentionParams& p = problem.params;
  if (p.query_offsets == nullptr) return problem.tiles(tiling.rows()) * p.splits;
  const std::int64_t slots = p.query_rows / (tiling.rows() / p.packed_heads) + p.batch;
  return slots * (p.heads / p.packed_heads) * p.splits;
}

std::int64_t typical_keys(const AttentionParams& p) {
  return p.key_offsets != nullptr ? std::max(p.max_queries, p.key_rows / p.batch) : p.key_rows;
}

int section_heads(const AttentionProblem& problem) {
  const AttentionParams& p = problem.params;
  const std::int64_t head_bytes =
      typical_keys(p) * (problem.dim + problem.value_dim) * size_of(problem.dtype);
  const auto kv_heads =
      std::bit_floor<std::uint64_t>(std::max<std::int64_t>(kSectionBytes / head_bytes, 1));
  return static_cast<int>(std::min<std::int64_t>(
      static_cast<std::int64_t>(kv_heads) * (p.group / p.packed_heads), 1 << 20));
}

/// Boxes of one panel, `rows` rows and `heads` heads.
TensorMap map_of(Context& context, const Tensor& x, int rows, int heads) {
  const std::int64_t element = size_of(x.dtype());
  const auto stride = [&](int d) { return x.size(d) > 1 ? x.stride(d) * element : kVectorBytes; };
  return context.tensor_map({.data = x.data(),
                             .element_bytes = element,
                             .sizes = {x.size(3), x.size(2), x.size(1), x.size(0)},
                             .strides = {stride(2), stride(1), stride(0)},
                             .box = {kPanelRowBytes / element, heads, rows, 1}});
}

/// [batch, value dim, heads, keys], as TransposeValues leaves it.
Tensor transpose_values(Context& context, const Tensor& v) {
  using Params = TransposeValuesParams;
  const std::int64_t keys = round_up(v.size(1), 2 * Params::kGroup);
  const Tensor out = Tensor::empty({v.size(0), v.size(2), v.size(3), keys}, v.dtype(), v.device());
  const std::int64_t items = out.numel() / (Params::kGroup * Params::kColumns);
  context.launch({"attention/transpose_values", "TransposeValues"}, over_items(items),
                 Params{.v = sequences_of(v),
                        .out = data_as<unsigned char>(out),
                        .items = items,
                        .heads = static_cast<int>(v.size(2)),
                        .keys = static_cast<int>(v.size(1)),
                        .value_dim = static_cast<int>(v.size(3)),
                        .group_pairs = static_cast<int>(keys / (2 * Params::kGroup))});
  return out.transpose(1, 2);
}

}  // namespace

bool try_hopper_attention(Context& context, AttentionProblem problem) {
  const Target& target = context.target();
  if (!target.has_wgmma() || !suits(problem)) return false;
  AttentionParams& p = problem.params;
  const HopperTiling tiling = tiling_for(problem, target);
  p.packed_heads = std::gcd(p.group, kConsumerRows);
  const std::int64_t splits = problem.prefill_splits(tiling.rows(), tiling.keys, target);

  // Two blocks can share their loads if they always work on the same keys.
  const bool paired = is_uniform(p) && splits == 1 && problem.dim > 64 &&
                      ceil_div(p.max_queries, tiling.rows() / p.packed_heads) % 2 == 0;
  const int cluster = paired ? 2 : 1;
  const int box_rows =
      problem.paged ? std::gcd(tiling.keys, 1 << p.page_shift) : tiling.keys / cluster;
  const std::string shared = fmt::format(
      "HopperShared<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, Values::{}>", problem.dtype,
      problem.dim, value_columns(problem), tiling.consumers, tiling.keys, tiling.query_stages,
      tiling.stages, box_rows, cluster, problem.paged, values_of(problem));
  const Kernel kernel{
      .file = "attention/hopper",
      .type = fmt::format("HopperAttention<{}, {}, {}, {}>", shared, problem.scoring,
                          problem.args.out.dtype(), producer_registers(problem, tiling)),
      .max_threads = (tiling.consumers + 1) * kWarpgroupSize,
      .definitions = [dtype = problem.dtype, keys = tiling.keys, columns = value_columns(problem)] {
        return wgmma_definitions(dtype, {keys, columns});
      }};
  if (!context.compiles<HopperParams>(kernel)) return false;

  const SplitKeys split(context, problem, splits);
  const bool transposed = transposes_first(problem);
  const Tensor v = transposed ? transpose_values(context, problem.args.v) : problem.args.v;
  HopperParams params{
      .q = map_of(context, problem.args.q, kConsumerRows / p.packed_heads, p.packed_heads),
      .k = map_of(context, problem.args.k, box_rows, 1),
      .v = map_of(context, v, transposed ? value_columns(problem) / cluster : box_rows, 1),
      .attention = p,
      .tiles =
          static_cast<unsigned>(to_int(scheduled_tiles(problem, tiling), "attention's tile count")),
      .section_heads = 1,
      .tiles_ahead = 2};
  Tensor next_tile;
  if (!is_uniform(p)) {
    next_tile = Tensor::empty({1}, DType::i32, problem.args.q.device());
    fill(context, {0, 0, next_tile});
    params.next_tile = data_as<unsigned>(next_tile);
    params.section_heads = section_heads(problem);
    // Short tiles end before the next one's loads have landed. Long ones, claimed early, would
    // leave the blocks unevenly loaded at the end.
    if (typical_keys(p) <= kShortKeys) params.tiles_ahead = 3;
  }
  const std::int64_t blocks =
      std::min<std::int64_t>(params.tiles, target.multiprocessors / cluster * cluster);
  context.launch(kernel,
                 {.grid = {blocks, 1, 1},
                  .threads = kernel.max_threads,
                  .shared_bytes = shared_bytes(problem, tiling),
                  .cluster = cluster},
                 params);
  split.merge();
  return true;
}

}  // namespace wick::cuda::launch

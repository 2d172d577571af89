#include "backends/cuda/launch/attention_problem.h"

#include <bit>

#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

/// A latent of 512 with its rotated key.
constexpr int kMaxTensorCoreDim = 576;
/// The fast tanh is off by about 2^-22, which the cap multiplies.
constexpr float kMaxTensorCoreSoftcap = 256;
constexpr int kMaxSplits = 128;
constexpr int kMergeWarps = 16;
constexpr int kMergeColumns = 128;

AttentionParams::Descale descale_of(const Tensor& x) {
  if (!x.defined()) return {};
  return {data_as<float>(x), x.stride(0), x.stride(1)};
}

int window_of(std::int64_t window) {
  return window < 0 ? AttentionParams::kUnlimited : static_cast<int>(window);
}

AttentionParams params_of(const AttentionArgs& args) {
  const AttentionOptions& options = args.options;
  AttentionParams p{.q = sequences_of(args.q),
                    .k = sequences_of(args.k),
                    .v = sequences_of(args.v),
                    .out = sequences_of(args.out),
                    .log_sum_exp = data_as<float>(args.log_sum_exp),
                    .query_offsets = data_as<int>(options.query_offsets),
                    .key_offsets = data_as<int>(options.key_offsets),
                    .key_lengths = data_as<int>(options.key_lengths),
                    .block_table = data_as<int>(options.block_table),
                    .alibi_slopes = data_as<float>(options.alibi_slopes),
                    .sinks = data_as<float>(options.sinks),
                    .mask = data_as<void>(options.mask),
                    .q_descale = descale_of(options.q_descale),
                    .k_descale = descale_of(options.k_descale),
                    .v_descale = descale_of(options.v_descale),
                    .batch = to_int(args.batch, "attention's batch"),
                    .heads = to_int(args.q.size(2), "attention's head count"),
                    .value_dim = to_int(args.v.size(3), "attention's value dim"),
                    .group = static_cast<int>(args.q.size(2) / args.k.size(2)),
                    .packed_heads = 1,
                    .query_rows = to_int(args.q.size(1), "the number of queries"),
                    .max_queries = static_cast<int>(options.max_queries),
                    .key_rows = to_int(args.k.size(1), "the number of keys"),
                    .window_left = window_of(options.window_left),
                    .window_right = window_of(options.window_right),
                    .scale = *options.scale,
                    .softcap = options.softcap,
                    .splits = 1};
  p.k.scales = data_as<void>(options.k_scales);
  p.v.scales = data_as<void>(options.v_scales);
  if (const Tensor& table = options.block_table; table.defined()) {
    p.table_batch_stride = table.stride(0);
    p.table_page_stride = table.stride(1);
    p.pages = to_int(args.k.size(0), "the number of pages");
    p.page_shift = std::countr_zero(static_cast<std::uint64_t>(args.k.size(1)));
    p.key_rows = to_int(table.size(1) * args.k.size(1), "the number of keys");
  }
  if (const Tensor& slopes = options.alibi_slopes; slopes.defined()) {
    p.alibi_batch_stride = slopes.stride(0);
    p.alibi_head_stride = slopes.stride(1);
  }
  if (options.mask.defined()) std::ranges::copy(options.mask.strides(), p.mask_strides);
  if (const Tensor& bias = options.relative_bias; bias.defined()) {
    p.mask = bias.data();
    p.mask_strides[1] = bias.size(1);
    p.bias_reach = static_cast<int>(bias.size(1) / 2);
  }
  return p;
}

std::string scoring_of(const AttentionOptions& options) {
  const std::string_view unmasked = options.relative_bias.defined() ? "ByDistance" : "NoMask";
  return fmt::format("Scoring<{}, {}, {}, {}>", options.softcap > 0, options.alibi_slopes.defined(),
                     options.mask.defined() ? to_string(options.mask.dtype()) : unmasked,
                     *options.scale <= 0);
}

}  // namespace

AttentionProblem::AttentionProblem(const AttentionArgs& arguments)
    : args(arguments),
      params(params_of(args)),
      dtype(args.q.dtype()),
      dim(to_int(args.q.size(3), "attention's head dim")),
      value_dim(params.value_dim),
      paged(params.block_table != nullptr),
      scoring(scoring_of(args.options)) {}

bool AttentionProblem::is_decode() const {
  return params.max_queries == 1 || std::int64_t{params.max_queries} * params.group <= kWarpRows;
}

bool AttentionProblem::has_plain_scores() const {
  return args.options.softcap == 0 && params.mask == nullptr;
}

std::int64_t AttentionProblem::visible_keys() const {
  return std::min<std::int64_t>(params.key_rows,
                                std::int64_t{params.window_left} + params.max_queries);
}

std::int64_t AttentionProblem::tiles(int rows) const {
  return ceil_div(params.max_queries, rows / params.packed_heads) * params.batch *
         (params.heads / params.packed_heads);
}

std::int64_t AttentionProblem::prefill_splits(int rows, int keys, const Target& target) const {
  const std::int64_t worthwhile = visible_keys() / std::max(4 * keys, params.max_queries);
  return std::max<std::int64_t>(std::min(target.multiprocessors / tiles(rows), worthwhile), 1);
}

SplitKeys::SplitKeys(Context& context, AttentionProblem& problem, std::int64_t splits)
    : context_(context),
      params_(problem.params),
      kernel_{"attention/merge",
              fmt::format("MergeSplits<{}, {}, {}, {}>", problem.args.out.dtype(),
                          problem.value_dim, kMergeColumns, kMergeWarps),
              kMergeWarps * kWarpSize} {
  context.expect<AttentionParams>(kernel_);
  AttentionParams& p = problem.params;
  p.splits = static_cast<int>(std::clamp<std::int64_t>(splits, 1, kMaxSplits));
  if (p.splits == 1) return;
  const std::int64_t rows = problem.args.q.size(0) * p.heads * p.query_rows * p.splits;
  parts_ = context.allocate(rows * (p.value_dim + 1) * size_of(DType::f32));
  p.split_out = static_cast<float*>(parts_.get());
  p.split_log_sum_exp = p.split_out + rows * p.value_dim;
}

void SplitKeys::merge() const {
  if (!parts_) return;
  const std::int64_t rows = std::int64_t{params_.batch} * params_.heads * params_.max_queries;
  context_.launch(kernel_,
                  {.grid = {rows, ceil_div(params_.value_dim, kMergeColumns), 1},
                   .threads = kernel_.max_threads},
                  params_);
}

SequencesRef sequences_of(const Tensor& x) {
  return {x.data(), x.size(0) > 1 ? x.stride(0) : 0, x.stride(1), x.stride(2)};
}

Tensor aligned_as(Context& context, const Tensor& x, DType dtype) {
  if (x.dtype() == dtype && rows_are_aligned(x, kVectorBytes)) return x;
  Tensor moved = Tensor::empty(x.shape(), dtype, x.device());
  copy(context, {x, moved});
  return moved;
}

bool suits_tensor_cores(const AttentionArgs& args) {
  const auto suits = [](const Tensor& x) {
    return x.size(3) % 8 == 0 && x.size(3) <= kMaxTensorCoreDim;
  };
  return args.q.dtype() != DType::f32 && suits(args.q) && suits(args.v) &&
         args.options.softcap <= kMaxTensorCoreSoftcap;
}

}  // namespace wick::cuda::launch

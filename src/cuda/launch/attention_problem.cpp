#include "cuda/launch/attention_problem.h"

#include <bit>

#include "cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

constexpr int kMaxTensorCoreDim = 512;

SequencesRef sequences_of(const Tensor& x) {
  return {x.data(), x.size(0) > 1 ? x.stride(0) : 0, x.stride(1), x.stride(2)};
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
  if (const Tensor& table = options.block_table; table.defined()) {
    p.table_batch_stride = table.stride(0);
    p.table_page_stride = table.stride(1);
    p.pages = to_int(args.k.size(0), "the number of pages");
    p.page_shift = std::countr_zero(static_cast<std::uint64_t>(args.k.size(1)));
    p.key_rows = to_int(table.size(1) * args.k.size(1), "the number of keys");
  }
  p.max_keys = p.key_rows;
  if (const Tensor& slopes = options.alibi_slopes; slopes.defined()) {
    p.alibi_batch_stride = slopes.stride(0);
    p.alibi_head_stride = slopes.stride(1);
  }
  if (options.mask.defined()) std::ranges::copy(options.mask.strides(), p.mask_strides);
  return p;
}

std::string scoring_of(const AttentionOptions& options) {
  return fmt::format("Scoring<{}, {}, {}, {}>", options.softcap > 0, options.alibi_slopes.defined(),
                     options.mask.defined() ? to_string(options.mask.dtype()) : "NoMask",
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

void AttentionProblem::pack_heads(int rows) {
  // A tile holds whole queries, so packing too many heads would leave rows idle.
  const int most = params.max_queries == 1 ? rows : std::max(16, rows / 8);
  params.packed_heads = std::min(params.group, most);
  while (params.group % params.packed_heads != 0) --params.packed_heads;
}

std::int64_t AttentionProblem::tiles(int rows) const {
  return ceil_div(params.max_queries, rows / params.packed_heads) * params.batch *
         (params.heads / params.packed_heads);
}

bool suits_tensor_cores(const AttentionArgs& args) {
  const auto suits = [](const Tensor& x) {
    return x.size(3) % 8 == 0 && x.size(3) <= kMaxTensorCoreDim;
  };
  return args.q.dtype() != DType::f32 && suits(args.q) && suits(args.v);
}

}  // namespace wick::cuda::launch

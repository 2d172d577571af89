#include "backends/cuda/kernels/indexer.cuh"

#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {

bool choose_keys(Context& context, const ChooseKeysArgs& args) {
  using Params = IndexerParams;
  /// It is within what the memory plan leaves for kernels.
  constexpr std::int64_t kSlabBytes = std::int64_t{64} << 20;
  constexpr std::int64_t kWidestInRegisters = 256;
  constexpr std::int64_t kBlocksPerMultiprocessor = 8;
  const fast::IndexerOptions& options = args.options;
  const Target& target = context.target();
  const DType dtype = args.q.dtype();
  const std::int64_t tokens = args.q.size(0);
  const std::int64_t dim = args.q.size(2);
  const int capacity = to_int(options.block_table.size(1) * args.keys.size(1), "the context");
  const std::int64_t groups = capacity / options.group;
  const std::int64_t row_bytes = groups * size_of(DType::f32);
  const std::int64_t slab = std::clamp<std::int64_t>(kSlabBytes / row_bytes, 1, tokens);
  const std::shared_ptr<void> scores = context.allocate(slab * row_bytes);
  Params params{.q = args.q.data(),
                .keys = args.keys.data(),
                .head_weights = data_as<float>(options.head_weights),
                .query_offsets = data_as<int>(options.query_offsets),
                .positions = data_as<int>(options.positions),
                .table = data_as<int>(options.block_table),
                .sequence_stride = options.block_table.stride(0),
                .page_stride = options.block_table.stride(1),
                .sequences = to_int(options.block_table.size(0), "the number of sequences"),
                .heads = to_int(args.q.size(1), "the head count"),
                .page_size = static_cast<int>(args.keys.size(1)),
                .pages = to_int(args.keys.size(0), "the number of pages"),
                .capacity = capacity,
                .group = static_cast<int>(options.group),
                .budget = static_cast<int>(options.budget),
                .scores = static_cast<float*>(scores.get()),
                .chosen = data_as<int>(args.out.positions),
                .counts = data_as<int>(args.out.counts),
                .fault = context.index_fault()};

  const std::int64_t query_bytes = round_up(params.heads, Params::kHeadUnit) * dim * size_of(dtype);
  const bool on_tensor_cores = suits_tensor_cores(target, dtype) && dim % Params::kDimUnit == 0 &&
                               dim <= kWidestInRegisters && query_bytes <= target.shared_bytes &&
                               vector_width(8, {args.q, args.keys}) == 8;
  const std::string scorer = fmt::format("ScoreKeys<{}, {}, {}>", dtype, dim, on_tensor_cores);
  for (std::int64_t first = 0; first < tokens; first += slab) {
    params.first_token = to_int(first, "the number of tokens");
    const std::int64_t count = std::min(slab, tokens - first);
    const std::int64_t shares =
        std::min(ceil_div(kBlocksPerMultiprocessor * target.multiprocessors, count),
                 ceil_div(groups, Params::kScoreThreads));
    context.launch({"indexer", scorer, Params::kScoreThreads},
                   {.grid = {count, shares, 1},
                    .threads = Params::kScoreThreads,
                    .shared_bytes = on_tensor_cores ? static_cast<int>(query_bytes) : 0},
                   params);
    context.launch({"indexer", "ChooseKeys", Params::kChoiceThreads},
                   {.grid = {count, 1, 1}, .threads = Params::kChoiceThreads}, params);
  }
  return true;
}

}  // namespace wick::cuda::launch

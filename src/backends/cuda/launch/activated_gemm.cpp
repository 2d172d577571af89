#include "backends/cuda/launch/linear_common.h"
#include "backends/cuda/launch/wgmma.h"

namespace wick::cuda::launch {
namespace {

using Gemm = ActivatedGemmParams;

/// With fewer, cuBLASLt's smaller tiles fill the GPU better.
constexpr std::int64_t kMinActivatedTokens = 1024;
/// Every round of tiles reads all of the weights, so they have to stay in the L2 cache.
constexpr std::int64_t kMaxActivatedWeightBytes = std::int64_t{24} << 20;

bool suits_activated_gemm(const LinearArgs& args) {
  const Tensor& weight = args.weights.front();
  const DType dtype = args.x.dtype();
  return args.activation && !args.gated && !args.residual.defined() && args.weights.size() == 1 &&
         dtype != DType::f32 && weight.dtype() == dtype && args.out.dtype() == dtype &&
         weight.size(0) >= weight.size(1) && byte_size(weight) <= kMaxActivatedWeightBytes &&
         args.x.stride(0) >= args.x.size(1) &&
         vector_width(8, {args.x, weight, args.bias, args.out}) == 8;
}

}  // namespace

bool try_activated_gemm(Context& context, const LinearArgs& args) {
  if (!context.target().has_wgmma() || !suits_activated_gemm(args)) return false;
  const DType dtype = args.x.dtype();
  const Kernel kernel{
      .file = "activated_gemm",
      .type = fmt::format("ActivatedGemm<{}, {}>", dtype, activation_name(args.activation, dtype)),
      .max_threads = Gemm::kThreads,
      .definitions = [dtype] { return wgmma_definitions(dtype, {Gemm::kColumns}); }};
  context.expect<Gemm>(kernel);
  const int tokens = to_int(args.x.size(0), "the number of tokens");
  if (tokens < kMinActivatedTokens || !context.compiles<Gemm>(kernel)) return false;

  const auto columns = static_cast<int>(args.out.size(1));
  const std::int64_t column_tiles = ceil_div(columns, Gemm::kColumns);
  const std::int64_t tiles = ceil_div(tokens, Gemm::kCluster * Gemm::kRows) * column_tiles;
  const std::int64_t clusters =
      std::min<std::int64_t>(tiles, context.target().multiprocessors / Gemm::kCluster);
  context.launch(
      kernel,
      {.grid = {clusters * Gemm::kCluster, 1, 1},
       .threads = Gemm::kThreads,
       .shared_bytes = Gemm::kSharedBytes,
       .cluster = Gemm::kCluster},
      Gemm{.x = panels_of(context, args.x, Gemm::kRows),
           .weight = panels_of(context, args.weights.front(), Gemm::kColumns / Gemm::kCluster),
           .out = panels_of(context, args.out, Gemm::kStoredRows),
           .bias = data_as<void>(args.bias),
           .columns = columns,
           .steps = static_cast<int>(ceil_div(args.x.size(1), Gemm::kPanel)),
           .column_tiles = static_cast<int>(column_tiles),
           .cluster_tiles = to_int(tiles, "a linear layer's tile count")});
  return true;
}

}  // namespace wick::cuda::launch

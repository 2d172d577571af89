#include "backends/cuda/kernels/lora.cuh"
#include "backends/cuda/launch/linear_common.h"

namespace wick::cuda::launch {
namespace {

constexpr int kExpandWarps = 4;
constexpr std::int64_t kShrinkBlocksPerMultiprocessor = 4;
/// Up to this many tiles and groups have blocks of their own. Long prompts have one group a tile.
constexpr std::int64_t kSpreadGroups = 64;
/// A block of Shrink takes long over a group, so a tile's first few never wait for each other.
constexpr std::int64_t kFewestShrinkGroups = 8;

void describe_loras(const LoraArgs& args, LoraParams& params) {
  std::int64_t column = 0;
  std::int64_t blocks = 0;
  std::int64_t highest = 0;
  for (std::size_t i = 0; i < std::size(params.parts); ++i) {
    LoraParams::Part& part = params.parts[i];
    part.first_block = static_cast<int>(blocks);
    if (i >= args.loras.size()) continue;
    const fast::LoraStack& lora = args.loras[i];
    part.a = lora.a.data();
    part.b = lora.b.data();
    part.offsets = data_as<int>(lora.offsets);
    part.ranks = to_int(lora.a.size(0), "the sum of the adapters' ranks");
    part.first_column = static_cast<int>(column);
    part.columns = static_cast<int>(lora.b.size(1));
    column = to_int(column + lora.b.size(1), "a linear layer's width");
    blocks += ceil_div(lora.b.size(1), kExpandWarps * LoraParams::kWarpColumns);
    highest = std::max(highest, lora.max_rank);
  }
  params.part_count = static_cast<int>(args.loras.size());
  params.slices = static_cast<int>(ceil_div(highest, LoraParams::kSliceRanks));
  params.column_blocks = args.layer.gated ? params.parts[1].first_block : static_cast<int>(blocks);
}

}  // namespace

bool lora(Context& context, const LoraArgs& args) {
  const LinearArgs& layer = args.layer;
  LoraParams params{
      .x = layer.x.data(),
      .x_stride = layer.x.stride(0),
      .depth = to_int(layer.x.size(1), "a linear layer's depth"),
      .adapters = data_as<int>(args.adapters),
      .adapters_stride = args.adapters.stride(0),
      .adapter_count = to_int(args.loras[0].offsets.numel() - 1, "the number of adapters"),
      .products = args.products.data(),
      .epilogue = epilogue_params(ProductArgs(layer))};
  describe_loras(args, params);

  const std::int64_t tokens = to_int(layer.x.size(0), "the number of tokens");
  const std::int64_t tiles = ceil_div(tokens, LoraParams::kTileTokens);
  const auto groups = [&](std::int64_t fewest) {
    return std::min<std::int64_t>({tokens, LoraParams::kTileTokens, params.adapter_count + 1,
                                   std::max(kSpreadGroups / tiles, fewest)});
  };
  // The depth is split until the blocks fill the GPU.
  const std::int64_t unsplit = tiles * params.part_count * params.slices;
  params.splits = static_cast<int>(
      std::min(ceil_div(kShrinkBlocksPerMultiprocessor * context.target().multiprocessors, unsplit),
               ceil_div(layer.x.size(1), LoraParams::kShrinkWarps * LoraParams::kWarpDepth)));
  const Tensor shrunk = Tensor::empty(
      {params.splits, tokens, params.part_count, params.slices * LoraParams::kSliceRanks},
      DType::f32, layer.x.device());
  params.shrunk = data_as<float>(shrunk);

  const auto in_vectors = [&](std::initializer_list<Tensor> others, Tensor fast::LoraStack::* of) {
    return vector_width(8, others) > 1 &&
           std::ranges::all_of(args.loras, [&](const fast::LoraStack& lora) {
             return vector_width(8, {lora.*of}) > 1;
           });
  };
  constexpr int kShrinkThreads = LoraParams::kShrinkWarps * kWarpSize;
  context.launch(
      {"lora",
       fmt::format("Shrink<{}, {}>", layer.x.dtype(), in_vectors({layer.x}, &fast::LoraStack::a)),
       kShrinkThreads},
      {.grid = {unsplit * params.splits, groups(kFewestShrinkGroups), 1},
       .threads = kShrinkThreads},
      params);
  const bool is_aligned =
      in_vectors({args.products, layer.residual, layer.out}, &fast::LoraStack::b);
  // On Hopper, a decode step's blocks then fit at once, and nothing spills.
  const bool is_lean =
      is_aligned && layer.out.dtype() != DType::f32 && context.target().has_wgmma();
  constexpr int kExpandThreads = kExpandWarps * kWarpSize;
  context.launch(
      {"lora", fmt::format("Expand<{}, {}>", epilogue_type(ProductArgs(layer)), is_aligned),
       kExpandThreads, is_lean ? 4 : 1},
      {.grid = {tiles * params.column_blocks, groups(1), 1}, .threads = kExpandThreads}, params);
  return true;
}

}  // namespace wick::cuda::launch

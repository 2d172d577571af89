#include "backends/cuda/kernels/image_params.h"
#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {

bool group_norm(Context& context, const GroupNormArgs& args) {
  // Longer slabs leave fewer moments to join, and fewer threads to hide the loads' latency.
  constexpr std::int64_t kEnoughThreads = 1 << 16;
  constexpr std::int64_t kShortestSlab = 8;
  const Tensor& x = args.x;
  const int width = vector_width(8, {x, args.out});
  const std::int64_t slab = round_up(ceil_div(x.numel() / width, kEnoughThreads), kShortestSlab);
  const std::int64_t slabs = ceil_div(x.size(1), slab);
  const Tensor moments = Tensor::empty({x.size(0), slabs, x.size(2), 2}, DType::f32, x.device());
  const Tensor statistics = Tensor::empty({x.size(0), args.groups, 2}, DType::f32, x.device());
  const GroupNormParams params{.x = x.data(),
                               .weight = data_as<void>(args.weight),
                               .bias = data_as<void>(args.bias),
                               .out = args.out.data(),
                               .moments = data_as<float>(moments),
                               .statistics = data_as<float>(statistics),
                               .batch = x.size(0),
                               .positions = x.size(1),
                               .channels = x.size(2),
                               .groups = args.groups,
                               .slabs = slabs,
                               .slab_positions = slab,
                               .eps = args.eps};

  const Launch by_slabs = over_items(x.size(0) * slabs * x.size(2) / width);
  context.launch({"group_norm", fmt::format("SlabMoments<{}, {}>", x.dtype(), width)}, by_slabs,
                 params);
  const int in_group = to_int(slabs * x.size(2) / args.groups, "a group's size");
  context.launch({"group_norm", "GroupMoments", kMaxThreads},
                 over_rows(x.size(0) * args.groups, in_group, 2), params);
  const std::string_view activation =
      args.activation ? function_name(*args.activation) : "Identity";
  context.launch(
      {"group_norm", fmt::format("NormalizeGroups<{}, {}, {}>", x.dtype(), width, activation)},
      by_slabs, params);
  return true;
}

}  // namespace wick::cuda::launch

#include "backends/cuda/kernels/image_params.h"
#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {

void pool(Context& context, const PoolArgs& args) {
  const PoolParams params{.x = args.x.data(),
                          .y = args.y.data(),
                          .places = data_as<i64>(args.places),
                          .planes = args.x.size(0),
                          .rows = args.rows,
                          .columns = args.columns};
  const std::string type =
      fmt::format("{}<{}>", args.backward ? "PoolBackward" : "Pool", args.x.dtype());
  context.launch({"pooling", type}, over_items((args.backward ? args.x : args.y).numel()), params);
}

}  // namespace wick::cuda::launch

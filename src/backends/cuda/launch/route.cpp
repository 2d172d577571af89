#include "backends/cuda/kernels/route.cuh"
#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {

bool route(Context& context, const RouteArgs& args) {
  const fast::RouteOptions& options = args.options;
  const int tokens = to_int(args.logits.size(0), "the number of tokens");
  context.launch({"route", fmt::format("Route<{}, {}, {}>", args.logits.size(1), options.groups,
                                       RouteArgs::goes_by_logits(options))},
                 {.grid = {ceil_div(tokens, kThreads / kWarpSize), 1, 1}},
                 RouteParams{.logits = data_as<float>(args.logits),
                             .bias = data_as<float>(options.bias),
                             .expert_scales = data_as<float>(options.expert_scales),
                             .tokens = tokens,
                             .active = static_cast<int>(options.active),
                             .active_groups = static_cast<int>(options.active_groups),
                             .group_scores = static_cast<int>(options.group_scores),
                             .sigmoid = options.score == fast::Score::sigmoid,
                             .renormalize = options.renormalize,
                             .scale = options.scale,
                             .least_total = RouteArgs::kLeastTotal,
                             .inverse_temperature = 1 / options.temperature,
                             .experts = data_as<int>(args.out.experts),
                             .weights = data_as<float>(args.out.weights)});
  return true;
}

}  // namespace wick::cuda::launch

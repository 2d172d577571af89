#include <algorithm>
#include <cmath>
#include <limits>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/composed.h"

namespace wick {
namespace {

void check_route_options(std::int64_t experts, const RouteOptions& options) {
  const auto require = [](std::string_view name, std::int64_t value, std::int64_t most) {
    if (value < 1 || value > most)
      fail("route: {} must be from 1 to {}, but is {}", name, most, value);
  };
  require("the number of experts", experts, RouteArgs::kMaxExperts);
  require("groups", options.groups, RouteArgs::kMaxGroups);
  if (experts % options.groups != 0)
    fail("route: groups must divide the {} experts, but is {}", experts, options.groups);
  const std::int64_t group_size = experts / options.groups;
  require("active_groups", options.active_groups, options.groups);
  require("group_scores", options.group_scores, std::min<std::int64_t>(group_size, 2));
  require("active", options.active,
          std::min(options.active_groups * group_size, RouteArgs::kMaxActive));
  if (!std::isfinite(options.scale)) fail("route: scale must be finite, but is {}", options.scale);
  if (!(options.temperature > 0))
    fail("route: temperature must be positive, but is {}", options.temperature);
}

Tensor expert_scores(const Tensor& logits, const RouteOptions& options) {
  const Tensor cooled = logits / options.temperature;
  return options.score == fast::Score::sigmoid ? sigmoid(cooled) : softmax(cooled, 1);
}

Tensor routing_weights(const Tensor& logits, const Tensor& experts, const RouteOptions& options) {
  const Tensor places = experts.to(DType::i64);
  Tensor weights = gather(expert_scores(logits, options), 1, places);
  if (options.renormalize) weights = weights / (sum(weights, 1, true) + RouteArgs::kLeastTotal);
  if (options.expert_scales.defined())
    weights = weights * gather(options.expert_scales.expand(logits.shape()), 1, places);
  return weights * options.scale;
}

/// What is outside the best groups becomes -∞.
Tensor within_best_groups(const Tensor& merits, const RouteOptions& options) {
  const Tensor grouped =
      merits.view({merits.size(0), options.groups, merits.size(1) / options.groups});
  const Tensor totals = sum(topk(grouped, options.group_scores).values, 2);
  const Tensor best = topk(totals, options.active_groups).indices;
  const Tensor is_kept =
      scatter(zeros(totals.shape(), DType::boolean, totals.device()), 1, best, true);
  return where(is_kept.unsqueeze(2), grouped, -std::numeric_limits<double>::infinity())
      .reshape(merits.shape());
}

}  // namespace

Routing fast::route(const Tensor& logits, const RouteOptions& options) {
  Arguments check("route");
  check("logits", logits).floating().shape({kAnySize, kAnySize}, "[tokens, experts]");
  check_route_options(logits.size(1), options);
  if (options.bias.defined())
    check("bias", options.bias).floating().shape({logits.size(1)}, "[experts]");
  if (options.expert_scales.defined())
    check("expert_scales", options.expert_scales).floating().shape({logits.size(1)}, "[experts]");

  const Tensor scored = contiguous_as(logits, DType::f32);
  const Shape shape{logits.size(0), options.active};
  RouteArgs args{.logits = scored,
                 .options = options,
                 .out = {Tensor::empty(shape, DType::i32, logits.device()),
                         Tensor::empty(shape, DType::f32, logits.device())}};
  args.options.bias = contiguous_as(options.bias, DType::f32);
  args.options.expert_scales = contiguous_as(options.expert_scales, DType::f32);
  if (logits.numel() > 0 && !Backend::of(logits).route(args))
    return composed::route(scored, args.options);
  if (is_recorded(scored, options.expert_scales))
    args.out.weights = routing_weights(scored, args.out.experts, options);
  return args.out;
}

Routing composed::route(const Tensor& logits, const RouteOptions& options) {
  const Tensor scored = logits.to(DType::f32);
  Tensor merits = scored.detach();
  if (!RouteArgs::goes_by_logits(options)) merits = expert_scores(merits, options);
  if (options.bias.defined()) merits = merits + options.bias.detach();
  if (options.groups > 1) merits = within_best_groups(merits.contiguous(), options);
  const Tensor experts = topk(merits, options.active).indices;
  return {experts.to(DType::i32), routing_weights(scored, experts, options)};
}

}  // namespace wick

#include <bit>

#include "backends/cuda/kernels/gated_norm.cuh"
#include "backends/cuda/launch/linear_common.h"
#include "backends/cuda/launch/packed.h"

// The kernels that work along one dimension.
namespace wick::cuda::launch {
namespace {

bool is_short_row(std::int64_t vectors) {
  return vectors <= kWarpSize * NormParams::kVectorsPerLane;
}

/// `flags` end the kernel's template arguments.
template <typename Params>
void launch_norm(Context& context, std::string_view name, const Tensor& x, int width,
                 std::string_view flags, const Params& params) {
  const std::int64_t vectors = x.size(1) / width;
  const bool is_short = is_short_row(vectors);
  const std::string type = fmt::format("{}<{}, {}, {}, {}>", name,
                                       is_short ? "ShortRow" : "LongRow", x.dtype(), width, flags);
  const Launch by_warps{.grid = {ceil_div(x.size(0), kThreads / kWarpSize), 1, 1}};
  context.launch({"norm", type, is_short ? kThreads : kMaxThreads},
                 is_short ? by_warps : over_rows(x.size(0), vectors, 2), params);
}

NormParams norm_params(const Tensor& x, const Norm& norm, const Tensor& out) {
  return {x.data(),
          norm.weight.data(),
          data_as<void>(norm.bias),
          out.data(),
          x.size(0),
          x.size(1),
          x.stride(0),
          norm.eps};
}

}  // namespace

bool softmax(Context& context, const SoftmaxArgs& args) {
  const auto& [x, log, out] = args;
  context.launch({"softmax", fmt::format("Softmax<{}, {}>", x.dtype(), log), kMaxThreads},
                 over_rows(x.size(0), x.size(1), 8),
                 AxisParams{x.data(), out.data(), x.size(0), x.size(1), 1});
  return true;
}

bool norm(Context& context, const NormArgs& args) {
  const auto& [x, norm, residual, out] = args;
  const int width = vector_width(8, {x, norm.weight, norm.bias, residual, out});
  const std::int64_t vectors = x.size(1) / width;
  const std::string flags = fmt::format("{}, {}", norm.centered, residual.defined());
  NormParams params = norm_params(x, norm, out);
  params.residual = data_as<void>(residual);
  params.frozen_weights = is_frozen(norm.weight);
  if (is_short_row(vectors) ||
      vectors > NormParams::kMaxHoldingThreads * NormParams::kVectorsPerThread) {
    launch_norm(context, "Normalize", x, width, flags, params);
  } else {
    // A few rows are bound by latency, which grows with a thread's share.
    const bool is_spread = x.size(0) <= kWarpSize && vectors <= NormParams::kMaxHoldingThreads;
    context.launch({"norm", fmt::format("NormalizeHeldRow<{}, {}, {}>", x.dtype(), width, flags),
                    NormParams::kMaxHoldingThreads},
                   over_rows(x.size(0), vectors, is_spread ? 1 : NormParams::kVectorsPerThread),
                   params);
  }
  return true;
}

bool gated_norm(Context& context, const GatedNormArgs& args) {
  constexpr std::int64_t kMaxLaneElements = 64;
  const auto& [x, gate, norm, out] = args;
  if (norm.group > kMaxLaneElements * kWarpSize) return false;
  const int width = norm.group % 8 == 0 ? vector_width(8, {x, gate, norm.weight}) : 1;
  // Two vectors of each input for a lane, so that enough loads are under way.
  const auto lanes = std::min<int>(
      kWarpSize, static_cast<int>(std::bit_ceil<std::uint64_t>(ceil_div(norm.group / width, 2))));
  const int groups = to_int(x.numel() / norm.group, "the number of groups");
  context.launch(
      {"gated_norm",
       fmt::format("GatedNormalize<{}, {}, {}, {}, {}, {}>", x.dtype(), norm.group, width, lanes,
                   activation_name(norm.activation, x.dtype()), norm.gates_first)},
      {.grid = {ceil_div(groups, kThreads / lanes), 1, 1}},
      GatedNormParams{x.data(), gate.data(), norm.weight.data(), out.data(), x.stride(0),
                      gate.stride(0), static_cast<int>(x.size(1) / norm.group), groups,
                      norm.weight.size(0) == norm.group ? 0 : static_cast<int>(norm.group),
                      norm.eps});
  return true;
}

bool norm_backward(Context& context, const NormBackwardArgs& args) {
  const Tensor& x = args.x;
  const int width = vector_width(8, {x, args.norm.weight, args.grad_out, args.grad_x});
  const Tensor statistics = Tensor::empty({x.size(0), 2}, DType::f32, x.device());
  const NormBackwardParams params{norm_params(x, args.norm, args.grad_x), args.grad_out.data(),
                                  data_as<float>(statistics), data_as<float>(args.grad_parameters),
                                  NormBackwardArgs::kGroupRows};
  launch_norm(context, "NormInputGradient", x, width, fmt::format("{}", args.norm.centered),
              params);
  const int pair = std::min(width, 2);
  context.launch({"norm", fmt::format("NormParameterGradients<{}, {}>", x.dtype(), pair)},
                 over_items(args.grad_parameters.size(0) * x.size(1) / pair), params);
  return true;
}

bool cross_entropy(Context& context, const CrossEntropyArgs& args) {
  const Tensor& logits = args.logits;
  const int width = vector_width(8, {logits, args.grad_logits});
  const std::string type =
      fmt::format("CrossEntropy{}<{}, {}>", args.grad_logits.defined() ? "Gradient" : "",
                  logits.dtype(), width);
  context.launch(
      {"cross_entropy", type, kMaxThreads}, over_rows(logits.size(0), logits.size(1) / width, 16),
      CrossEntropyParams{logits.data(), data_as<i64>(args.targets), data_as<float>(args.statistics),
                         data_as<float>(args.losses), data_as<void>(args.grad_logits),
                         logits.size(1), args.ignored, context.index_fault()});
  return true;
}

void index_select(Context& context, const IndexSelectArgs& args) {
  const auto& [x, index, out] = args;
  if (is_packed(x)) {
    look_up(context, x, index, out);
    return;
  }
  const int width = vector_width(8, {x, out});
  const std::string type =
      fmt::format("IndexSelect<{}, {}, {}, {}>", x.dtype(), index.dtype(), out.dtype(), width);
  context.launch(
      {"index_select", type}, over_items(out.numel() / width),
      IndexParams{along_middle(x, out), index.data(), index.numel(), context.index_fault()});
}

}  // namespace wick::cuda::launch

#include "backends/cuda/launch/common.h"
#include "core/layout.h"
#include "core/noise.h"

namespace wick::cuda::launch {
namespace {

ElementwiseParams operand_params(std::initializer_list<const Tensor*> operands) {
  constexpr int kWidth = ElementwiseParams::kWidth;
  const LoopNest nest(operands);
  const int last = nest.shape.rank() - 1;
  ElementwiseParams params{.count = nest.shape.numel(), .rank = nest.shape.rank()};
  std::ranges::copy(nest.shape, params.sizes);
  bool has_vectors = last == 0 || nest.shape[last] % kWidth == 0;
  for (int i = 0; const Tensor* operand : operands) {
    const Shape& strides = nest.strides[i];
    params.data[i] = operand->data();
    std::ranges::copy(strides, params.strides[i]);
    auto starts = reinterpret_cast<std::uintptr_t>(operand->data());
    for (int d = 0; d < last; ++d) starts |= strides[d] * size_of(operand->dtype());
    if (strides[last] == 0) params.repeats |= 1U << i;
    has_vectors &= strides[last] == 0 || (strides[last] == 1 && starts % kVectorBytes == 0);
    ++i;
  }
  params.vectors = has_vectors ? params.count / kWidth : 0;
  return params;
}

/// The first operand is the result.
void elementwise(Context& context, std::string_view function,
                 std::initializer_list<const Tensor*> operands) {
  const Tensor* const* tensors = operands.begin();
  std::string type = fmt::format("Elementwise<{}, {}", function, tensors[0]->dtype());
  for (std::size_t i = 1; i < operands.size(); ++i) {
    type += fmt::format(", Input<{}, {}>", i, tensors[i]->dtype());
  }
  ElementwiseParams params = operand_params(operands);
  params.fault = context.index_fault();
  context.launch({"elementwise", type + ">"},
                 over_items(params.vectors > 0 ? params.vectors : params.count), params);
}

void move_by_index(Context& context, std::string_view move, const IndexedArgs& args) {
  const Tensor starts = line_starts(args.table, args.dim, args.index.shape());
  context.launch(
      {"elementwise", fmt::format("Indexed<Move::{}, {}>", move, args.table.dtype())},
      over_items(args.index.numel()),
      IndexedParams{operand_params({&starts, &args.index, &args.values}), args.table.size(args.dim),
                    args.table.stride(args.dim), context.index_fault()});
}

}  // namespace

void copy(Context& context, const CopyArgs& args) {
  elementwise(context, "Identity", {&args.out, &args.x});
}

void unary(Context& context, const UnaryArgs& args) {
  const auto& [op, x, out] = args;
  elementwise(context, function_name(op), {&out, &x});
}

void binary(Context& context, const BinaryArgs& args) {
  const auto& [op, a, b, out] = args;
  constexpr std::array kNames = {"Add",          "Mul",
                                 "Maximum",      "Minimum",
                                 "Sub",          "FloorDivide",
                                 "Remainder",    "Pow",
                                 "Div",          "Atan2",
                                 "ReluGradient", "SiluGradient",
                                 "GeluGradient", "GeluTanhGradient",
                                 "BitAnd",       "BitOr",
                                 "BitXor",       "Equal",
                                 "NotEqual",     "Less",
                                 "LessEqual"};
  elementwise(context, kNames.at(static_cast<std::size_t>(op)), {&out, &a, &b});
}

void where(Context& context, const WhereArgs& args) {
  const auto& [condition, a, b, out] = args;
  elementwise(context, "Where", {&out, &condition, &a, &b});
}

void gather(Context& context, const IndexedArgs& args) { move_by_index(context, "gather", args); }

void scatter(Context& context, const IndexedArgs& args) {
  move_by_index(context, args.add ? "scatter_add" : "scatter", args);
}

void fill(Context& context, const FillArgs& args) {
  const auto& [start, step, out] = args;
  context.launch(
      {"fill", fmt::format("Fill<{}>", out.dtype())}, over_items(out.numel()),
      FillParams{out.data(), out.numel(), start.integer(), step, start.real(), start.is_integer()});
}

void fill_normal(Context& context, const FillNormalArgs& args) {
  const auto& [seed, deviation, out] = args;
  context.launch({"fill", fmt::format("FillNormal<{}>", out.dtype())}, over_items(out.numel()),
                 RandomParams{out.data(), out.numel(), noise::stream_key(seed, 0), deviation});
}

void fill_uniform(Context& context, const FillUniformArgs& args) {
  const auto& [seed, out] = args;
  context.launch({"fill", fmt::format("FillUniform<{}>", out.dtype())}, over_items(out.numel()),
                 RandomParams{out.data(), out.numel(), noise::stream_key(seed, 0)});
}

bool adamw(Context& context, const AdamWArgs& args) {
  constexpr int kWidth = 4;
  const auto flat = [](const Tensor& x) { return x.view({-1}); };
  const int width =
      vector_width(kWidth, {flat(args.parameter), flat(args.gradient), flat(args.master),
                            flat(args.mean), flat(args.mean_square)});
  const std::int64_t count = args.parameter.numel();
  context.launch(
      {"adamw", fmt::format("AdamW<{}, {}>", args.parameter.dtype(), width)},
      over_items(count / width),
      AdamWParams{args.parameter.data(), args.gradient.data(), data_as<float>(args.master),
                  data_as<float>(args.mean), data_as<float>(args.mean_square), count, args.step});
  return true;
}

}  // namespace wick::cuda::launch

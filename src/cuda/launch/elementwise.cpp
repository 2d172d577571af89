#include "core/layout.h"
#include "core/noise.h"
#include "cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

/// The first operand is the result.
void elementwise(Context& context, std::string_view function,
                 std::initializer_list<const Tensor*> operands) {
  const Tensor& out = **operands.begin();
  const LoopNest nest(operands);
  ElementwiseParams params{
      .count = out.numel(), .rank = nest.shape.rank(), .dense = nest.shape.rank() == 1};
  std::ranges::copy(nest.shape, params.sizes);
  std::string type = fmt::format("Elementwise<{}, {}", function, out.dtype());
  int index = 0;
  for (const Tensor* operand : operands) {
    params.data[index] = operand->data();
    std::ranges::copy(nest.strides[index], params.strides[index]);
    params.dense &= nest.strides[index][0] == 1 &&
                    reinterpret_cast<std::uintptr_t>(operand->data()) % kVectorBytes == 0;
    if (index > 0) type += fmt::format(", Input<{}, {}>", index, operand->dtype());
    ++index;
  }
  const std::int64_t items = ceil_div(params.count, params.dense ? ElementwiseParams::kWidth : 1);
  context.launch({"elementwise", type + ">"}, over_items(items), params);
}

}  // namespace

void copy(Context& context, const Tensor& x, const Tensor& out) {
  elementwise(context, "Identity", {&out, &x});
}

void unary(Context& context, UnaryOp op, const Tensor& x, const Tensor& out) {
  elementwise(context, function_name(op), {&out, &x});
}

void binary(Context& context, BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) {
  constexpr std::array kNames = {"Add",     "Sub",   "Mul",      "Div",  "Maximum",
                                 "Minimum", "Equal", "NotEqual", "Less", "LessEqual"};
  elementwise(context, kNames.at(static_cast<std::size_t>(op)), {&out, &a, &b});
}

void where(Context& context, const Tensor& condition, const Tensor& a, const Tensor& b,
           const Tensor& out) {
  elementwise(context, "Where", {&out, &condition, &a, &b});
}

void fill(Context& context, Scalar start, std::int64_t step, const Tensor& out) {
  context.launch(
      {"fill", fmt::format("Fill<{}>", out.dtype())}, over_items(out.numel()),
      FillParams{out.data(), out.numel(), start.integer(), step, start.real(), start.is_integer()});
}

void fill_normal(Context& context, std::uint64_t seed, float deviation, const Tensor& out) {
  context.launch({"fill", fmt::format("FillNormal<{}>", out.dtype())}, over_items(out.numel()),
                 NormalParams{out.data(), out.numel(), noise::stream_key(seed, 0), deviation});
}

}  // namespace wick::cuda::launch

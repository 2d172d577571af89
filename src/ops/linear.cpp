#include <array>
#include <vector>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "ops/activation.h"
#include "ops/composed.h"
#include "ops/norm.h"

namespace wick {
namespace {

/// Returns how many rows the weights have in all.
std::int64_t check_weights(Arguments& check, const Tensor& x, std::span<const Tensor> weights,
                           bool gated) {
  if (weights.empty() || weights.size() > LinearArgs::kMaxParts) {
    fail("linear: weights must have 1 to {} parts, but has {}", LinearArgs::kMaxParts,
         weights.size());
  }
  if (gated && weights.size() != 2) {
    fail("linear: gated weights must have 2 parts, but have {}", weights.size());
  }
  check("weight", weights[0], Accepts::quantized).parameter_for(x.dtype());
  std::int64_t rows = 0;
  for (const Tensor& part : weights) {
    const Argument argument = check("weight", part, Accepts::quantized);
    if (!is_quantized(part.dtype()) || !is_quantized(weights[0].dtype()))
      argument.dtype(weights[0].dtype());
    argument.shape({kAnySize, x.size(-1)}, "[out, in]");
    rows += part.size(0);
  }
  if (gated) {
    check("the second gated weight", weights[1], Accepts::quantized)
        .shape(weights[0].shape(), "[out, in]");
  }
  return rows;
}

}  // namespace

Tensor pack(const Tensor& weight, Device device) {
  const Argument argument("pack", "weight", weight, Accepts::quantized);
  if (is_packed(weight) && weight.device() == device) return weight;
  if (is_packed(weight)) argument.reject("be in its stored layout", "is packed for another device");
  argument.parameter_for(DType::f32);
  if (weight.dim() != 2 || !is_quantized(weight.dtype())) {
    argument.shape({kAnySize, kAnySize, kAnySize}, "[experts, out, in], or a quantized matrix");
  }
  const Tensor source = weight.device().is_cpu() ? weight : weight.to(device);
  return Backend::of(device).pack(source.contiguous());
}

Tensor fused_linear(const Tensor& x, std::span<const Tensor> weights,
                    const LinearOptions& options) {
  Arguments check("linear");
  check("x", x).floating().min_rank(1);
  const std::int64_t rows = check_weights(check, x, weights, options.gated);
  if (options.bias.defined()) {
    check("bias", options.bias).parameter_for(x.dtype()).shape({rows}, "[out]");
  }
  if (options.activation) check_activation(check.op(), *options.activation);
  Shape shape = x.shape();
  shape[x.dim() - 1] = options.gated ? rows / 2 : rows;
  const DType dtype = options.f32_output ? DType::f32 : x.dtype();
  if (options.residual != nullptr) {
    check("residual", *options.residual).dtype(dtype).shape(shape, "the result's shape");
  }
  const Norm norm = options.norm != nullptr ? checked_norm(check, x, *options.norm) : Norm{};
  // Without inputs there is no product for a kernel to compute.
  if (x.size(-1) == 0) return composed::fused_linear(x, weights, options);

  Tensor out = Tensor::empty(shape, dtype, x.device());
  if (out.numel() == 0) return out;
  std::array<Tensor, LinearArgs::kMaxParts> parts;
  std::size_t count = 0;
  for (const Tensor& part : weights) {
    if (part.numel() == 0) continue;
    parts[count++] = is_quantized(part.dtype()) ? pack(part, x.device()) : part.contiguous();
  }
  Backend::of(x).linear({
      .x = as_rows(x),
      .weights = std::span(parts).first(count),
      .bias = contiguous_as(options.bias, x.dtype()),
      .norm = options.norm != nullptr ? &norm : nullptr,
      .activation = options.activation,
      .gated = options.gated,
      .residual = options.residual != nullptr ? as_rows(options.residual->contiguous()) : Tensor(),
      .out = as_rows(out),
      .precise = options.f32_output,
  });
  return out;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return fused_linear(x, {&weight, 1}, {.bias = bias});
}

Tensor composed::fused_linear(const Tensor& x, std::span<const Tensor> weights,
                              const LinearOptions& options) {
  Tensor y = x.to(DType::f32);
  if (options.norm != nullptr) y = composed::normalize(y, *options.norm);
  std::vector<Tensor> parts;
  for (const Tensor& part : weights) parts.push_back(part.to(DType::f32));
  y = matmul(y, cat(parts).transpose(0, 1));
  if (options.bias.defined()) y = y + options.bias;
  const std::int64_t columns = options.gated ? y.size(-1) / 2 : y.size(-1);
  Tensor out = y.narrow(-1, 0, columns);
  if (options.activation) out = activation_of(*options.activation)(out);
  if (options.gated) out = out * y.narrow(-1, columns, columns);
  if (options.residual != nullptr) out = out + *options.residual;
  return options.f32_output ? out : out.to(x.dtype());
}

}  // namespace wick

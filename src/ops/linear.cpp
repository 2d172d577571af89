#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/activation.h"
#include "ops/column_order.h"
#include "ops/composed.h"
#include "ops/norm.h"
#include "ops/promotion.h"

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

DType result_dtype(const Tensor& x, const LinearOptions& options) {
  return options.f32_output ? wide_dtype(x.dtype()) : x.dtype();
}

/// For a layer without a norm, an activation or a gate.
void record_products(Recording& step, const Tensor& x, std::span<const Tensor> weights,
                     const LinearOptions& options) {
  const Saved saved_x(x);
  std::int64_t first = 0;
  for (const Tensor& part : weights) {
    const auto columns = [first, count = part.size(0), dtype = x.dtype()](const Tensor& g) {
      return g.narrow(-1, first, count).to(dtype);
    };
    // Detached: in PyTorch too, this op does not see data that its weight is given later.
    step.on(x, [columns, weight = Saved(part.detach()), dtype = x.dtype()](const Tensor& g) {
      return matmul(columns(g), (*weight).to(dtype));
    });
    step.on(part, [columns, saved_x](const Tensor& g) {
      return matmul(as_rows(columns(g)).transpose(0, 1), as_rows(*saved_x));
    });
    first += part.size(0);
  }
  step.pass_to(options.bias);
  step.pass_to(options.residual);
}

/// The gradients need what lies between the stages, so these run one by one.
Tensor linear_in_stages(const Tensor& x, std::span<const Tensor> weights,
                        const LinearOptions& options) {
  const Tensor input = options.norm != nullptr ? fast::normalize(x, *options.norm) : x;
  const bool ends_with_products = options.activation == Activation::none && !options.gated;
  const Tensor y = fast::linear(input, weights,
                                {.bias = options.bias,
                                 .residual = ends_with_products ? options.residual : Tensor(),
                                 .f32_output = options.f32_output});
  return ends_with_products ? y : activate_and_add(y, options);
}

/// For weights of which some have their columns in another order.
Tensor linear_in_column_order(const Tensor& x, std::span<const Tensor> weights,
                              const LinearOptions& options) {
  const Tensor input = options.norm != nullptr ? fast::normalize(x, *options.norm) : x;
  const ColumnOrder* first = ColumnOrder::of(weights.front());
  Tensors alike;
  for (const Tensor& part : weights) {
    const ColumnOrder* own = ColumnOrder::of(part);
    if (first != nullptr && own != nullptr && TensorImpl::is_same(own->sources, first->sources))
      alike.push_back(own->packed);
  }
  if (alike.size() == weights.size()) {
    LinearOptions after_norm = options;
    after_norm.norm = nullptr;
    return fast::linear(index_select(input, -1, first->sources), alike, after_norm);
  }
  Tensors products;
  for (const Tensor& part : weights)
    products.push_back(fast::linear(input, {&part, 1}, {.f32_output = options.f32_output}));
  const Tensor y = cat(products, -1);
  return activate_and_add(options.bias.defined() ? (y + options.bias).to(y.dtype()) : y, options);
}

}  // namespace

Shape checked_linear_shape(Arguments& check, const Tensor& x, std::span<const Tensor> weights,
                           const LinearOptions& options) {
  const std::int64_t rows = check_weights(check, x, weights, options.gated);
  if (options.bias.defined()) {
    check("bias", options.bias).parameter_for(x.dtype()).shape({rows}, "[out]");
  }
  Shape shape = x.shape();
  shape[x.dim() - 1] = options.gated ? rows / 2 : rows;
  if (options.residual.defined()) {
    check("residual", options.residual)
        .dtype(result_dtype(x, options))
        .shape(shape, "the result's shape");
  }
  return shape;
}

Tensor activate_and_add(const Tensor& y, const LinearOptions& options) {
  const Tensors halves = options.gated ? chunk(y, 2, -1) : Tensors{y};
  const ActivationFunction activate = activation_of(options.activation);
  Tensor out = activate != nullptr ? activate(halves[0]) : halves[0];
  if (options.gated) out = out * halves[1];
  return options.residual.defined() ? out + options.residual : out;
}

Tensor fast::pack(const Tensor& weight, Device device) {
  const Argument argument("pack", "weight", weight, Accepts::quantized);
  if (is_packed(weight) && weight.device() == device) return weight;
  if (is_packed(weight)) argument.reject("be in its stored layout", "is packed for another device");
  argument.parameter_for(DType::f32);
  if (weight.dim() != 2 || !is_quantized(weight.dtype())) {
    argument.shape({kAnySize, kAnySize, kAnySize}, "[experts, out, in], or a quantized matrix");
  }
  const Tensor source = weight.device().is_cpu() ? weight : weight.to(device);
  Backend& backend = Backend::of(device);
  const Tensor packed =
      backend.supports(weight.dtype()) ? backend.pack(source.contiguous()) : Tensor();
  return packed.defined() ? packed : source.to(device).contiguous();
}

Tensor fast::linear(const Tensor& x, std::span<const Tensor> weights,
                    const LinearOptions& options) {
  Arguments check("linear");
  check("x", x).real().min_rank(1);
  const Shape shape = checked_linear_shape(check, x, weights, options);
  const DType dtype = result_dtype(x, options);
  const Tensor& residual = options.residual;
  const Norm norm = options.norm != nullptr ? checked_norm(check, x, *options.norm) : Norm{};
  if (std::ranges::any_of(weights, ColumnOrder::of))
    return linear_in_column_order(x, weights, options);
  // Without inputs there is no product for a kernel to compute.
  if (x.size(-1) == 0 || x.dtype() == DType::f64) return composed::linear(x, weights, options);
  if ((options.norm != nullptr || options.activation != Activation::none || options.gated) &&
      is_recorded(x, weights, options.bias, residual, norm.weight, norm.bias)) {
    return linear_in_stages(x, weights, options);
  }

  Recording step("linear", x, weights, options.bias, residual);
  if (step) record_products(step, x, weights, options);
  const Tensor out = Tensor::empty(shape, dtype, x.device());
  if (out.numel() == 0) return step.result(out);
  std::array<Tensor, LinearArgs::kMaxParts> parts;
  std::size_t count = 0;
  for (const Tensor& part : weights) {
    if (part.numel() == 0) continue;
    if (!Backend::of(x).supports(part.dtype()))
      return step.result(composed::linear(x, weights, options));
    parts[count++] = is_quantized(part.dtype()) ? fast::pack(part, x.device()) : part.contiguous();
  }
  const bool is_done = Backend::of(x).linear({
      .x = as_rows(x),
      .weights = std::span(parts).first(count),
      .bias = contiguous_as(options.bias, x.dtype()),
      .norm = options.norm != nullptr ? &norm : nullptr,
      .activation = as_unary_op(options.activation),
      .gated = options.gated,
      .residual = residual.defined() ? as_rows(residual.contiguous()) : Tensor(),
      .out = as_rows(out),
      .precise = options.f32_output,
  });
  return step.result(is_done ? out : composed::linear(x, weights, options));
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const LinearEpilogue& epilogue) {
  const LinearOptions options{.bias = bias,
                              .activation = epilogue.activation,
                              .gated = epilogue.gated,
                              .residual = epilogue.residual};
  if (!epilogue.gated) return fast::linear(x, {&weight, 1}, options);
  const Argument argument("linear", "a gated weight", weight, Accepts::quantized);
  if (weight.dim() != 2 || weight.size(0) % 2 != 0) {
    argument.reject("be [2 × out, in]", fmt::format("is {}", weight.shape()));
  }
  const std::int64_t half = weight.size(0) / 2;
  return fast::linear(x, std::array{weight.narrow(0, 0, half), weight.narrow(0, half, half)},
                      options);
}

Tensor composed::linear(const Tensor& x, std::span<const Tensor> weights,
                        const LinearOptions& options) {
  Tensor y = widened(x);
  if (options.norm != nullptr) y = composed::normalize(y, *options.norm);
  // A slab of rows at a time, so that no large weight is in memory a second time, and wider.
  constexpr std::int64_t kSlabElements = std::int64_t{1} << 22;
  const std::int64_t slab = ceil_div(kSlabElements, std::max<std::int64_t>(x.size(-1), 1));
  Tensors columns;
  for (const Tensor& part : weights) {
    for (std::int64_t first = 0; first < std::max<std::int64_t>(part.size(0), 1); first += slab) {
      const std::int64_t end = std::min(first + slab, part.size(0));
      const Tensor rows =
          is_packed(part)
              ? fast::embedding(part, arange(first, end, 1, DType::i64, x.device()), y.dtype())
              : part.slice(0, first, end).to(y.dtype());
      columns.push_back(matmul(y, rows.transpose(0, 1)));
    }
  }
  y = cat(columns, -1);
  if (options.bias.defined()) y = y + options.bias;
  const Tensor out = activate_and_add(y, options);
  return options.f32_output ? out : out.to(x.dtype());
}

}  // namespace wick

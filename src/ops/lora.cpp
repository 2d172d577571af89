#include <algorithm>
#include <array>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/activation.h"
#include "ops/arguments.h"
#include "ops/composed.h"
#include "ops/promotion.h"

namespace wick {
namespace {

using fast::LoraStack;

void check_loras(Arguments& check, const Tensor& x, std::span<const Tensor> weights,
                 std::span<const LoraStack> loras) {
  if (loras.size() != weights.size()) {
    fail(
        "lora_linear: there must be a stack of adapters for each of the {} weights, but there "
        "are {}",
        weights.size(), loras.size());
  }
  for (std::size_t i = 0; i < loras.size(); ++i) {
    const LoraStack& lora = loras[i];
    check("weight", weights[i], Accepts::quantized).shape({kAnySize, x.size(-1)}, "[out, in]");
    check("a", lora.a).parameter_for(x.dtype()).shape({kAnySize, x.size(-1)}, "[ranks, in]");
    check("b", lora.b)
        .parameter_for(x.dtype())
        .shape({lora.a.size(0), weights[i].size(0)}, "[ranks, out]");
    const Argument offsets = check("offsets", lora.offsets);
    offsets.dtype(DType::i32)
        .shape({i == 0 ? kAnySize : loras[0].offsets.size(0)}, "[adapters + 1]");
    if (lora.offsets.numel() == 0) offsets.reject("be [adapters + 1]", "is empty");
    if (lora.max_rank < std::min<std::int64_t>(lora.a.size(0), 1) ||
        lora.max_rank > lora.a.size(0)) {
      fail("lora_linear: max_rank must be the highest rank among the {} rows of a, but is {}",
           lora.a.size(0), lora.max_rank);
    }
  }
}

/// Multiplies by all adapters, and masks out the ranks that are not a row's own.
Tensor low_rank_term(const Tensor& x, const LoraStack& lora, const Tensor& adapters) {
  const Tensor ranks = arange(lora.a.size(0), DType::i32, x.device());
  // The offsets up to a rank, less one, are the number of its adapter.
  const Tensor owners = sum(le(lora.offsets.unsqueeze(1), ranks), 0) - 1;
  const Tensor is_own =
      eq(adapters.unsqueeze(-1), owners) & lt(owners, lora.offsets.size(0) - 1) & ge(owners, 0);
  const Tensor shrunk = matmul(x, lora.a.to(x.dtype()).transpose(0, 1));
  return matmul(where(is_own, shrunk, 0), lora.b.to(x.dtype()));
}

/// The composed form of LoraArgs' kernel.
Tensor add_low_rank_terms(const Tensor& products, const Tensor& x, std::span<const LoraStack> loras,
                          const Tensor& adapters, const LinearOptions& options) {
  const Tensor wide = widened(x);
  Tensors terms;
  for (const LoraStack& lora : loras) terms.push_back(low_rank_term(wide, lora, adapters));
  return activate_and_add(products + cat(terms, -1), options).to(products.dtype());
}

}  // namespace

Tensor fast::lora_linear(const Tensor& x, std::span<const Tensor> weights,
                         std::span<const LoraStack> loras, const Tensor& adapters,
                         const LinearOptions& options) {
  Arguments check("lora_linear");
  check("x", x).real().min_rank(1);
  const Shape shape = checked_linear_shape(check, x, weights, options);
  check_loras(check, x, weights, loras);
  const Shape rows(std::span(x.shape().begin(), x.shape().end() - 1));
  check("adapters", adapters).dtype(DType::i32).broadcasts_to(rows);
  if (std::ranges::all_of(loras, [](const LoraStack& lora) { return lora.max_rank == 0; }))
    return linear(x, weights, options);

  const Tensor input = options.norm != nullptr ? normalize(x, *options.norm) : x;
  const Tensor products =
      linear(input, weights, {.bias = options.bias, .f32_output = options.f32_output});
  const auto learns = [](const LoraStack& lora) { return is_recorded(lora.a, lora.b); };
  if (x.dtype() != DType::f64 && x.numel() > 0 && products.numel() > 0 &&
      !is_recorded(products, options.residual) && std::ranges::none_of(loras, learns)) {
    std::array<LoraStack, LinearArgs::kMaxParts> dense;
    std::ranges::transform(loras, dense.begin(), [&](const LoraStack& lora) {
      return LoraStack{contiguous_as(lora.a, x.dtype()), contiguous_as(lora.b, x.dtype()),
                       lora.offsets.contiguous(), lora.max_rank};
    });
    Tensor out = Tensor::empty(shape, products.dtype(), x.device());
    const Tensor& residual = options.residual;
    const LoraArgs args{
        .layer = {.x = as_rows(input),
                  .activation = as_unary_op(options.activation),
                  .gated = options.gated,
                  .residual = residual.defined() ? as_rows(residual.contiguous()) : Tensor(),
                  .out = as_rows(out)},
        .products = as_rows(products),
        .loras = std::span(dense).first(loras.size()),
        .adapters = broadcast(adapters, rows).reshape({-1})};
    if (Backend::of(x).lora(args)) return out;
  }
  return add_low_rank_terms(products, input, loras, adapters, options);
}

Tensor composed::lora_linear(const Tensor& x, std::span<const Tensor> weights,
                             std::span<const LoraStack> loras, const Tensor& adapters,
                             const LinearOptions& options) {
  const Tensor input =
      options.norm != nullptr ? composed::normalize(widened(x), *options.norm) : widened(x);
  const Tensor out = add_low_rank_terms(composed::linear(input, weights, {.bias = options.bias}),
                                        input, loras, adapters, options);
  return options.f32_output ? out : out.to(x.dtype());
}

}  // namespace wick

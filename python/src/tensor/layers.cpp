#include "binding.h"
#include "core/fail.h"
#include "wick/attention.h"
#include "wick/losses.h"
#include "wick/random.h"

// Products and attention, and what wick/nn/functional.py is made of.
namespace wick::python {
namespace {

Reduction reduction_named(std::string_view name) {
  if (name == "batchmean") return Reduction::batchmean;
  if (name == "mean") return Reduction::mean;
  if (name == "sum") return Reduction::sum;
  if (name == "none") return Reduction::none;
  fail("reduction must be \"mean\", \"sum\" or \"none\", but is {}", quote(name));
}

PadMode pad_mode_named(std::string_view name) {
  if (name == "constant") return PadMode::constant;
  if (name == "reflect") return PadMode::reflect;
  if (name == "replicate") return PadMode::replicate;
  if (name == "circular") return PadMode::circular;
  fail("pad: mode must be constant, reflect, replicate or circular, but is {}", quote(name));
}

template <auto kLoss, typename... Rest>
Tensor loss(const Tensor& x, const Tensor& target, std::string_view reduction, Rest... rest) {
  return kLoss(x, target, reduction_named(reduction), rest...);
}

template <int kRank>
Tensor product_of_rank(const Tensor& a, const Tensor& b) {
  if (a.dim() != kRank || b.dim() != kRank) {
    fail("matmul: expected {} dimensions in each, but got {} and {}", kRank, a.shape(), b.shape());
  }
  return matmul(a, b);
}

void bind_losses(nb::module_& m) {
  m.def("_mse_loss", &loss<mse_loss>, WithoutGil());
  m.def("_l1_loss", &loss<l1_loss>, WithoutGil());
  m.def("_binary_cross_entropy", &loss<binary_cross_entropy>, WithoutGil());
  m.def("_smooth_l1_loss", &loss<smooth_l1_loss, double>, WithoutGil());
  m.def("_kl_div", &loss<kl_div, bool>, WithoutGil());
  m.def(
      "_binary_cross_entropy_with_logits",
      [](const Tensor& logits, const Tensor& target, std::string_view reduction,
         const OptionalTensor& pos_weight) {
        return binary_cross_entropy_with_logits(logits, target, reduction_named(reduction),
                                                or_undefined(pos_weight));
      },
      WithoutGil());
  m.def(
      "_nll_loss",
      [](const Tensor& x, const Tensor& target, const OptionalTensor& weight,
         std::int64_t ignore_index, std::string_view reduction) {
        return nll_loss(x, target,
                        {or_undefined(weight), ignore_index, reduction_named(reduction)});
      },
      WithoutGil());
  m.def(
      "_cross_entropy",
      [](const Tensor& logits, const Tensor& target, const OptionalTensor& weight,
         std::int64_t ignore_index, std::string_view reduction, double label_smoothing) {
        return cross_entropy(
            logits, target,
            {or_undefined(weight), ignore_index, reduction_named(reduction), label_smoothing});
      },
      WithoutGil());
}

void bind_attention(nb::module_& m) {
  using Optional = const OptionalTensor&;
  const auto none = nb::none();
  m.def(
      "attention",
      [](const Tensor& q, const Tensor& k, const Tensor& v, std::optional<float> scale, bool causal,
         std::int64_t window_left, std::int64_t window_right, float softcap, Optional alibi_slopes,
         Optional sinks, Optional mask, Optional q_descale, Optional k_descale, Optional v_descale,
         Optional query_offsets, std::int64_t max_queries, Optional key_offsets,
         Optional key_lengths, Optional block_table, Optional relative_bias) {
        return attention(
            q, k, v,
            {scale, causal, window_left, window_right, softcap, or_undefined(alibi_slopes),
             or_undefined(sinks), or_undefined(mask), or_undefined(q_descale),
             or_undefined(k_descale), or_undefined(v_descale), or_undefined(query_offsets),
             max_queries, or_undefined(key_offsets), or_undefined(key_lengths),
             or_undefined(block_table), or_undefined(relative_bias)});
      },
      "q"_a, "k"_a, "v"_a, nb::kw_only(), "scale"_a = none, "causal"_a = false,
      "window_left"_a = -1, "window_right"_a = -1, "softcap"_a = 0.0, "alibi_slopes"_a = none,
      "sinks"_a = none, "mask"_a = none, "q_descale"_a = none, "k_descale"_a = none,
      "v_descale"_a = none, "query_offsets"_a = none, "max_queries"_a = 0, "key_offsets"_a = none,
      "key_lengths"_a = none, "block_table"_a = none, "relative_bias"_a = none, WithoutGil(),
      "Fused attention over [batch, positions, heads, dim]. The last query faces the last key.");
}

}  // namespace

void bind_layers(nb::module_& m) {
  Ops ops(m);
  ops.def("matmul", &matmul, "other"_a);
  ops.def("dot", &product_of_rank<1>, "tensor"_a);
  ops.def("mm", &product_of_rank<2>, "mat2"_a);
  ops.def("bmm", &product_of_rank<3>, "mat2"_a);
  ops.def(
      "outer", +[](const Tensor& a, const Tensor& b) { return einsum("i,j->ij", {a, b}); },
      "vec2"_a);
  m.def("_einsum", &einsum, WithoutGil());
  m.def("_leaky_relu", &leaky_relu, WithoutGil());
  m.def("_elu", &elu, WithoutGil());
  m.def("_softplus", &softplus, WithoutGil());
  m.def("_silu", &silu, WithoutGil());
  m.def("_gelu", &gelu, WithoutGil());
  m.def("_gelu_tanh", &gelu_tanh, WithoutGil());
  m.def("_dropout", &dropout, WithoutGil());
  m.def(
      "_embedding", +[](const Tensor& ids, const Tensor& weight) { return embedding(ids, weight); },
      WithoutGil());
  m.def(
      "_linear",
      [](const Tensor& x, const Tensor& weight, const OptionalTensor& bias) {
        return linear(x, weight, or_undefined(bias));
      },
      WithoutGil());
  m.def(
      "_rms_norm",
      [](const Tensor& x, const OptionalTensor& weight, float eps) {
        return rms_norm(x, or_undefined(weight), eps);
      },
      WithoutGil());
  m.def(
      "_layer_norm",
      [](const Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias, float eps) {
        return layer_norm(x, or_undefined(weight), or_undefined(bias), eps);
      },
      WithoutGil());
  m.def(
      "_pad",
      [](const Tensor& x, const Sizes& amounts, std::string_view mode, Scalar value) {
        return pad(x, amounts, pad_mode_named(mode), value);
      },
      WithoutGil());
  bind_losses(m);
  bind_attention(m);
}

}  // namespace wick::python

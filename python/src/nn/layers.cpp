#include "nn/arguments.h"
#include "wick/hybrid.h"

// The layers that load from Weights. wick/nn gives them their Python form.
namespace wick::python {
namespace {

using OptionalNorm = const std::optional<NormFields>&;

/// A Python norm's tensors as a layer, for the length of one call.
class NormStage {
 public:
  explicit NormStage(OptionalNorm fields) {
    if (fields) layer_.emplace(norm_of(*fields));
  }

  const nn::Norm* get() const { return layer_ ? &*layer_ : nullptr; }

 private:
  struct Layer : nn::Norm {
    explicit Layer(const fast::Norm& norm)
        : Norm(norm.centered ? Kind::layer : Kind::rms, norm.weight, norm.bias, norm.eps) {}
  };

  std::optional<Layer> layer_;
};

nn::NamedTensors tensors_of(const nn::Module& layer) {
  nn::NamedTensors all = layer.named_parameters();
  for (const auto& named : layer.named_buffers()) all.push_back(named);
  return all;
}

void bind_plain_layers(nb::module_& m) {
  m.def(
      "_load_rms_norm",
      [](const Weights& weights, std::int64_t width) {
        return tensors_of(nn::RMSNorm(weights, width, 0));
      },
      WithoutGil());
  m.def(
      "_load_layer_norm",
      [](const Weights& weights, std::int64_t width, bool affine, bool bias) {
        return tensors_of(nn::LayerNorm(weights, width, {.affine = affine, .bias = bias}));
      },
      WithoutGil());
  nb::class_<nn::Embedding>(m, "_Embedding")
      .def(
          "__init__",
          [](nn::Embedding* self, const Weights& weights, const Size& rows, std::int64_t width) {
            new (self) nn::Embedding(weights, share_of(rows), width);
          },
          WithoutGil())
      .def("tensors", [](const nn::Embedding& self) { return tensors_of(self); })
      .def("__call__", &nn::Embedding::forward, WithoutGil());

  using Parts = std::vector<std::tuple<std::string, Size, std::optional<bool>>>;
  nb::class_<nn::Linear>(m, "_Linear")
      .def(
          "__init__",
          [](nn::Linear* self, const Weights& weights, const Size& inputs, const Parts& given) {
            std::vector<nn::Linear::Part> parts;
            for (const auto& [name, outputs, bias] : given)
              parts.push_back({name, share_of(outputs), bias});
            new (self) nn::Linear(weights, share_of(inputs), parts);
          },
          WithoutGil())
      .def("tensors", [](const nn::Linear& self) { return tensors_of(self); })
      .def("split", &nn::Linear::split, WithoutGil())
      .def(
          "__call__",
          [](const nn::Linear& self, const Tensor& x, OptionalNorm norm, ActivationName activation,
             bool gated, const OptionalTensor& residual, bool f32_output) {
            return self.forward(x, {NormStage(norm).get(), activation_named(activation), gated,
                                    or_undefined(residual), f32_output});
          },
          WithoutGil());
  nb::class_<nn::LmHead>(m, "_LmHead")
      .def(nb::init<const Weights&, const nn::Embedding&, bool>(), WithoutGil())
      .def(
          "__call__",
          [](const nn::LmHead& self, const Tensor& x, OptionalNorm norm) {
            return self.forward(x, NormStage(norm).get());
          },
          WithoutGil());
}

void bind_positions(nb::module_& m) {
  nb::class_<nn::RotaryEmbedding>(m, "_RotaryEmbedding")
      .def(nb::init<const Weights&, const Rope&, std::int64_t>(), WithoutGil())
      .def(
          "__call__",
          [](const nn::RotaryEmbedding& self, const LentBatch& batch) {
            const fast::Rotation rotation = self.forward(*batch);
            return RotationFields(rotation.inverse_frequencies, rotation.magnitude);
          },
          WithoutGil());
  nb::class_<nn::RelativeBias>(m, "_RelativeBias")
      .def(
          "__init__",
          [](nn::RelativeBias* self, const Weights& weights, std::int64_t heads,
             std::int64_t buckets, std::int64_t max_distance, bool causal) {
            new (self) nn::RelativeBias(weights, {heads, buckets, max_distance, causal});
          },
          WithoutGil())
      .def("__call__", &nn::RelativeBias::forward, WithoutGil());
}

template <typename Layer>
nb::class_<Layer> bind_heads(nb::module_& m, const char* name) {
  return nb::class_<Layer>(m, name)
      .def_prop_ro("queries", &Layer::queries)
      .def_prop_ro("keys", &Layer::keys);
}

void bind_attention_layers(nb::module_& m) {
  using Rotation = const std::optional<RotationFields>&;
  bind_heads<nn::Attention>(m, "_Attention")
      .def(
          "__init__",
          [](nn::Attention* self, const Weights& weights, std::int64_t heads, std::int64_t kv_heads,
             std::int64_t head_dim, std::int64_t window, std::optional<float> scale, float softcap,
             std::optional<double> head_norm_eps, bool causal, bool norms_across_heads,
             bool has_sinks) {
            new (self)
                nn::Attention(weights, {heads, kv_heads, head_dim, window, scale, softcap,
                                        head_norm_eps, causal, norms_across_heads, has_sinks});
          },
          WithoutGil())
      .def(
          "__call__",
          [](const nn::Attention& self, const Tensor& qkv, const LentBatch& batch,
             Rotation rotation, const OptionalTensor& bias) {
            return self.forward(qkv, *batch, rotation_of(rotation), or_undefined(bias));
          },
          WithoutGil())
      .def(
          "__call__",
          [](const nn::Attention& self, const std::tuple<Tensor, Tensor, Tensor>& parts,
             const LentBatch& batch, Rotation rotation, const OptionalTensor& bias) {
            const auto& [q, k, v] = parts;
            return self.forward(q, k, v, *batch, rotation_of(rotation), or_undefined(bias));
          },
          WithoutGil());
  nb::class_<nn::LatentAttention>(m, "_LatentAttention")
      .def(
          "__init__",
          [](nn::LatentAttention* self, const Weights& weights, std::int64_t heads,
             std::int64_t rank, std::int64_t plain_dim, std::int64_t rope_dim,
             std::int64_t value_dim, bool neighbours, float scale, double eps) {
            new (self) nn::LatentAttention(
                weights, {heads, rank, plain_dim, rope_dim, value_dim, neighbours, scale, eps});
          },
          WithoutGil())
      .def_prop_ro("queries", &nn::LatentAttention::queries)
      .def_prop_ro("values", &nn::LatentAttention::values)
      .def(
          "__call__",
          [](const nn::LatentAttention& self, const Tensor& q, const Tensor& kv,
             const LentBatch& batch,
             Rotation rotation) { return self.forward(q, kv, *batch, rotation_of(rotation)); },
          WithoutGil());
  bind_heads<nn::CrossAttention>(m, "_CrossAttention")
      .def(
          "__init__",
          [](nn::CrossAttention* self, const Weights& weights, std::int64_t heads,
             std::int64_t kv_heads, std::int64_t head_dim, std::optional<float> scale) {
            new (self) nn::CrossAttention(weights, {heads, kv_heads, head_dim, scale});
          },
          WithoutGil())
      .def(
          "__call__",
          [](const nn::CrossAttention& self, const Tensor& q, const nn::Linear& kv,
             const LentBatch& batch) { return self.forward(q, kv, *batch); },
          WithoutGil());
}

template <typename Layer>
nb::class_<Layer> bind_feed_forward(nb::module_& m, const char* name) {
  return nb::class_<Layer>(m, name).def(
      "__call__",
      [](const Layer& self, const Tensor& x, OptionalNorm norm, const OptionalTensor& residual) {
        return self.forward(x, {NormStage(norm).get(), or_undefined(residual)});
      },
      WithoutGil());
}

void bind_mlps(nb::module_& m) {
  using Name = const std::string&;
  using RoutingFields =
      std::tuple<std::int64_t, std::string, std::int64_t, std::int64_t, std::int64_t, bool, float>;
  bind_feed_forward<nn::Mlp>(m, "_Mlp").def(
      "__init__",
      [](nn::Mlp* self, const Weights& weights, std::int64_t width, std::int64_t hidden,
         ActivationName activation, bool gated, std::optional<bool> bias, Name gate, Name up,
         Name down) {
        new (self) nn::Mlp(
            weights, {width, hidden, activation_named(activation), gated, bias, gate, up, down});
      },
      WithoutGil());
  bind_feed_forward<nn::MixtureOfExperts>(m, "_MixtureOfExperts")
      .def(
          "__init__",
          [](nn::MixtureOfExperts* self, const Weights& weights, std::int64_t width,
             std::int64_t hidden, ActivationName activation, std::int64_t count,
             const RoutingFields& routing, bool corrects_scores, bool gated, bool has_biases,
             const SwigluFields& clamped, std::int64_t shared_hidden, bool weighs_shared) {
            const auto& [active, score, groups, active_groups, group_scores, renormalize, scale] =
                routing;
            new (self) nn::MixtureOfExperts(weights, {width,
                                                      hidden,
                                                      activation_named(activation),
                                                      count,
                                                      {active,
                                                       score_named(score),
                                                       {},
                                                       groups,
                                                       active_groups,
                                                       group_scores,
                                                       renormalize,
                                                       scale},
                                                      corrects_scores,
                                                      gated,
                                                      has_biases,
                                                      swiglu_of(clamped),
                                                      shared_hidden,
                                                      weighs_shared});
          },
          WithoutGil());
}

template <typename Layer>
nb::class_<Layer> bind_mixer(nb::module_& m, const char* name) {
  return nb::class_<Layer>(m, name).def(
      "__call__",
      [](const Layer& self, const Tensor& x, const LentBatch& batch, OptionalNorm norm,
         const OptionalTensor& residual) {
        return self.forward(x, *batch, {NormStage(norm).get(), or_undefined(residual)});
      },
      WithoutGil());
}

void bind_recurrent_mixers(nb::module_& m) {
  using N = std::int64_t;
  bind_mixer<nn::GatedDeltaNet>(m, "_GatedDeltaNet")
      .def(
          "__init__",
          [](nn::GatedDeltaNet* self, const Weights& weights, N width, N key_heads, N value_heads,
             N key_dim, N value_dim, N taps, double eps, ActivationName activation,
             bool has_sigmoid_gate) {
            new (self)
                nn::GatedDeltaNet(weights, {width, key_heads, value_heads, key_dim, value_dim, taps,
                                            eps, activation_named(activation), has_sigmoid_gate});
          },
          WithoutGil());
  bind_mixer<nn::Mamba2>(m, "_Mamba2")
      .def(
          "__init__",
          [](nn::Mamba2* self, const Weights& weights, N width, N heads, N head_dim, N groups,
             N state_size, N taps, double eps, ActivationName activation, bool conv_bias,
             bool projection_bias) {
            new (self)
                nn::Mamba2(weights, {width, heads, head_dim, groups, state_size, taps, eps,
                                     activation_named(activation), conv_bias, projection_bias});
          },
          WithoutGil());
}

}  // namespace

void bind_loaded_layers(nb::module_& m) {
  bind_plain_layers(m);
  bind_positions(m);
  bind_attention_layers(m);
  bind_mlps(m);
  bind_recurrent_mixers(m);
}

}  // namespace wick::python

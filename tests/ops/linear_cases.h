#pragma once

#include <string_view>

#include "ops/fused.h"
#include "ops/reference.h"

// What the cases of `fast::linear` share, whatever their weights are.
namespace wick::test {

enum class NormKind : std::uint8_t { none, rms, layer };

struct LinearFeatures {
  std::string_view name;
  int parts = 1;
  NormKind norm = NormKind::none;
  bool bias = false;
  Activation activation = Activation::none;
  bool gated = false;
  bool residual = false;
  bool f32_output = false;
};

inline constexpr LinearFeatures kPlain = {.name = "plain"};
inline constexpr LinearFeatures kProjection = {
    .name = "rms_norm_3_parts", .parts = 3, .norm = NormKind::rms};
inline constexpr LinearFeatures kGate = {.name = "rms_norm_gated_silu",
                                         .parts = 2,
                                         .norm = NormKind::rms,
                                         .activation = Activation::silu,
                                         .gated = true};
inline constexpr LinearFeatures kResidual = {.name = "residual", .residual = true};
inline constexpr LinearFeatures kLogits = {
    .name = "rms_norm_f32_output", .norm = NormKind::rms, .f32_output = true};
inline constexpr LinearFeatures kBiasedParts = {.name = "bias_3_parts", .parts = 3, .bias = true};
inline constexpr LinearFeatures kEverything = {.name = "layer_norm_bias_gated_gelu_tanh_residual",
                                               .parts = 2,
                                               .norm = NormKind::layer,
                                               .bias = true,
                                               .activation = Activation::gelu_tanh,
                                               .gated = true,
                                               .residual = true};

/// The later parts are smaller, as K and V are beside Q.
std::vector<std::int64_t> part_rows(const LinearFeatures& features, std::int64_t first);

/// A layer for x around the stacked `weight`.
reference::Linear draw_layer(Random& random, const LinearFeatures& features, const Array& x,
                             Array weight);

/// How the tensors of a case lie on the device.
struct LinearPlacement {
  bool frozen = true;
  Layout x = Layout::contiguous;
  Layout parameters = Layout::contiguous;
};

/// What `fast::lora_linear` takes besides.
struct PlacedAdapters {
  std::vector<fast::LoraStack> loras;
  Tensor of_tokens;
};

/// Places all but the weights, and holds `fast::linear` to the reference, or with adapters,
/// `fast::lora_linear`.
void check_linear(Trials& trials, Array& x, std::span<const Tensor> weights,
                  reference::Linear& layer, const LinearPlacement& placement,
                  const PlacedAdapters* adapters = nullptr);

}  // namespace wick::test

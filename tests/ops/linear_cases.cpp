#include "ops/linear_cases.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "ops/activation.h"
#include "ops/cases.h"
#include "ops/composed.h"

namespace wick::test {
namespace {

constexpr std::array kFeatures = {
    kPlain,
    kProjection,
    kGate,
    kResidual,
    kLogits,
    kBiasedParts,
    LinearFeatures{.name = "relu_2_parts", .parts = 2, .activation = Activation::relu},
    LinearFeatures{.name = "layer_norm_bias_gelu",
                   .norm = NormKind::layer,
                   .bias = true,
                   .activation = Activation::gelu},
    LinearFeatures{.name = "gated_without_activation", .parts = 2, .gated = true},
    LinearFeatures{.name = "bias_residual_f32_output",
                   .parts = 2,
                   .bias = true,
                   .residual = true,
                   .f32_output = true},
    kEverything,
};

struct Precision {
  DType x;
  DType weights;
};

constexpr std::array<Precision, 5> kPrecisions = {{{DType::f32, DType::f32},
                                                   {DType::f16, DType::f16},
                                                   {DType::bf16, DType::bf16},
                                                   {DType::f32, DType::f16},
                                                   {DType::f32, DType::bf16}}};

/// The width of x, and the rows of the first part.
struct Size {
  std::int64_t in;
  std::int64_t out;
};

constexpr std::array<std::int64_t, 8> kTokens = {1, 2, 3, 4, 5, 11, 17, 130};
constexpr std::array<Size, 10> kSizes = {{{1, 5},
                                          {7, 3},
                                          {33, 65},
                                          {64, 64},
                                          {64, 1001},
                                          {100, 37},
                                          {576, 96},
                                          {1031, 24},
                                          {4096, 16},
                                          {11008, 8}}};

struct LinearCase {
  LinearFeatures features;
  Precision precision;
  std::int64_t tokens;
  Size size;
  /// Whether the parts lie one after another in one buffer.
  bool adjacent = false;
  LinearPlacement placement = {};
};

std::vector<Tensor> place_weights(Trials& trials, const LinearCase& c, Array& stacked) {
  const Tensor whole =
      c.adjacent ? trials.place("weights", stacked, c.placement.parameters) : Tensor();
  std::vector<Tensor> parts;
  std::int64_t first = 0;
  for (const std::int64_t rows : part_rows(c.features, c.size.out)) {
    if (c.adjacent) {
      parts.push_back(whole.narrow(0, first, rows));
    } else {
      const auto begin = stacked.values.begin() + first * c.size.in;
      Array part{{rows, c.size.in}, stacked.dtype, {begin, begin + rows * c.size.in}};
      parts.push_back(trials.place("weight", part, c.placement.parameters));
    }
    if (c.placement.frozen) freeze(parts.back());
    first += rows;
  }
  return parts;
}

void run_case(Trials& trials, const LinearCase& c) {
  Random& random = trials.random();
  std::int64_t rows = 0;
  for (const std::int64_t part : part_rows(c.features, c.size.out)) rows += part;
  const double deviation = 1 / std::sqrt(static_cast<double>(c.size.in));
  Array x = random.normal({c.tokens, c.size.in}, c.precision.x, 1.5, 0.25);
  reference::Linear layer = draw_layer(
      random, c.features, x, random.normal({rows, c.size.in}, c.precision.weights, deviation));
  check_linear(trials, x, place_weights(trials, c, layer.weight), layer, c.placement);
}

void attempt_case(Trials& trials, const LinearCase& c) {
  trials.attempt(
      fmt::format("linear {}, {} tokens, {} to {}, {} and {} weights, x {}, weights {}",
                  c.features.name, c.tokens, c.size.in, c.size.out,
                  c.adjacent ? "adjacent" : "separate", c.placement.frozen ? "frozen" : "writable",
                  to_string(c.placement.x), to_string(c.placement.parameters)),
      [&] { run_case(trials, c); });
}

/// Every token count and every size, in seeded pairs: once as a model has them, once laid out
/// oddly.
void sweep(Trials& trials, const LinearFeatures& features, Precision precision) {
  constexpr std::array kInputLayouts = {Layout::padded_rows, Layout::odd_rows, Layout::misaligned,
                                        Layout::transposed};
  constexpr std::array kWeightLayouts = {Layout::contiguous, Layout::contiguous, Layout::misaligned,
                                         Layout::transposed};
  Random& random = trials.random();
  const std::vector<std::int64_t> sizes = random.permutation(kSizes.size());
  for (std::size_t i = 0; i < 2 * kTokens.size(); ++i) {
    LinearCase c{features,         precision,
                 kTokens[i / 2],   kSizes[sizes[i % sizes.size()]],
                 random.one_in(2), {.frozen = random.one_in(2)}};
    if (i % 2 == 1) {
      c.placement.x = random.pick(kInputLayouts);
      c.placement.parameters = random.pick(kWeightLayouts);
    }
    if (trials.small())
      c.size = {std::min<std::int64_t>(c.size.in, 576), std::min<std::int64_t>(c.size.out, 64)};
    attempt_case(trials, c);
  }
}

/// The layers of a decoder, with enough rows that a GPU needs several waves of blocks.
void model_layers(Trials& trials, Precision precision) {
  const std::int64_t divisor = trials.small() ? 16 : 1;
  const auto layer = [&](const LinearFeatures& features, std::int64_t tokens, Size size) {
    attempt_case(trials, {features, precision, tokens, {size.in, size.out / divisor}, true});
  };
  layer(kProjection, 1, {4096, 768});
  layer(kGate, 1, {576, 11008});
  layer(kResidual, 1, {11008, 400});
  layer(kLogits, 2, {64, 32003});
}

/// An encoder's batches, for which Hopper has a kernel that activates as it multiplies. One has
/// several tiles for each block, and one more depth than its stages hold. No size is a whole tile.
void activated_layers(Trials& trials, Precision precision) {
  constexpr LinearFeatures kGelu{.name = "bias_gelu", .bias = true, .activation = Activation::gelu};
  constexpr LinearFeatures kRelu{.name = "relu", .activation = Activation::relu};
  const std::int64_t divisor = trials.small() || trials.device().is_cpu() ? 16 : 1;
  attempt_case(trials, {kGelu, precision, 70001 / divisor, {16, 24}});
  attempt_case(trials, {kGelu, precision, 1100 / divisor, {392, 408}});
  attempt_case(trials,
               {kRelu, precision, 1030 / divisor, {72, 200}, false, {.x = Layout::padded_rows}});
}

/// Decoding in batches, for which GPUs have kernels that share out the depth. No size is a whole
/// tile, and the deep ones take several rounds.
void batched_layers(Trials& trials, Precision precision) {
  const std::int64_t divisor = trials.device().is_cpu() ? 8 : 1;
  attempt_case(trials, {kProjection, precision, 7, {4168 / divisor, 144}});
  attempt_case(trials, {kGate, precision, 32, {1096 / divisor, 200}, true});
  attempt_case(trials, {kGate, precision, 13, {2312 / divisor, 44}, true});
  attempt_case(trials, {kGate, precision, 29, {1096 / divisor, 328}, true});
  attempt_case(trials, {kResidual, precision, 24, {2120 / divisor, 584}, true});
  attempt_case(trials, {kLogits, precision, 17, {264, 36008 / divisor}});
  attempt_case(trials, {kEverything, precision, 19, {72, 72}});
  attempt_case(trials, {kLogits, precision, 16, {40, 40008 / divisor}});
  attempt_case(trials, {kBiasedParts, precision, 128, {520, 48}, true, {.x = Layout::padded_rows}});
  attempt_case(trials, {kBiasedParts, precision, 70, {8200 / divisor, 16}});
}

std::string name_of(Precision precision) {
  if (precision.x == precision.weights) return std::string(to_string(precision.x));
  return fmt::format("{}_by_{}", precision.x, precision.weights);
}

}  // namespace

std::vector<std::int64_t> part_rows(const LinearFeatures& features, std::int64_t first) {
  std::vector<std::int64_t> rows(features.parts, features.gated ? first : first / 2);
  rows[0] = first;
  return rows;
}

reference::Linear draw_layer(Random& random, const LinearFeatures& features, const Array& x,
                             Array weight) {
  const std::int64_t rows = weight.shape[0];
  const std::int64_t depth = weight.shape[1];
  reference::Linear layer{.weight = std::move(weight),
                          .activation = features.activation,
                          .gated = features.gated,
                          .f32_output = features.f32_output};
  if (features.bias) layer.bias = random.normal({rows}, x.dtype);
  if (features.norm != NormKind::none) {
    layer.norm = {.weight = random.normal({depth}, x.dtype, 0.3, 1),
                  .eps = 0.125,
                  .centered = features.norm == NormKind::layer};
    if (layer.norm->centered) layer.norm->bias = random.normal({depth}, x.dtype, 0.3);
  }
  if (features.residual) {
    layer.residual = random.normal({x.shape[0], features.gated ? rows / 2 : rows},
                                   features.f32_output ? DType::f32 : x.dtype);
  }
  return layer;
}

void check_linear(Trials& trials, Array& x, std::span<const Tensor> weights,
                  reference::Linear& layer, const LinearPlacement& placement,
                  const PlacedAdapters* adapters) {
  const auto place_optional = [&](std::string_view name, std::optional<Array>& array) {
    return array ? trials.place(name, *array, placement.parameters) : Tensor();
  };
  const Tensor input = trials.place("x", x, placement.x);
  const Tensor residual = place_optional("residual", layer.residual);
  Norm norm;
  if (layer.norm) {
    norm = {trials.place("norm weight", layer.norm->weight, placement.parameters),
            place_optional("norm bias", layer.norm->bias), static_cast<float>(layer.norm->eps),
            layer.norm->centered};
    if (placement.frozen) freeze(norm.weight);
  }
  const LinearOptions options{.norm = layer.norm ? &norm : nullptr,
                              .bias = place_optional("bias", layer.bias),
                              .activation = layer.activation,
                              .gated = layer.gated,
                              .residual = residual,
                              .f32_output = layer.f32_output};
  const Tensor result = adapters != nullptr ? fast::lora_linear(input, weights, adapters->loras,
                                                                adapters->of_tokens, options)
                                            : fast::linear(input, weights, options);
  if (!trials.checks_values()) return;
  const Expected expected = reference::linear(x, layer);
  trials.expect("result", result, expected);
  if (trials.checks_composed()) {
    trials.expect("composed result",
                  adapters != nullptr ? composed::lora_linear(input, weights, adapters->loras,
                                                              adapters->of_tokens, options)
                                      : composed::linear(input, weights, options),
                  expected);
  }
}

std::vector<Suite> linear_suites() {
  std::vector<Suite> suites;
  for (const Precision precision : kPrecisions) {
    for (const LinearFeatures& features : kFeatures) {
      suites.push_back({fmt::format("{}_{}", name_of(precision), features.name),
                        [=](Trials& trials) { sweep(trials, features, precision); }});
    }
    if (precision.weights == DType::f32 ||
        (precision.x == DType::f32 && precision.weights == DType::f16))
      continue;
    suites.push_back({name_of(precision) + "_model_layers",
                      [=](Trials& trials) { model_layers(trials, precision); }});
    suites.push_back({name_of(precision) + "_activated_layers",
                      [=](Trials& trials) { activated_layers(trials, precision); }});
    if (precision.x == DType::f32) continue;
    suites.push_back({name_of(precision) + "_batched_layers",
                      [=](Trials& trials) { batched_layers(trials, precision); }});
  }
  return suites;
}

}  // namespace wick::test

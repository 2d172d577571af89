#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "ops/cases.h"
#include "ops/composed.h"
#include "ops/reference.h"

namespace wick::test {
namespace {

enum class NormKind : std::uint8_t { none, rms, layer };

struct Features {
  std::string_view name;
  int parts = 1;
  NormKind norm = NormKind::none;
  bool bias = false;
  std::optional<UnaryOp> activation;
  bool gated = false;
  bool residual = false;
  bool f32_output = false;
};

constexpr Features kProjection = {.name = "rms_norm_3_parts", .parts = 3, .norm = NormKind::rms};
constexpr Features kGate = {.name = "rms_norm_gated_silu",
                            .parts = 2,
                            .norm = NormKind::rms,
                            .activation = UnaryOp::silu,
                            .gated = true};
constexpr Features kResidual = {.name = "residual", .residual = true};
constexpr Features kLogits = {
    .name = "rms_norm_f32_output", .norm = NormKind::rms, .f32_output = true};

constexpr std::array kFeatures = {
    Features{.name = "plain"},
    kProjection,
    kGate,
    kResidual,
    kLogits,
    Features{.name = "bias_3_parts", .parts = 3, .bias = true},
    Features{.name = "relu_2_parts", .parts = 2, .activation = UnaryOp::relu},
    Features{.name = "layer_norm_bias_gelu",
             .norm = NormKind::layer,
             .bias = true,
             .activation = UnaryOp::gelu},
    Features{.name = "gated_without_activation", .parts = 2, .gated = true},
    Features{.name = "bias_residual_f32_output",
             .parts = 2,
             .bias = true,
             .residual = true,
             .f32_output = true},
    Features{.name = "layer_norm_bias_gated_gelu_tanh_residual",
             .parts = 2,
             .norm = NormKind::layer,
             .bias = true,
             .activation = UnaryOp::gelu_tanh,
             .gated = true,
             .residual = true},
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

constexpr std::array<std::int64_t, 7> kTokens = {1, 2, 3, 4, 5, 17, 130};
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
  Features features;
  Precision precision;
  std::int64_t tokens;
  Size size;
  /// Whether the parts lie one after another in one buffer.
  bool adjacent = false;
  bool frozen = true;
  Layout x_layout = Layout::contiguous;
  Layout weight_layout = Layout::contiguous;
};

/// The later parts are smaller, as K and V are beside Q.
std::vector<std::int64_t> part_rows(const LinearCase& c) {
  std::vector<std::int64_t> rows(c.features.parts, c.features.gated ? c.size.out : c.size.out / 2);
  rows[0] = c.size.out;
  return rows;
}

std::vector<Tensor> place_weights(Trials& trials, const LinearCase& c, Array& stacked) {
  const Tensor whole = c.adjacent ? trials.place("weights", stacked, c.weight_layout) : Tensor();
  std::vector<Tensor> parts;
  std::int64_t first = 0;
  for (const std::int64_t rows : part_rows(c)) {
    if (c.adjacent) {
      parts.push_back(whole.narrow(0, first, rows));
    } else {
      const auto begin = stacked.values.begin() + first * c.size.in;
      Array part{{rows, c.size.in}, stacked.dtype, {begin, begin + rows * c.size.in}};
      parts.push_back(trials.place("weight", part, c.weight_layout));
    }
    if (c.frozen) freeze(parts.back());
    first += rows;
  }
  return parts;
}

reference::Linear draw_layer(Random& random, const LinearCase& c) {
  const Features& features = c.features;
  std::int64_t rows = 0;
  for (const std::int64_t part : part_rows(c)) rows += part;
  const double deviation = 1 / std::sqrt(static_cast<double>(c.size.in));
  reference::Linear layer{
      .weight = random.normal({rows, c.size.in}, c.precision.weights, deviation),
      .activation = features.activation,
      .gated = features.gated,
      .f32_output = features.f32_output};
  if (features.bias) layer.bias = random.normal({rows}, c.precision.x);
  if (features.norm != NormKind::none) {
    layer.norm = {.weight = random.normal({c.size.in}, c.precision.x, 0.3, 1),
                  .eps = 0.125,
                  .centered = features.norm == NormKind::layer};
    if (layer.norm->centered) layer.norm->bias = random.normal({c.size.in}, c.precision.x, 0.3);
  }
  if (features.residual) {
    layer.residual = random.normal({c.tokens, features.gated ? rows / 2 : rows},
                                   features.f32_output ? DType::f32 : c.precision.x);
  }
  return layer;
}

void run_case(Trials& trials, const LinearCase& c) {
  Array x = trials.random().normal({c.tokens, c.size.in}, c.precision.x, 1.5, 0.25);
  reference::Linear layer = draw_layer(trials.random(), c);
  const auto place_optional = [&](std::string_view name, std::optional<Array>& array) {
    return array ? trials.place(name, *array, c.weight_layout) : Tensor();
  };
  const Tensor input = trials.place("x", x, c.x_layout);
  const std::vector<Tensor> weights = place_weights(trials, c, layer.weight);
  const Tensor residual = place_optional("residual", layer.residual);
  Norm norm;
  if (layer.norm) {
    norm = {trials.place("norm weight", layer.norm->weight, c.weight_layout),
            place_optional("norm bias", layer.norm->bias), static_cast<float>(layer.norm->eps),
            layer.norm->centered};
    if (c.frozen) freeze(norm.weight);
  }
  const LinearOptions options{.norm = layer.norm ? &norm : nullptr,
                              .bias = place_optional("bias", layer.bias),
                              .activation = layer.activation,
                              .gated = layer.gated,
                              .residual = layer.residual ? &residual : nullptr,
                              .f32_output = layer.f32_output};
  const Tensor result = fused_linear(input, weights, options);
  if (!trials.checks_values()) return;
  const Expected expected = reference::linear(x, layer);
  trials.expect("result", result, expected);
  if (trials.checks_composed()) {
    trials.expect("composed result", composed::fused_linear(input, weights, options), expected);
  }
}

void attempt_case(Trials& trials, const LinearCase& c) {
  trials.attempt(fmt::format("linear {}, {} tokens, {} to {}, {} and {} weights, x {}, weights {}",
                             c.features.name, c.tokens, c.size.in, c.size.out,
                             c.adjacent ? "adjacent" : "separate", c.frozen ? "frozen" : "writable",
                             to_string(c.x_layout), to_string(c.weight_layout)),
                 [&] { run_case(trials, c); });
}

/// Every token count and every size, in seeded pairs: once as a model has them, once laid out
/// oddly.
void sweep(Trials& trials, const Features& features, Precision precision) {
  constexpr std::array kInputLayouts = {Layout::padded_rows, Layout::odd_rows, Layout::misaligned,
                                        Layout::transposed};
  constexpr std::array kWeightLayouts = {Layout::contiguous, Layout::contiguous, Layout::misaligned,
                                         Layout::transposed};
  Random& random = trials.random();
  const std::vector<std::int64_t> sizes = random.permutation(kSizes.size());
  for (std::size_t i = 0; i < 2 * kTokens.size(); ++i) {
    LinearCase c{features,         precision,       kTokens[i / 2], kSizes[sizes[i % sizes.size()]],
                 random.one_in(2), random.one_in(2)};
    if (i % 2 == 1) {
      c.x_layout = random.pick(kInputLayouts);
      c.weight_layout = random.pick(kWeightLayouts);
    }
    if (trials.small())
      c.size = {std::min<std::int64_t>(c.size.in, 576), std::min<std::int64_t>(c.size.out, 64)};
    attempt_case(trials, c);
  }
}

/// The layers of a decoder, with enough rows that a GPU needs several waves of blocks.
void model_layers(Trials& trials, Precision precision) {
  const std::int64_t divisor = trials.small() ? 16 : 1;
  const auto layer = [&](const Features& features, std::int64_t tokens, Size size) {
    attempt_case(trials, {features, precision, tokens, {size.in, size.out / divisor}, true});
  };
  layer(kProjection, 1, {4096, 768});
  layer(kGate, 1, {576, 11008});
  layer(kResidual, 1, {11008, 400});
  layer(kLogits, 2, {64, 32003});
}

std::string name_of(Precision precision) {
  if (precision.x == precision.weights) return std::string(to_string(precision.x));
  return fmt::format("{}_by_{}", precision.x, precision.weights);
}

}  // namespace

std::vector<Suite> linear_suites() {
  std::vector<Suite> suites;
  for (const Precision precision : kPrecisions) {
    for (const Features& features : kFeatures) {
      suites.push_back({fmt::format("{}_{}", name_of(precision), features.name),
                        [=](Trials& trials) { sweep(trials, features, precision); }});
    }
    if (precision.weights == DType::f32 ||
        (precision.x == DType::f32 && precision.weights == DType::f16))
      continue;
    suites.push_back({name_of(precision) + "_model_layers",
                      [=](Trials& trials) { model_layers(trials, precision); }});
  }
  return suites;
}

}  // namespace wick::test

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "ops/cases.h"
#include "ops/linear_cases.h"
#include "ops/quantized_weights.h"

namespace wick::test {
namespace {

using Counts = std::vector<std::int64_t>;

/// On both sides of each count at which a device changes its kernel or its blocking.
Counts all_token_counts() { return {1, 2, 7, 8, 9, 16, 17, 33, 64, 65, 129, 300}; }

struct QuantizedCase {
  LinearFeatures features;
  /// One for each part.
  std::vector<DType> dtypes;
  DType x;
  std::int64_t tokens, depth;
  /// Of the first part.
  std::int64_t rows;
  /// Inputs that lose nothing in 8 bits, and so allow a far tighter bound.
  bool exact_inputs = false;
  /// Without it, `fast::linear` packs the weights itself.
  bool packed = true;
  Layout x_layout = Layout::contiguous;
  /// Among exact inputs, one in two tokens of every three.
  bool outliers = false;
};

/// Each slice holds multiples of a power of two of its own, and reaches the highest level.
Array draw_exact_inputs(Random& random, const Shape& shape, DType dtype) {
  constexpr auto kHighest = reference::Blocks::kHighestLevel;
  Array x{shape, dtype};
  while (std::ssize(x.values) < shape.numel()) {
    const double unit =
        std::ldexp(random.one_in(2) ? 1 : -1, static_cast<int>(random.between(-7, -5)));
    const std::int64_t peak = random.between(0, reference::Blocks::kSlice - 1);
    for (std::int64_t i = 0; i < reference::Blocks::kSlice; ++i) {
      const std::int64_t level = i == peak ? kHighest : random.between(-kHighest, kHighest);
      x.values.push_back(unit * static_cast<double>(level));
    }
  }
  return x;
}

/// Each row holds FP8 numbers times a power of two of its own, and reaches the largest.
Array draw_fp8_inputs(Random& random, const Shape& shape, DType dtype) {
  constexpr int kLargest = 0x7E;
  Array x{shape, dtype};
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    const auto exponent = static_cast<int>(random.between(-15, -13));
    const std::int64_t peak = random.between(0, shape[1] - 1);
    for (std::int64_t i = 0; i < shape[1]; ++i) {
      const auto code = static_cast<int>(i == peak ? kLargest : random.between(0x50, 0x70));
      x.values.push_back(
          std::ldexp(blocks::e4m3_steps(code + (random.one_in(2) ? 128 : 0)), exponent));
    }
  }
  return x;
}

void append_rows(Array& stacked, const Array& part) {
  stacked.shape[0] += part.shape[0];
  stacked.values.insert(stacked.values.end(), part.values.begin(), part.values.end());
}

void run_case(Trials& trials, const QuantizedCase& c) {
  Random& random = trials.random();
  const bool may_be_fp8 = !trials.device().is_cpu() && c.dtypes.front() == DType::fp8_w8a8;
  Array x = may_be_fp8       ? draw_fp8_inputs(random, {c.tokens, c.depth}, c.x)
            : c.exact_inputs ? draw_exact_inputs(random, {c.tokens, c.depth}, c.x)
                             : random.normal({c.tokens, c.depth}, c.x, 1.5, 0.25);
  for (std::int64_t token = 0; c.outliers && token < c.tokens; ++token) {
    if (token % 3 != 1) x.values[token * c.depth + random.between(0, c.depth - 1)] = 200;
  }
  std::vector<Tensor> weights;
  Array values{{0, c.depth}};
  Array sizes{{0, c.depth}};
  for (const std::int64_t rows : part_rows(c.features, c.rows)) {
    const QuantizedWeights part = draw_blocks(random, {rows, c.depth}, c.dtypes[weights.size()]);
    weights.push_back(c.packed ? fast::pack(part.stored, trials.device())
                               : part.stored.to(trials.device()));
    append_rows(values, part.values);
    append_rows(sizes, part.sizes);
  }
  reference::Linear layer = draw_layer(random, c.features, x, std::move(values));
  // The CPU multiplies integers, and a GPU floats of x's dtype.
  const bool integers = trials.device().is_cpu();
  const int roundings = c.outliers ? 2 : c.exact_inputs ? 0 : 1;
  layer.blocks = {.sizes = std::move(sizes),
                  .read_as = integers ? DType::f32 : c.x,
                  .input_roundings = integers ? roundings : 0,
                  .has_fp8_inputs = may_be_fp8};
  check_linear(trials, x, weights, layer, {.x = c.x_layout});
}

void attempt_case(Trials& trials, const QuantizedCase& c) {
  trials.attempt(fmt::format("linear {}, {} {} tokens, {} to {}, {} {}, x {} and {}",
                             c.features.name, c.tokens, c.x, c.depth, c.rows,
                             c.packed ? "packed" : "stored", fmt::join(c.dtypes, " + "),
                             c.exact_inputs ? "exact" : "normal", to_string(c.x_layout)),
                 [&] { run_case(trials, c); });
}

/// Whole blocks of every part, and if those allow it no multiple of 256. Many tokens get less.
std::int64_t draw_depth(Random& random, const std::vector<DType>& dtypes, std::int64_t tokens) {
  const std::int64_t block = block_size(std::ranges::max(dtypes, {}, block_size));
  const Counts depths = block < 256 ? Counts{32, 96, 288, 576, 1312, 4128}  //
                                    : Counts{256, 256, 512, 768, 1280, 4352};
  return round_up(depths[random.between(0, tokens > 17 ? 3 : 5)], block);
}

std::int64_t draw_rows(Random& random, std::int64_t tokens) {
  constexpr std::array<std::int64_t, 6> kRows = {3, 17, 32, 33, 47, 131};
  return kRows[random.between(0, tokens > 17 ? 4 : 5)];
}

/// A GPU compiles a kernel for nearly each of these, so it takes fewer.
Counts token_counts(Device device, DType weights, DType x) {
  constexpr std::array kTuned = {DType::q4_0, DType::q8_0, DType::q4_k, DType::q5_k, DType::q6_k};
  const bool tuned = std::ranges::count(kTuned, weights) > 0;
  if (x == (device.is_cpu() ? DType::f32 : DType::f16)) {
    if (tuned) return all_token_counts();
    return device.is_cpu() ? Counts{1, 2, 7, 65} : Counts{1, 7, 300};
  }
  return x == DType::bf16 && !tuned ? Counts{1} : Counts{1, 2};
}

void plain_products(Trials& trials, DType dtype) {
  Random& random = trials.random();
  for (const DType x : {DType::f32, DType::f16, DType::bf16}) {
    for (const std::int64_t tokens : token_counts(trials.device(), dtype, x)) {
      attempt_case(trials, {.features = kPlain,
                            .dtypes = {dtype},
                            .x = x,
                            .tokens = tokens,
                            .depth = draw_depth(random, {dtype}, tokens),
                            .rows = draw_rows(random, tokens),
                            .exact_inputs = tokens != 2 && tokens != 65,
                            .packed = tokens != 7});
    }
  }
}

void fused_layers(Trials& trials, const LinearFeatures& features, const std::vector<DType>& dtypes,
                  DType x, const Counts& on_gpu) {
  Random& random = trials.random();
  for (const std::int64_t tokens : trials.device().is_cpu() ? all_token_counts() : on_gpu) {
    attempt_case(trials, {.features = features,
                          .dtypes = dtypes,
                          .x = x,
                          .tokens = tokens,
                          .depth = draw_depth(random, dtypes, tokens),
                          .rows = draw_rows(random, tokens),
                          .exact_inputs = features.norm == NormKind::none,
                          .x_layout = tokens % 8 == 1 && tokens > 1 ? Layout::odd_rows
                                                                    : Layout::padded_rows});
  }
}

/// Enough rows for several threads and waves of blocks, and more tokens than are taken at once.
void large_layers(Trials& trials) {
  const std::int64_t divisor = trials.small() ? 16 : 1;
  attempt_case(trials, {kGate, {DType::q4_k, DType::q4_k}, DType::f16, 1, 256, 5003 / divisor});
  attempt_case(trials, {kPlain, {DType::q4_0}, DType::f16, 9, 64, 9001 / divisor, true});
  attempt_case(trials, {kPlain, {DType::q8_0}, DType::f16, 1100 / divisor, 64, 161, true});
  if (trials.device().is_cpu()) return;
  attempt_case(trials, {kResidual, {DType::mxfp4}, DType::f16, 2100, 32, 3080, true});
}

/// Parts of whole vectors, as models have them, for which Hopper has kernels of its own.
void model_layers(Trials& trials, const LinearFeatures& features, const std::vector<DType>& dtypes,
                  DType x) {
  const std::int64_t block = block_size(std::ranges::max(dtypes, {}, block_size));
  attempt_case(trials, {features, dtypes, x, 9, 2304 + block, 144});
  if (trials.device().is_cpu()) return;
  attempt_case(trials, {features, dtypes, x, 27, block, 48});
  if (features.name == kPlain.name) return;
  attempt_case(trials, {features, dtypes, x, 77, 1024 + block, 80});
  attempt_case(trials, {features, dtypes, x, 333, 768 + block, 144});
}

/// As GPT-2's last norm gives them. An f32 output must not suffer from their coarse slices.
void inputs_with_outliers(Trials& trials) {
  constexpr LinearFeatures kPrecise = {.name = "outliers_bias_gated_residual_f32_output",
                                       .parts = 2,
                                       .bias = true,
                                       .gated = true,
                                       .residual = true,
                                       .f32_output = true};
  for (const std::int64_t tokens : trials.device().is_cpu() ? Counts{1, 2, 129} : Counts{1}) {
    attempt_case(trials, {.features = kPrecise,
                          .dtypes = {DType::q8_0, DType::q5_1},
                          .x = DType::f32,
                          .tokens = tokens,
                          .depth = 96,
                          .rows = tokens == 1 ? 4099 : 33,
                          .exact_inputs = true,
                          .outliers = true});
  }
}

void look_up(Trials& trials, DType stored, DType dtype, DType index) {
  Random& random = trials.random();
  const std::int64_t width = draw_depth(random, {stored}, 100);
  const std::int64_t rows = 32 + draw_rows(random, 100);
  const QuantizedWeights table = draw_blocks(random, {rows, width}, stored);
  // Every row, and one of them twice.
  const Counts order = random.permutation(rows);
  Array ids{{rows + 1}, index, {order.begin(), order.end()}};
  ids.values.push_back(ids.values.front());

  const Tensor result =
      fast::embedding(fast::pack(table.stored, trials.device()), trials.place("ids", ids), dtype);
  if (!trials.checks_values()) return;
  Expected expected = reference::index_select(table.values, 0, ids);
  const Expected sizes = reference::index_select(table.sizes, 0, ids);
  expected.dtype = dtype;
  for (std::size_t i = 0; i < expected.elements.size(); ++i) {
    expected.elements[i].error = reference::kEpsilon * sizes.elements[i].value;
  }
  trials.expect("rows", result, expected);
}

void lookups(Trials& trials) {
  const auto attempt = [&](DType stored, DType dtype, DType index) {
    trials.attempt(fmt::format("{} rows of {} by {}", dtype, stored, index),
                   [&] { look_up(trials, stored, dtype, index); });
  };
  for (const DType stored : kBlockDTypes) attempt(stored, DType::f32, DType::i32);
  attempt(DType::q4_k, DType::f16, DType::i32);
  attempt(DType::q8_0, DType::bf16, DType::i64);
}

}  // namespace

std::vector<Suite> quantized_suites() {
  using enum DType;
  std::vector<Suite> suites = {
      {"lookup", lookups}, {"large_layers", large_layers}, {"outliers", inputs_with_outliers}};
  for (const DType dtype : kBlockDTypes) {
    suites.push_back(
        {std::string(to_string(dtype)), [=](Trials& trials) { plain_products(trials, dtype); }});
  }
  const auto add = [&](const LinearFeatures& features, const std::vector<DType>& dtypes, DType x,
                       const Counts& on_gpu) {
    suites.push_back({fmt::format("{}_{}", x, features.name),
                      [=](Trials& trials) { fused_layers(trials, features, dtypes, x, on_gpu); }});
  };
  const auto add_model = [&](const LinearFeatures& features, const std::vector<DType>& dtypes,
                             DType x) {
    suites.push_back({fmt::format("model_{}_{}_{}", x, dtypes.front(), features.name),
                      [=](Trials& trials) { model_layers(trials, features, dtypes, x); }});
  };
  for (int i = 0; const DType dtype : kBlockDTypes)
    add_model(kPlain, {dtype}, i++ % 2 == 0 ? f16 : bf16);
  add_model(kProjection, {q4_k, q4_k, q6_k}, f16);
  add_model(kEverything, {mxfp4, q8_0}, bf16);
  add_model(kResidual, {fp8_w8a8}, f16);
  add_model(kBiasedParts, {fp8_w8a8, fp8_w8a8, fp8_w8a8}, bf16);
  add_model(kGate, {fp8_w8a8, fp8_w8a8}, bf16);
  add_model(kResidual, {q8_0}, bf16);
  add_model(kResidual, {iq4_xs}, bf16);
  add_model(kResidual, {int8_128}, f16);
  add(kProjection, {q4_k, q5_k, q6_k}, f16, {1, 8, 17, 300});
  add(kGate, {q4_k, q4_k}, f16, {1, 16, 64, 129});
  add(kResidual, {q6_k}, bf16, {1, 33, 300});
  add(kLogits, {q8_0}, f16, {1, 2, 129});
  add(kBiasedParts, {q5_0, q4_0, q8_0}, bf16, {1, 9, 65});
  add(kEverything, {q4_0, q5_1}, f32, {1, 7, 129});
  return suites;
}

}  // namespace wick::test

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "ops/cases.h"
#include "ops/linear_cases.h"

namespace wick::test {
namespace {

/// Which tokens have which adapter.
enum class Mixing : std::uint8_t { scattered, in_runs, all_alike };

struct LoraCase {
  std::int64_t tokens, in, out;
  /// Of the adapters. The parts have them in different orders.
  std::vector<std::int64_t> ranks;
  Mixing mixing = Mixing::scattered;
  Layout layout = Layout::contiguous;
};

Array some_rows(const Array& x, std::int64_t first, std::int64_t count) {
  const auto begin = x.values.begin() + first * x.shape[1];
  return {{count, x.shape[1]}, x.dtype, {begin, begin + count * x.shape[1]}};
}

/// One part's adapters.
struct Factors {
  std::int64_t first_row;
  Array a, b, offsets;
};

/// Some are out of range, on either side.
Array draw_adapters(Random& random, const LoraCase& c) {
  const std::int64_t count = std::ssize(c.ranks);
  if (c.mixing == Mixing::all_alike) return constant_array({1}, DType::i32, 0);
  Array adapters{{c.tokens}, DType::i32};
  for (std::int64_t token = 0, adapter = 0; token < c.tokens; ++token) {
    adapters.values.push_back(static_cast<double>(adapter));
    if (c.mixing == Mixing::scattered || random.one_in(40)) adapter = random.between(-1, count);
  }
  return adapters;
}

void run_lora_case(Trials& trials, const LinearFeatures& features, DType dtype, LoraCase c) {
  Random& random = trials.random();
  const double deviation = 1 / std::sqrt(static_cast<double>(c.in));
  PlacedAdapters placed;
  std::vector<Factors> parts;
  std::int64_t rows = 0;
  for (const std::int64_t out : part_rows(features, c.out)) {
    Array offsets{{std::ssize(c.ranks) + 1}, DType::i32, {0}};
    for (const std::int64_t rank : c.ranks)
      offsets.values.push_back(offsets.values.back() + static_cast<double>(rank));
    const auto total = static_cast<std::int64_t>(offsets.values.back());
    Factors& part = parts.emplace_back(Factors{rows, random.normal({total, c.in}, dtype, deviation),
                                               random.normal({total, out}, dtype, 0.25), offsets});
    placed.loras.push_back({trials.place("a", part.a, c.layout),
                            trials.place("b", part.b, c.layout),
                            trials.place("offsets", part.offsets), std::ranges::max(c.ranks)});
    std::ranges::rotate(c.ranks, c.ranks.begin() + 1);
    rows += out;
  }
  Array adapters = draw_adapters(random, c);
  placed.of_tokens = trials.place("adapters", adapters);

  Array x = random.normal({c.tokens, c.in}, dtype, 1.5, 0.25);
  reference::Linear layer =
      draw_layer(random, features, x, random.normal({rows, c.in}, dtype, deviation));
  layer.adapter = [&](std::int64_t token) {
    std::vector<reference::LowRank> own;
    const auto adapter = static_cast<std::int64_t>(adapters.values[token % adapters.shape[0]]);
    if (adapter < 0 || adapter >= std::ssize(c.ranks)) return own;
    for (const Factors& part : parts) {
      const auto first = static_cast<std::int64_t>(part.offsets.values[adapter]);
      const auto rank = static_cast<std::int64_t>(part.offsets.values[adapter + 1]) - first;
      own.push_back(
          {part.first_row, some_rows(part.a, first, rank), some_rows(part.b, first, rank)});
    }
    return own;
  };
  Tensors weights;
  for (const Factors& part : parts) {
    Array weight = some_rows(layer.weight, part.first_row, part.b.shape[1]);
    weights.push_back(trials.place("weight", weight));
  }
  check_linear(trials, x, weights, layer, {.x = c.layout}, &placed);
}

void sweep_loras(Trials& trials, const LinearFeatures& features, DType dtype) {
  const std::vector<LoraCase> cases = {
      {0, 64, 32, {8}},
      {1, 64, 32, {16}, Mixing::all_alike},
      {3, 9224, 16, {16, 8}},
      {5, 64, 32, {0, 0}},
      {7, 37, 71, {3, 17, 0}, Mixing::scattered, Layout::misaligned},
      {13, 64, 1104, {1, 0, 40, 16}},
      {32, 1160, 16, std::vector<std::int64_t>(8, 16)},
      {45, 32, 48, {64, 5}, Mixing::all_alike},
      {70, 32, 16, std::vector<std::int64_t>(40, 2)},
      {trials.small() || trials.device().is_cpu() ? 100 : 2100,
       40,
       16,
       {4, 20, 8},
       Mixing::in_runs}};
  for (const LoraCase& c : cases) {
    trials.attempt(fmt::format("lora_linear {}, {} tokens, {} to {}, {} adapters", features.name,
                               c.tokens, c.in, c.out, c.ranks.size()),
                   [&] { run_lora_case(trials, features, dtype, c); });
  }
}

/// With so many tokens that a GPU's blocks take several chunks of the depth, and several groups.
void long_prompt(Trials& trials) {
  const std::int64_t tokens = trials.small() || trials.device().is_cpu() ? 40 : 2100;
  trials.attempt("lora_linear of a long prompt", [&] {
    run_lora_case(trials, kProjection, DType::f16,
                  {tokens, 2056, 16, {1, 2, 1, 2, 1, 2, 1, 2, 33}});
  });
}

}  // namespace

std::vector<Suite> lora_suites() {
  std::vector<Suite> suites{{"f16_long_prompt", long_prompt}};
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const LinearFeatures& features : {kProjection, kResidual, kLogits, kEverything}) {
      suites.push_back({fmt::format("{}_{}", dtype, features.name),
                        [=](Trials& trials) { sweep_loras(trials, features, dtype); }});
    }
  }
  return suites;
}

}  // namespace wick::test

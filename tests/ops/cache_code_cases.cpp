#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "ops/cases.h"
#include "ops/composed.h"
#include "ops/reference.h"

namespace wick::test {
namespace {

constexpr std::int64_t kPage = 64;
constexpr std::int64_t kPagesEach = 3;

struct CodedHeads {
  DType dtype, code;
  std::int64_t queries, keys, dim;
  /// If it is less, the values are the keys' first columns.
  std::int64_t value_dim = dim;

  double largest_code() const { return code == DType::u8 ? 127 : 448; }
  /// What is stored for a level of 0.
  double zero() const { return code == DType::u8 ? 128 : 0; }
};

struct Rounded {
  Array codes, scales;
};

Rounded round_to_codes(const Array& x, const CodedHeads& heads) {
  Rounded result{{x.shape, heads.code}, {x.shape, DType::bf16}};
  result.scales.shape[x.shape.rank() - 1] /= kScaleGroup;
  for (auto first = x.values.begin(); first != x.values.end(); first += kScaleGroup) {
    const std::span group(first, kScaleGroup);
    const double size = std::abs(std::ranges::max(group, {}, [](double v) { return std::abs(v); }));
    const double scale = round_to(DType::bf16, round_to(DType::f32, size / heads.largest_code()));
    result.scales.values.push_back(scale);
    for (const double value : group) {
      const double level = scale > 0 ? round_to(DType::f32, value / scale) : 0;
      result.codes.values.push_back(heads.code == DType::u8
                                        ? std::nearbyint(level) + heads.zero()
                                        : round_to(heads.code, std::clamp(level, -448.0, 448.0)));
    }
  }
  return result;
}

/// Values that codes hold exactly, since each group's scale is a power of two.
Array draw_exact(Random& random, const Shape& shape, const CodedHeads& heads) {
  Array x{shape, heads.dtype};
  const double largest = heads.largest_code();
  for (std::int64_t first = 0; first < shape.numel(); first += kScaleGroup) {
    const double scale =
        std::ldexp(1, -std::ilogb(largest) - static_cast<int>(random.between(0, 2)));
    const std::int64_t peak = random.between(0, kScaleGroup - 1);
    for (std::int64_t i = 0; i < kScaleGroup; ++i) {
      const double level =
          i == peak ? -largest : std::clamp(random.normal() / 3, -1.0, 1.0) * largest;
      x.values.push_back(
          scale * (heads.code == DType::u8 ? std::round(level) : round_to(heads.code, level)));
    }
  }
  return x;
}

Tensor indices(const std::vector<int>& values, Device device) {
  return Tensor::from(values, {std::ssize(values)}, device);
}

/// Each way to store gives the reference's codes, in the rows that it is given alone.
void check_storing(Trials& trials, const CodedHeads& heads, bool decodes) {
  const Device device = trials.device();
  Random& random = trials.random();
  Array q = random.normal({3, heads.queries, heads.dim}, heads.dtype);
  Array k = random.normal({3, heads.keys, heads.dim}, heads.dtype, 30);
  Array v = random.normal(k.shape, heads.dtype, 1e-3);
  std::fill_n(v.values.begin(), kScaleGroup, 0);
  const Array before = draw_exact(random, {3, kPage, heads.keys, heads.dim}, heads);
  Rounded keys = round_to_codes(before, heads);
  Rounded values = keys;
  const std::vector<int> rows = {2 * kPage, -1, 0};
  const CacheWrite cache{trials.place("keys", keys.codes), trials.place("values", values.codes),
                         indices(rows, device), trials.place("key scales", keys.scales),
                         trials.place("value scales", values.scales)};
  const std::array inputs = {trials.place("q", q), trials.place("k", k), trials.place("v", v)};
  const Tensor positions = indices({0, 0, 0}, device);
  const Rotation none{Tensor::empty({0}, DType::f32, device)};
  if (decodes) {
    fast::decode_attention(inputs[0], inputs[1], inputs[2], positions, none, cache, nullptr,
                           {indices({1, 0, 1}, device), indices({2, 1, 0}, device).unsqueeze(1)});
  } else {
    fast::rotate_and_cache(inputs[0], inputs[1], inputs[2], positions, none, cache);
  }
  if (!trials.checks_values()) return;

  const auto expect = [&](std::string_view name, const Array& x, const Tensor& codes,
                          const Tensor& scales) {
    Array after = before;
    const std::int64_t width = heads.keys * heads.dim;
    for (const int token : {0, 2})
      std::copy_n(&x.values[token * width], width, &after.values[rows[token] * width]);
    const Rounded expected = round_to_codes(after, heads);
    trials.expect(name, codes, exactly(expected.codes));
    trials.expect(fmt::format("the scales of the {}", name), scales, exactly(expected.scales));
  };
  expect("keys", k, cache.keys, cache.key_scales);
  expect("values", v, cache.values, cache.value_scales);
}

/// Attention to the floats themselves, in f64. A kernel rounds its weights to the dtype.
Expected attention_to(Array q, Array k, Array v, AttentionOptions options, std::int64_t value_dim) {
  const auto wide = [](Array& x) {
    return place(x, Layout::contiguous, Device::cpu()).to(DType::f64);
  };
  for (Tensor* list : {&options.query_offsets, &options.key_lengths, &options.block_table})
    *list = list->to(Device::cpu());
  const Tensor values = wide(v).narrow(3, 0, value_dim);
  const Tensor means = composed::attention(wide(q), wide(k), values, options);
  const std::vector sizes =
      composed::attention(wide(q), wide(k), abs(values), options).to_vector<double>();
  const double slack = ulp(q.dtype, 1) / 2 + 256 * reference::kEpsilon;
  Expected result{means.shape(), q.dtype};
  for (const double mean : means.to_vector<double>())
    result.elements.push_back({mean, slack * sizes[result.elements.size()]});
  return result;
}

/// Two sequences with so many queries each, whose unused rows hold NaN as their scales.
void check_attending(Trials& trials, const CodedHeads& heads, int queries, bool fused) {
  const Device device = trials.device();
  Random& random = trials.random();
  const std::vector<int> lengths = {150, 70};
  const std::vector<int> pages = {4, 0, 3, 1, 5, 2};
  const auto row_of = [&](int sequence, int key) {
    return static_cast<int>(pages[sequence * kPagesEach + key / kPage] * kPage + key % kPage);
  };
  const bool is_latent = heads.value_dim < heads.dim;
  Array q = random.normal({2 * std::int64_t{queries}, heads.queries, heads.dim}, heads.dtype, 3);
  Array k = draw_exact(random, {2 * kPagesEach, kPage, heads.keys, heads.dim}, heads);
  Array v = is_latent ? k : draw_exact(random, k.shape, heads);
  const auto stored = [&](std::string_view name, const Array& x) {
    Rounded rounded = round_to_codes(x, heads);
    const std::int64_t width = heads.keys * heads.dim / kScaleGroup;
    for (const int sequence : {0, 1}) {
      for (int key = lengths[sequence] - (fused ? 1 : 0); key < kPagesEach * kPage; ++key)
        std::fill_n(&rounded.scales.values[row_of(sequence, key) * width], width, kNan);
    }
    return std::pair(trials.place(name, rounded.codes), trials.place("scales", rounded.scales));
  };
  const auto [keys, key_scales] = stored("keys", k);
  const auto [values, value_scales] = is_latent ? std::pair(keys, key_scales) : stored("values", v);
  const AttentionOptions options{.causal = true,
                                 .query_offsets = indices({0, queries, 2 * queries}, device),
                                 .max_queries = queries,
                                 .key_lengths = indices(lengths, device),
                                 .block_table = indices(pages, device).view({2, kPagesEach})};
  Tensor result;
  if (fused) {
    const Tensor rows = indices({row_of(0, lengths[0] - 1), row_of(1, lengths[1] - 1)}, device);
    const auto newest = [&](Array& x) {
      return index_select(trials.place("new", x).flatten(0, 1), 0, rows);
    };
    result = fast::decode_attention(trials.place("q", q), newest(k), newest(v), rows,
                                    {Tensor::empty({0}, DType::f32, device)},
                                    {keys, values, rows, key_scales, value_scales}, nullptr,
                                    {options.key_lengths, options.block_table});
  } else {
    AttentionOptions coded = options;
    coded.k_scales = key_scales;
    coded.v_scales = value_scales.narrow(3, 0, heads.value_dim / kScaleGroup);
    result = attention(trials.place("q", q), keys, values.narrow(3, 0, heads.value_dim), coded);
  }
  if (trials.checks_values())
    trials.expect("result", result, attention_to(q, k, v, options, heads.value_dim));
}

void sweep_codes(Trials& trials, const CodedHeads& heads) {
  for (const bool fused : {false, true}) {
    if (fused && heads.value_dim < heads.dim) break;
    const std::string_view op = fused ? "decode_attention" : "rotate_and_cache, attention";
    trials.attempt(fmt::format("{}: storing", op), [&] { check_storing(trials, heads, fused); });
    trials.attempt(fmt::format("{}: one query", op),
                   [&] { check_attending(trials, heads, 1, fused); });
  }
  trials.attempt("attention: 37 queries", [&] { check_attending(trials, heads, 37, false); });
}

}  // namespace

std::vector<Suite> cache_code_suites() {
  using enum DType;
  std::vector<Suite> suites;
  for (const CodedHeads& heads :
       std::initializer_list<CodedHeads>{{bf16, f8_e4m3, 8, 2, 128},
                                         {bf16, u8, 3, 3, 64},
                                         {f16, u8, 4, 1, 256},
                                         {f16, f8_e4m3, 6, 2, 96},
                                         {f32, u8, 2, 2, 32},
                                         {f32, f8_e4m3, 2, 1, 64},
                                         {bf16, f8_e4m3, 4, 1, 576, 512}}) {
    suites.push_back({fmt::format("{}_{}_dim{}", heads.dtype, heads.code, heads.dim),
                      [heads](Trials& trials) { sweep_codes(trials, heads); }});
  }
  return suites;
}

}  // namespace wick::test

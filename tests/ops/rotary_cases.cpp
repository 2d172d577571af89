#include <array>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "ops/cases.h"
#include "ops/composed.h"
#include "ops/reference.h"

namespace wick::test {
namespace {

constexpr std::int64_t kLastPosition = 131072;
constexpr std::int64_t kPageSize = 4;

struct Heads {
  std::string_view name;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t dim;
  /// How many pairs of elements turn.
  std::int64_t pairs;
  float magnitude = 1;
  bool normalized = false;
  /// Whether each token has frequencies of its own.
  bool by_token = false;
  /// Whether the norms take all heads together.
  bool across = false;
};

constexpr auto kHeads =
    std::to_array<Heads>({{"dim64_gqa", 9, 3, 64, 32},
                          {"dim128_mha", 8, 8, 128, 64},
                          {"dim256_mqa_scaled", 4, 1, 256, 128, 1.25F},
                          {"dim80_partial_scaled", 4, 2, 80, 16, 0.75F},
                          {"dim7_partial", 3, 1, 7, 3},
                          {"dim16_no_rotation", 2, 2, 16, 0},
                          {"dim128_normalized", 8, 2, 128, 64, 1, true},
                          {"dim256_normalized", 4, 1, 256, 128, 1, true},
                          {"dim80_partial_normalized", 3, 3, 80, 16, 0.75F, true},
                          {"dim64_gqa_across", 6, 2, 64, 32, 1, true, false, true},
                          {"dim75_partial_normalized", 3, 1, 75, 33, 1, true},
                          {"dim96_partial_by_token", 4, 2, 96, 36, 1.25F, false, true}});

Expected rotated(const Expected& x, const Array& positions, const Array& frequencies,
                 double magnitude) {
  const std::int64_t pairs = frequencies.shape[frequencies.shape.rank() - 1];
  const std::int64_t stride = frequencies.shape.rank() == 2 ? pairs : 0;
  Expected result = x;
  for (std::int64_t head = 0; head < x.shape[0] * x.shape[1]; ++head) {
    const std::int64_t token = head / x.shape[1];
    for (std::int64_t i = 0; i < pairs; ++i) {
      const double angle =
          round_to(DType::f32, positions.values[token] * frequencies.values[token * stride + i]);
      const std::int64_t at = head * x.shape[2] + i;
      const double a = x.elements[at].value * magnitude;
      const double b = x.elements[at + pairs].value * magnitude;
      const double error = 8 * reference::kEpsilon * (std::abs(a) + std::abs(b)) +
                           (x.elements[at].error + x.elements[at + pairs].error) * magnitude;
      result.elements[at] = {a * std::cos(angle) - b * std::sin(angle), error};
      result.elements[at + pairs] = {b * std::cos(angle) + a * std::sin(angle), error};
    }
  }
  return result;
}

/// As they are once stored, where an error may or may not tip the rounding.
Expected rounded(Expected x, DType dtype) {
  for (auto& element : x.elements) {
    const double value = element.value;
    element = {round_to(dtype, value),
               round_to(dtype, value + element.error) - round_to(dtype, value - element.error)};
  }
  return x;
}

/// Its eps is large enough to matter.
reference::Norm draw_norm(Random& random, const Heads& heads, const Array& x, double eps) {
  const std::int64_t width = heads.across ? x.shape[1] * heads.dim : heads.dim;
  return {.weight = random.normal({width}, x.dtype, 0.5, 1), .eps = eps};
}

Expected normalized(Array x, const Heads& heads, const reference::Norm& norm) {
  if (!heads.across) return heads.normalized ? reference::normalize(x, norm) : exactly(x);
  const Shape shape = std::exchange(x.shape, {x.shape[0], x.shape[1] * x.shape[2]});
  Expected result = rounded(reference::normalize(x, norm), x.dtype);
  result.shape = shape;
  return result;
}

/// The cache after each token's values went to its row, if it has that row.
Expected stored(const Array& cache, const Expected& tokens, const Array& rows) {
  const std::int64_t width = cache.shape[2] * cache.shape[3];
  Expected result = exactly(cache);
  for (std::int64_t token = 0; token < rows.shape[0]; ++token) {
    const auto row = static_cast<std::int64_t>(rows.values[token]);
    if (row < 0 || row >= cache.shape[0] * cache.shape[1]) continue;
    std::copy_n(&tokens.elements[token * width], width, &result.elements[row * width]);
  }
  return result;
}

/// Distinct rows, with some tokens skipped by -1 and by the first row past the end.
Array draw_rows(Random& random, std::int64_t tokens, std::int64_t capacity) {
  const std::vector<std::int64_t> order = random.permutation(capacity);
  Array rows{{tokens}, DType::i32};
  for (std::int64_t token = 0; token < tokens; ++token) {
    rows.values.push_back(static_cast<double>(token % 7 == 2   ? -1
                                              : token % 7 == 4 ? capacity
                                                               : order[token]));
  }
  return rows;
}

Array draw_positions(Random& random, std::int64_t tokens) {
  Array positions{{tokens}, DType::i32};
  for (std::int64_t token = 0; token < tokens; ++token) {
    const std::int64_t last = token % 2 == 0 ? kLastPosition : 300;
    positions.values.push_back(static_cast<double>(token == 1   ? 0
                                                   : token == 3 ? kLastPosition
                                                                : random.between(0, last)));
  }
  return positions;
}

Array inverse_frequencies(std::int64_t pairs) {
  Array frequencies{{pairs}, DType::f32};
  for (std::int64_t i = 0; i < pairs; ++i) {
    const double exponent = -static_cast<double>(i) / static_cast<double>(pairs);
    frequencies.values.push_back(round_to(DType::f32, std::pow(500000, exponent)));
  }
  return frequencies;
}

Array frequencies_by_token(Random& random, std::int64_t tokens, std::int64_t pairs) {
  Array frequencies = broadcast_array(inverse_frequencies(pairs), {tokens, pairs});
  for (double& value : frequencies.values) {
    value = round_to(DType::f32, value / static_cast<double>(random.between(1, 9)));
  }
  return frequencies;
}

void run_case(Trials& trials, const Heads& heads, DType dtype, std::int64_t tokens, Layout layout) {
  Random& random = trials.random();
  Array q = random.normal({tokens, heads.queries, heads.dim}, dtype);
  Array k = random.normal({tokens, heads.keys, heads.dim}, dtype);
  Array v = random.normal(k.shape, dtype);
  Array keys = random.normal({tokens / kPageSize + 2, kPageSize, heads.keys, heads.dim}, dtype);
  Array values = random.normal(keys.shape, dtype);
  Array rows = draw_rows(random, tokens, keys.shape[0] * kPageSize);
  Array positions = draw_positions(random, tokens);
  Array frequencies = heads.by_token ? frequencies_by_token(random, tokens, heads.pairs)
                                     : inverse_frequencies(heads.pairs);
  reference::Norm q_norm = draw_norm(random, heads, q, 0.25);
  reference::Norm k_norm = draw_norm(random, heads, k, 0.5);
  const auto expected = [&](const Array& x, const reference::Norm& norm) {
    return rotated(normalized(x, heads, norm), positions, frequencies, heads.magnitude);
  };

  const std::array inputs = {trials.place("q", q, layout), trials.place("k", k, layout),
                             trials.place("v", v, layout),
                             trials.place("positions", positions, layout)};
  const Rotation rotation{trials.place("inverse_frequencies", frequencies, layout),
                          heads.magnitude};
  const auto placed = [&](reference::Norm& norm) {
    return Norm{.weight = place(norm.weight, layout, trials.device()),
                .eps = static_cast<float>(norm.eps)};
  };
  const HeadNorms norms{placed(q_norm), placed(k_norm)};
  const auto run = [&](const std::string& label, decltype(fast::rotate_and_cache)* op) {
    const CacheWrite cache{place(keys, Layout::contiguous, trials.device()),
                           place(values, Layout::contiguous, trials.device()),
                           place(rows, layout, trials.device())};
    const Tensor result = op(inputs[0], inputs[1], inputs[2], inputs[3], rotation, cache,
                             heads.normalized ? &norms : nullptr);
    if (!trials.checks_values()) return;
    trials.expect(label + "q", result, expected(q, q_norm));
    trials.expect(label + "key cache", cache.keys, stored(keys, expected(k, k_norm), rows));
    trials.expect(label + "value cache", cache.values, stored(values, exactly(v), rows));
  };
  run("", fast::rotate_and_cache);
  if (trials.checks_composed()) run("composed ", composed::rotate_and_cache);

  const Tensor alone = fast::rotate(inputs[1], inputs[3], rotation);
  if (trials.checks_values())
    trials.expect("rotate(k)", alone, rotated(exactly(k), positions, frequencies, heads.magnitude));
}

void sweep(Trials& trials, const Heads& heads, DType dtype) {
  const auto attempt = [&](std::int64_t tokens, Layout layout) {
    trials.attempt(fmt::format("rotate_and_cache, {} tokens, {}", tokens, to_string(layout)),
                   [&] { run_case(trials, heads, dtype, tokens, layout); });
  };
  for (const std::int64_t tokens : {0, 1, 5}) attempt(tokens, Layout::contiguous);
  if (trials.small()) return;
  attempt(130, Layout::contiguous);
  for (const Layout layout : {Layout::padded_rows, Layout::odd_rows, Layout::heads_first,
                              Layout::misaligned, Layout::stepped}) {
    attempt(9, layout);
  }
}

constexpr auto kDecodingHeads =
    std::to_array<Heads>({{"dim32_mha", 2, 2, 32, 16},
                          {"dim64_group7_no_rotation", 14, 2, 64, 0},
                          {"dim96_partial_by_token", 4, 2, 96, 36, 1.25F, false, true},
                          {"dim128_group4", 8, 2, 128, 64},
                          {"dim128_group16_normalized", 16, 1, 128, 64, 1, true},
                          {"dim256_normalized", 4, 2, 256, 128, 1, true},
                          {"dim128_mha_across", 5, 5, 128, 64, 1, true, false, true},
                          {"dim96_group6_partial_across", 6, 1, 96, 36, 1, true, false, true},
                          {"dim80_partial", 2, 1, 80, 16}});

/// Each sequence's keys, in a paged cache whose other slots hold NaN.
struct History {
  static constexpr std::int64_t kPage = 16;

  History(Random& random, const Heads& heads, DType dtype, const std::vector<std::int64_t>& sizes,
          std::int64_t window) {
    const std::int64_t count = std::ssize(sizes);
    const std::int64_t pages = ceil_div(std::ranges::max(sizes), kPage);
    const std::int64_t width = heads.keys * heads.dim;
    keys = {{count * pages, kPage, heads.keys, heads.dim}, dtype};
    keys.values.assign(keys.shape.numel(), NAN);
    values = keys;
    lengths = new_rows = {{count}, DType::i32};
    table = {{count, pages}, DType::i32};
    const std::vector<std::int64_t> order = random.permutation(count * pages);
    table.values.assign(order.begin(), order.end());
    for (const std::int64_t size : sizes) {
      const std::int64_t first_page = std::ssize(seen) * pages;
      std::vector<std::int64_t>& rows = seen.emplace_back();
      for (auto key = window > 0 ? std::max<std::int64_t>(size - window, 0) : 0; key < size;
           ++key) {
        rows.push_back(order[first_page + key / kPage] * kPage + key % kPage);
        if (key == size - 1) break;
        for (Array* cache : {&keys, &values}) {
          std::ranges::copy(random.normal({width}, dtype).values,
                            &cache->values[rows.back() * width]);
        }
      }
      lengths.values.push_back(static_cast<double>(size));
      new_rows.values.push_back(static_cast<double>(size > 0 ? rows.back() : -1));
    }
  }

  Array keys, values, lengths, table, new_rows;
  std::vector<std::vector<std::int64_t>> seen;
};

/// A weight is off by twice its score's error, and is then rounded to the dtype.
Expected attended(const Expected& q, const Expected& keys, const Expected& values,
                  const History& history, double scale, double softcap, const Array& sinks,
                  DType dtype) {
  const double rounding = dtype == DType::bf16 ? 0x1p-8 : (dtype == DType::f16 ? 0x1p-11 : 0);
  const std::int64_t dim = q.shape[2];
  const std::int64_t kv_heads = keys.shape[2];
  Expected result = q;
  for (std::int64_t query = 0; query < q.shape[0] * q.shape[1]; ++query) {
    std::vector<double> sums(dim);
    std::vector<double> magnitudes(dim);
    double total = sinks.values.empty() ? 0 : std::exp(sinks.values[query % q.shape[1]]);
    double worst = 0;
    for (const std::int64_t row : history.seen[query / q.shape[1]]) {
      const std::int64_t at = (row * kv_heads + query % q.shape[1] * kv_heads / q.shape[1]) * dim;
      double score = 0;
      double error = 0;
      for (std::int64_t i = 0; i < dim; ++i) {
        const auto& a = q.elements[query * dim + i];
        const auto& b = keys.elements[at + i];
        score += scale * a.value * b.value;
        error += scale * (a.error * std::abs(b.value) + std::abs(a.value) * b.error +
                          8 * reference::kEpsilon * std::abs(a.value * b.value));
      }
      const double weight = std::exp(softcap > 0 ? softcap * std::tanh(score / softcap) : score);
      total += weight;
      worst = std::max(worst, error);
      for (std::int64_t i = 0; i < dim; ++i) {
        sums[i] += weight * values.elements[at + i].value;
        magnitudes[i] += weight * std::abs(values.elements[at + i].value);
      }
    }
    const double slack = 2 * worst + rounding + 64 * reference::kEpsilon;
    if (total == 0) total = 1;
    for (std::int64_t i = 0; i < dim; ++i) {
      result.elements[query * dim + i] = {sums[i] / total, slack * magnitudes[i] / total};
    }
  }
  return result;
}

void run_decode_case(Trials& trials, const Heads& heads, DType dtype,
                     const std::vector<std::int64_t>& sizes, DecodeAttentionOptions options,
                     bool has_sinks) {
  Random& random = trials.random();
  const std::int64_t tokens = std::ssize(sizes);
  History history(random, heads, dtype, sizes, options.window);
  Array q = random.normal({tokens, heads.queries, heads.dim}, dtype, 2);
  Array k = random.normal({tokens, heads.keys, heads.dim}, dtype);
  Array v = random.normal(k.shape, dtype);
  Array positions = draw_positions(random, tokens);
  Array frequencies = heads.by_token ? frequencies_by_token(random, tokens, heads.pairs)
                                     : inverse_frequencies(heads.pairs);
  reference::Norm q_norm = draw_norm(random, heads, q, 0.25);
  reference::Norm k_norm = draw_norm(random, heads, k, 0.5);

  const auto dense = [&](Array& x) { return place(x, Layout::contiguous, trials.device()); };
  const std::array inputs = {trials.place("q", q, Layout::padded_rows), dense(k), dense(v),
                             dense(positions)};
  const Rotation rotation{dense(frequencies), heads.magnitude};
  const HeadNorms norms{{.weight = dense(q_norm.weight), .eps = 0.25},
                        {.weight = dense(k_norm.weight), .eps = 0.5}};
  const CacheWrite cache{dense(history.keys), dense(history.values), dense(history.new_rows)};
  options.key_lengths = dense(history.lengths);
  options.block_table = dense(history.table);
  Array sinks = random.normal({has_sinks ? heads.queries : 0}, DType::f32, 3);
  if (has_sinks) options.sinks = dense(sinks);
  trials.device().synchronize();
  const Tensor result = fast::decode_attention(inputs[0], inputs[1], inputs[2], inputs[3], rotation,
                                               cache, heads.normalized ? &norms : nullptr, options);
  if (!trials.checks_values()) return;

  const auto turned = [&](const Array& x, const reference::Norm& norm) {
    return rotated(normalized(x, heads, norm), positions, frequencies, heads.magnitude);
  };
  const Expected new_keys = turned(k, k_norm);
  const Expected values = stored(history.values, exactly(v), history.new_rows);
  trials.expect("key cache", cache.keys, stored(history.keys, new_keys, history.new_rows));
  trials.expect("value cache", cache.values, values);
  trials.expect(
      "result", result,
      attended(rounded(turned(q, q_norm), dtype),
               stored(history.keys, rounded(new_keys, dtype), history.new_rows), values, history,
               options.scale.value_or(1 / std::sqrt(heads.dim)), options.softcap, sinks, dtype));
}

void sweep_decoding(Trials& trials, const Heads& heads, DType dtype) {
  const auto attempt = [&](const std::vector<std::int64_t>& sizes,
                           const DecodeAttentionOptions& options, bool has_sinks = false) {
    trials.attempt(fmt::format("decode_attention, {} sequences from {} keys, window {}",
                               sizes.size(), sizes[0], options.window),
                   [&] { run_decode_case(trials, heads, dtype, sizes, options, has_sinks); });
  };
  attempt({1, 0, 16, 17, 65}, {});
  attempt({2, 0, 130}, {}, /*has_sinks=*/true);
  if (trials.small()) return;
  attempt({1300}, {});
  attempt({200, 3, 70, 71, 129}, {.window = 70, .scale = 0.2F, .softcap = 3});
  // On a GPU, each warp of these then has several tiles.
  if (heads.dim == 32) attempt(std::vector<std::int64_t>(150, 140), {});
}

struct LatentForm {
  DType dtype;
  std::int64_t heads, rank, pairs;
  bool rotates_neighbours;
};

/// [tokens, heads, some of x's elements], by their places in a head.
Array elements_of(const Array& x, const std::vector<std::int64_t>& places) {
  Array result{{x.shape[0], x.shape[1], std::ssize(places)}, x.dtype};
  for (std::int64_t first = 0; first < x.shape.numel(); first += x.shape[2]) {
    for (const std::int64_t place : places) result.values.push_back(x.values[first + place]);
  }
  return result;
}

void run_latent_case(Trials& trials, const LatentForm& form) {
  constexpr std::int64_t kCount = 9;
  constexpr float kMagnitude = 1.25F;
  Random& random = trials.random();
  const std::int64_t width = form.rank + 2 * form.pairs;
  Array q = random.normal({kCount, form.heads, width}, form.dtype);
  Array kv = random.normal({kCount, 1, width}, form.dtype);
  Array cache = random.normal({2, 8, 1, width}, form.dtype);
  Array rows = draw_rows(random, kCount, 16);
  Array positions = draw_positions(random, kCount);
  Array frequencies = inverse_frequencies(form.pairs);
  reference::Norm norm{.weight = random.normal({form.rank}, form.dtype, 0.5, 1), .eps = 0.25};
  const Tensor queries = trials.place("q", q);
  const CacheWrite write{.keys = trials.place("cache", cache), .rows = trials.place("rows", rows)};
  const Tensor result = cache_latents({queries.narrow(2, 0, form.rank),
                                       queries.slice(2, form.rank, width),
                                       trials.place("kv", kv).squeeze(1),
                                       {.weight = trials.place("norm", norm.weight), .eps = 0.25},
                                       trials.place("positions", positions),
                                       {trials.place("frequencies", frequencies), kMagnitude},
                                       form.rotates_neighbours},
                                      write);
  if (!trials.checks_values()) return;

  std::vector<std::int64_t> latent(form.rank);
  std::iota(latent.begin(), latent.end(), 0);
  std::vector<std::int64_t> turning(2 * form.pairs);
  for (std::int64_t i = 0; i < 2 * form.pairs; ++i)
    turning[i] = form.rank + (form.rotates_neighbours ? i % form.pairs * 2 + i / form.pairs : i);
  const auto joined = [&](const Array& x, const Expected& front) {
    const Expected back =
        rotated(exactly(elements_of(x, turning)), positions, frequencies, kMagnitude);
    Expected whole{x.shape, x.dtype};
    for (std::int64_t i = 0; i < x.shape.numel(); ++i) {
      const auto [head, at] = std::div(i, width);
      whole.elements.push_back(at < form.rank
                                   ? front.elements[head * form.rank + at]
                                   : back.elements[head * 2 * form.pairs + at - form.rank]);
    }
    return whole;
  };
  trials.expect("q", result, joined(q, exactly(elements_of(q, latent))));
  trials.expect(
      "cache", write.keys,
      stored(cache, joined(kv, reference::normalize(elements_of(kv, latent), norm)), rows));
}

void sweep_latents(Trials& trials) {
  for (const LatentForm& form : {LatentForm{DType::bf16, 16, 512, 32, true},
                                 {DType::f16, 3, 24, 36, false},
                                 {DType::f32, 8, 13, 3, true}}) {
    trials.attempt(fmt::format("cache_latents, {} of rank {}", form.dtype, form.rank),
                   [&] { run_latent_case(trials, form); });
  }
}

}  // namespace

std::vector<Suite> decode_attention_suites() {
  std::vector<Suite> suites;
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const Heads& heads : kDecodingHeads) {
      suites.push_back({fmt::format("{}_{}", dtype, heads.name),
                        [=](Trials& trials) { sweep_decoding(trials, heads, dtype); }});
    }
  }
  return suites;
}

std::vector<Suite> rotary_suites() {
  std::vector<Suite> suites{{"latents", sweep_latents}};
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const Heads& heads : kHeads) {
      suites.push_back({fmt::format("{}_{}", dtype, heads.name),
                        [=](Trials& trials) { sweep(trials, heads, dtype); }});
    }
  }
  return suites;
}

}  // namespace wick::test

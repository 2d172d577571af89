#include "ops/sampling_cases.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "ops/cases.h"
#include "ops/fused.h"
#include "ops/reference.h"
#include "ops/sampling_reference.h"

namespace wick::test {
namespace {

constexpr auto kSettings = std::to_array<SamplingSetting>({
    {"greedy", {}},
    {"greedy with penalty", {.repeat_penalty = 1.7F}},
    {"temperature 1", {.temperature = 1}},
    {"temperature 0.4", {.temperature = 0.4F}},
    {"temperature 3", {.temperature = 3}},
    {"top-k 1", {.temperature = 1, .top_k = 1}},
    {"top-k 7", {.temperature = 1.5F, .top_k = 7}},
    {"top-k 3000", {.temperature = 4, .top_k = 3000}},
    {"top-p 0.8", {.temperature = 1, .top_p = 0.8F}},
    {"top-p 0", {.temperature = 1, .top_p = 0}},
    {"min-p 0.1", {.temperature = 1.3F, .min_p = 0.1F}},
    {"min-p 1", {.temperature = 0.7F, .min_p = 1}},
    {"penalty", {.repeat_penalty = 1.7F, .temperature = 1}},
    {"top-k and top-p", {.temperature = 2, .top_k = 10, .top_p = 0.7F}},
    {"top-p and min-p", {.temperature = 2, .top_p = 0.9F, .min_p = 0.2F}},
    {"everything",
     {.repeat_penalty = 1.3F, .temperature = 1.6F, .top_k = 20, .top_p = 0.9F, .min_p = 0.05F}},
    {"greedy with presence penalty", {.presence_penalty = 1.5F, .listed = 1}},
    {"frequency penalty", {.frequency_penalty = -0.75F, .temperature = 1, .listed = 3}},
    {"greedy with mask", {.masked = 1}},
    {"mask and top-k", {.masked = 1, .temperature = 2, .top_k = 5, .listed = 99}},
    {"biases and top-p", {.biased = 1, .temperature = 1, .top_p = 0.8F}},
    {"every table",
     {.masked = 1,
      .biased = 1,
      .repeat_penalty = 2,
      .presence_penalty = -0.5F,
      .frequency_penalty = 0.25F,
      .temperature = 1}},
});

enum class Logits : std::uint8_t { distinct, tied, with_gaps };

Array draw_logits(Random& random, const Shape& shape, Logits kind) {
  Array logits = random.normal(shape, DType::f32, 2.5);
  for (std::int64_t i = 0; i < std::ssize(logits.values); ++i) {
    double& logit = logits.values[i];
    if (kind == Logits::tied) logit = std::round(logit / 2);
    // A row's last token stays, so that there is one to draw.
    if (kind == Logits::with_gaps && (i + 1) % shape[1] != 0 && !random.one_in(3)) {
      logit = random.one_in(2) ? std::numeric_limits<double>::quiet_NaN()
                               : -std::numeric_limits<double>::infinity();
    }
  }
  return logits;
}

/// One row for each setting, in shuffled slots, and one that is skipped, whose slot stays unused.
std::vector<SamplingRow> draw_rows(Random& random) {
  const std::vector<std::int64_t> slots = random.permutation(kSettings.size() + 1);
  std::vector<SamplingRow> rows;
  for (const SamplingSetting& setting : kSettings) {
    SamplingRow row = setting.row;
    row.slot = static_cast<int>(slots[rows.size()]);
    row.seed_low = static_cast<unsigned>(random.bits());
    row.seed_high = static_cast<unsigned>(random.bits());
    row.draw = static_cast<unsigned>(random.between(0, 5000));
    rows.push_back(row);
  }
  rows.push_back({.slot = -1, .repeat_penalty = 2, .temperature = 1});
  return rows;
}

std::int64_t winner(const std::vector<double>& log_chances, const SamplingRow& row) {
  std::vector<double> scores = log_chances;
  for (std::int64_t token = 0; token < std::ssize(scores); ++token) {
    if (std::isfinite(scores[token])) scores[token] += reference::gumbel_noise(row, token);
  }
  return std::ranges::max_element(scores) - scores.begin();
}

/// What a row may ask for beside its counts, by slot.
struct SlotTables {
  SlotTables(Random& random, const Shape& shape)
      : vocabulary(shape[1]),
        biases(constant_array(shape, DType::f32, 0)),
        masks(constant_array({shape[0], ceil_div(vocabulary, 32)}, DType::i32, 0)) {
    for (double& bias : biases.values) bias = static_cast<double>(random.between(-8, 8)) / 2;
    // The row's last token is allowed, so that there is one to draw.
    const auto always = 1U << (vocabulary - 1) % 32;
    for (double& word : masks.values) {
      word = static_cast<std::int32_t>(static_cast<std::uint32_t>(random.bits()) | always);
    }
  }

  std::vector<double> applied(std::span<const double> logits, const SamplingRow& row) const {
    std::vector<double> result(logits.begin(), logits.end());
    for (std::int64_t token = 0; token < vocabulary; ++token) {
      const auto word =
          static_cast<std::int64_t>(masks.values[row.slot * masks.shape[1] + token / 32]);
      if (row.biased != 0) result[token] += biases.values[row.slot * vocabulary + token];
      if (row.masked != 0 && (word >> token % 32 & 1) == 0) result[token] = -HUGE_VAL;
    }
    return result;
  }

  std::int64_t vocabulary;
  Array biases, masks;
};

std::vector<std::int64_t> by_likelihood(const std::vector<double>& logprobs, std::int64_t count) {
  std::vector<std::int64_t> tokens(count > 0 ? logprobs.size() : 0);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::sort(tokens, {}, [&](auto token) { return std::pair(-logprobs[token], token); });
  tokens.resize(count);
  return tokens;
}

void run_case(Trials& trials, std::int64_t vocabulary, Logits kind) {
  Random& random = trials.random();
  const std::vector<SamplingRow> rows = draw_rows(random);
  const std::int64_t count = std::ssize(rows);
  const std::int64_t most_listed = std::min<std::int64_t>(vocabulary, 20);
  Array logits = draw_logits(random, {count, vocabulary}, kind);
  Array counts = constant_array(logits.shape, DType::i32, 0);
  for (double& seen : counts.values) {
    seen = static_cast<double>(std::max<std::int64_t>(random.between(-2, 2), 0) +
                               (random.one_in(5) ? SamplingRow::kInPrompt : 0));
  }
  SlotTables tables(random, logits.shape);
  Array tokens = constant_array({count}, DType::i32, -7);
  Array logprobs = constant_array({count}, DType::f32, 7);
  Array top_tokens = constant_array({count, most_listed}, DType::i32, -7);
  Array top_logprobs = constant_array({count, most_listed}, DType::f32, 7);
  const SampleArgs args{trials.place("logits", logits),
                        sampling_rows(rows, trials.device()),
                        trials.place("counts", counts),
                        trials.place("tokens", tokens),
                        trials.place("logprobs", logprobs),
                        trials.place("masks", tables.masks),
                        trials.place("biases", tables.biases),
                        trials.place("top_tokens", top_tokens),
                        trials.place("top_logprobs", top_logprobs)};
  sample(args);
  if (!trials.checks_values()) return;

  const Array drawn = fetch(args.tokens);
  Expected expected_logprobs = exactly(logprobs);
  Expected expected_top = exactly(top_logprobs);
  for (std::size_t i = 0; i < kSettings.size(); ++i) {
    const SamplingRow& row = rows[i];
    const auto own_logits = std::span(logits.values).subspan(i * vocabulary, vocabulary);
    const auto own_counts = std::span(counts.values).subspan(row.slot * vocabulary, vocabulary);
    const std::int64_t token =
        winner(reference::log_chances(tables.applied(own_logits, row), own_counts, row), row);
    if (drawn.values[row.slot] != static_cast<double>(token)) {
      trials.add_fault(fmt::format("row {} ({}) drew {}, not {}", i, kSettings[i].name,
                                   drawn.values[row.slot], token));
    }
    tokens.values[row.slot] = static_cast<double>(token);
    if (row.has_penalty()) ++own_counts[token];

    const std::vector<double> exact = reference::log_probabilities(own_logits);
    const auto expect_logprob = [&](auto& element, std::int64_t of) {
      const double sizes = std::isfinite(exact[of]) ? -exact[of] + std::abs(own_logits[of]) : 0;
      element = {exact[of],
                 reference::accumulation_error(vocabulary) + 4 * reference::kEpsilon * sizes};
    };
    expect_logprob(expected_logprobs.elements[row.slot], token);
    std::int64_t entry = row.slot * most_listed;
    for (const auto top : by_likelihood(exact, std::min<std::int64_t>(row.listed, most_listed))) {
      top_tokens.values[entry] = static_cast<double>(top);
      expect_logprob(expected_top.elements[entry++], top);
    }
  }
  trials.expect("tokens", args.tokens, exactly(tokens));
  trials.expect("logprobs", args.logprobs, expected_logprobs);
  trials.expect("counts", args.counts, exactly(counts));
  trials.expect("top_tokens", args.top_tokens, exactly(top_tokens));
  trials.expect("top_logprobs", args.top_logprobs, expected_top);
}

}  // namespace

std::span<const SamplingSetting> sampling_settings() { return kSettings; }

Tensor sampling_rows(const std::vector<SamplingRow>& rows, Device device) {
  return Tensor::from_bytes(std::as_bytes(std::span(rows)), {std::ssize(rows), SamplingRow::kWords},
                            DType::i32, device);
}

std::vector<Suite> sampling_suites() {
  std::vector<Suite> suites;
  const auto add = [&](const std::string& name, Logits kind,
                       const std::vector<std::int64_t>& vocabularies) {
    suites.push_back({name, [=](Trials& trials) {
                        for (const std::int64_t full : vocabularies) {
                          const std::int64_t vocabulary =
                              trials.small() ? std::min<std::int64_t>(full, 5003) : full;
                          trials.attempt(fmt::format("sample from {} tokens", vocabulary),
                                         [&] { run_case(trials, vocabulary, kind); });
                        }
                      }});
  };
  add("distinct_logits", Logits::distinct, {1, 2, 31, 256, 1025, 32000});
  add("tied_logits", Logits::tied, {2, 31, 1025, 9001});
  add("minus_infinity_and_nan", Logits::with_gaps, {2, 5, 31, 1025, 9001});
  add("large_vocabulary", Logits::distinct, {151669});
  return suites;
}

}  // namespace wick::test

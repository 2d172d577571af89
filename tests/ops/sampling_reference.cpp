#include "ops/sampling_reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "core/noise.h"

namespace wick::test::reference {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

void drop_below(std::vector<double>& scores, double threshold) {
  std::ranges::replace_if(scores, [&](double score) { return score < threshold; }, kNever);
}

std::vector<double> descending(std::vector<double> scores) {
  std::ranges::sort(scores, std::greater());
  return scores;
}

void keep_top_p(std::vector<double>& scores, double top_p) {
  scores = log_probabilities(scores);
  const std::vector<double> sorted = descending(scores);
  std::size_t last = 0;
  for (double held = std::exp(sorted[0]); held < top_p && last + 1 < sorted.size();) {
    held += std::exp(sorted[++last]);
  }
  drop_below(scores, sorted[last]);
}

}  // namespace

std::vector<double> log_probabilities(std::span<const double> logits) {
  std::vector<double> scores(logits.begin(), logits.end());
  std::ranges::replace_if(scores, [](double score) { return std::isnan(score); }, kNever);
  const double highest = std::ranges::max(scores);
  double total = 0;
  for (const double score : scores) total += std::exp(score - highest);
  const double log_total = highest + std::log(total);
  for (double& score : scores) score -= log_total;
  return scores;
}

std::vector<double> log_chances(std::span<const double> logits, std::span<const double> counts,
                                const SamplingRow& row) {
  std::vector<double> scores;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    const double penalty = counts[i] > 0 ? row.repeat_penalty : 1;
    const double logit = std::isnan(logits[i]) ? kNever : logits[i];
    const double drawn = std::fmod(counts[i], SamplingRow::kInPrompt);
    scores.push_back((logit > 0 ? logit / penalty : logit * penalty) -
                     std::min(drawn, 1.0) * row.presence_penalty - drawn * row.frequency_penalty);
  }
  if (row.temperature == 0) {
    std::vector<double> certain(scores.size(), kNever);
    certain[std::ranges::max_element(scores) - scores.begin()] = 0;
    return certain;
  }
  for (double& score : scores) score /= row.temperature;
  if (row.top_k > 0 && row.top_k < std::ssize(scores)) {
    drop_below(scores, descending(scores)[row.top_k - 1]);
  }
  if (row.top_p < 1) keep_top_p(scores, row.top_p);
  if (row.min_p > 0) drop_below(scores, std::ranges::max(scores) + std::log(double{row.min_p}));
  return log_probabilities(scores);
}

double gumbel_noise(const SamplingRow& row, std::int64_t token) {
  const double u = noise::uniform(noise::split_mix(noise::stream_key(row.seed(), row.draw), token));
  return -std::log(-std::log1p(-u));
}

}  // namespace wick::test::reference

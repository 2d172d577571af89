#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/fail.h"
#include "ops/cases.h"
#include "ops/composed.h"
#include "ops/reference.h"

namespace wick::test {
namespace {

struct Router {
  std::string_view name;
  std::int64_t experts;
  bool biased;
  RouteOptions options;
  bool scales_experts = false;
};

/// The places of the `count` highest values, the first of equals first.
std::vector<std::int64_t> highest_places(const std::vector<double>& values, std::int64_t count) {
  std::vector<std::int64_t> places(values.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](std::int64_t i) { return std::pair(-values[i], i); });
  places.resize(count);
  return places;
}

void route_token(std::span<const double> logits, const Array& bias, const Array& scales,
                 const RouteOptions& options, Expected& experts, Expected& weights) {
  double all = 0;
  for (const double logit : logits) all += std::exp(logit / options.temperature);
  std::vector<double> scores;
  std::vector<double> merits;
  for (const double given : logits) {
    const double logit = given / options.temperature;
    scores.push_back(options.score == fast::Score::sigmoid ? 1 / (1 + std::exp(-logit))
                                                           : std::exp(logit) / all);
    merits.push_back(scores.back() + bias.values[merits.size()]);
  }

  const std::int64_t size = std::ssize(logits) / options.groups;
  std::vector<double> totals;
  for (auto group = merits.begin(); group != merits.end(); group += size) {
    std::vector<double> members(group, group + size);
    std::ranges::sort(members, std::greater());
    totals.push_back(std::accumulate(members.begin(), members.begin() + options.group_scores, 0.0));
  }
  const std::vector<std::int64_t> kept = highest_places(totals, options.active_groups);
  for (std::int64_t i = 0; i < std::ssize(merits); ++i) {
    if (std::ranges::count(kept, i / size) == 0) merits[i] = -kInfinity;
  }

  const std::vector<std::int64_t> chosen = highest_places(merits, options.active);
  double total = 0;
  for (const std::int64_t expert : chosen) total += scores[expert];
  for (const std::int64_t expert : chosen) {
    const double weight =
        scores[expert] / (options.renormalize ? total : 1) * options.scale * scales.values[expert];
    experts.elements.push_back({static_cast<double>(expert)});
    weights.elements.push_back({weight, 32 * reference::kEpsilon * weight});
  }
}

void check_routing(Trials& trials, Router router, Array logits, Layout layout) {
  Array bias = trials.random().normal({router.experts}, DType::f32, router.biased ? 0.3 : 0);
  if (router.biased) router.options.bias = trials.place("bias", bias, layout);
  Array scales =
      trials.random().normal({router.experts}, DType::f32, router.scales_experts ? 0.2 : 0, 1);
  if (router.scales_experts) router.options.expert_scales = trials.place("scales", scales, layout);
  const Tensor input = trials.place("logits", logits, layout);
  const Routing routing = fast::route(input, router.options);
  if (!trials.checks_values()) return;
  Expected experts{{logits.shape[0], router.options.active}, DType::i32};
  Expected weights{experts.shape, DType::f32};
  for (std::int64_t token = 0; token < logits.shape[0]; ++token) {
    route_token(std::span(logits.values).subspan(token * router.experts, router.experts), bias,
                scales, router.options, experts, weights);
  }
  const auto expect = [&](std::string_view form, const Routing& found) {
    trials.expect(fmt::format("{} experts", form), found.experts, experts);
    trials.expect(fmt::format("{} weights", form), found.weights, weights);
  };
  expect("fused", routing);
  if (trials.checks_composed()) expect("composed", composed::route(input, router.options));
}

void sweep_router(Trials& trials, const Router& router) {
  const auto draw = [&](std::int64_t tokens, DType dtype) {
    return trials.random().normal({tokens, router.experts}, dtype, 1.5);
  };
  for (const std::int64_t tokens : {0, 1, 19}) {
    trials.attempt(fmt::format("route, {} tokens", tokens), [&] {
      check_routing(trials, router, draw(tokens, DType::f32), Layout::contiguous);
    });
  }
  trials.attempt("route, strided in f16",
                 [&] { check_routing(trials, router, draw(3, DType::f16), Layout::stepped); });
  trials.attempt("route, all logits equal", [&] {
    check_routing(trials, router, constant_array({2, router.experts}, DType::f32, 1),
                  Layout::contiguous);
  });
}

}  // namespace

std::vector<Suite> route_suites() {
  using enum fast::Score;
  std::vector<Suite> suites;
  for (const Router& router : std::initializer_list<Router>{
           {"softmax", 128, false, {.active = 8}},
           {"softmax_warm_and_scaled", 128, false, {.active = 8, .temperature = 3}, true},
           {"softmax_of_all", 5, false, {.active = 5, .renormalize = false}},
           {"softmax_in_groups",
            160,
            false,
            {.active = 6, .groups = 8, .active_groups = 3, .renormalize = false, .scale = 16}},
           {"sigmoid", 40, false, {.active = 32, .score = sigmoid}},
           {"sigmoid_with_bias", 33, true, {.active = 4, .score = sigmoid, .renormalize = false}},
           {"sigmoid_with_bias_in_groups",
            256,
            true,
            {.active = 8,
             .score = sigmoid,
             .groups = 8,
             .active_groups = 4,
             .group_scores = 2,
             .scale = 2.5}},
           {"most_groups",
            64,
            true,
            {.active = 4, .groups = 32, .active_groups = 2, .group_scores = 2}}}) {
    suites.push_back(
        {std::string(router.name), [router](Trials& trials) { sweep_router(trials, router); }});
  }
  return suites;
}

}  // namespace wick::test

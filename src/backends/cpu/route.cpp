#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

/// Routes one token at a time.
class Router {
 public:
  explicit Router(const RouteArgs& args)
      : args_(args),
        options_(args.options),
        scores_(args.logits.size(1)),
        merits_(scores_.size()) {}

  void route(Index token) {
    const Index count = std::ssize(scores_);
    const float* logits = data_as<float>(args_.logits) + token * count;
    score(logits);
    std::copy_n(RouteArgs::goes_by_logits(options_) ? logits : scores_.data(), count,
                merits_.begin());
    if (const float* bias = data_as<float>(options_.bias))
      simd_.binary(BinaryOp::add, merits_.data(), bias, count, merits_.data());
    if (options_.groups > 1) keep_best_groups();

    const std::span chosen = rank(merits_, options_.active).first(options_.active);
    float total = RouteArgs::kLeastTotal;
    for (const int expert : chosen) total += scores_[expert];
    const float* scales = data_as<float>(options_.expert_scales);
    for (Index choice = token * options_.active; const int expert : chosen) {
      data_as<std::int32_t>(args_.out.experts)[choice] = expert;
      data_as<float>(args_.out.weights)[choice++] = scores_[expert] /
                                                    (options_.renormalize ? total : 1) *
                                                    options_.scale * (scales ? scales[expert] : 1);
    }
  }

 private:
  static constexpr float kInfinite = std::numeric_limits<float>::infinity();

  void score(const float* logits) {
    const Index count = std::ssize(scores_);
    float* const cooled = scores_.data();
    simd_.shift_scale(logits, count, 0, 1 / options_.temperature, cooled);
    if (options_.score == fast::Score::sigmoid) {
      simd_.unary(UnaryOp::sigmoid, cooled, count, scores_.data());
    } else {
      const float total =
          simd_.sum_exp(cooled, count, simd_.highest(cooled, count), scores_.data());
      simd_.shift_scale(scores_.data(), count, 0, 1 / total, scores_.data());
    }
  }

  /// All places in `values`, starting with those of the `best` highest. NaN is the highest of all.
  std::span<int> rank(std::span<const float> values, Index best) {
    order_.resize(values.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::partial_sort(order_, order_.begin() + best, {}, [&](int i) {
      return std::pair(std::isnan(values[i]) ? -kInfinite : -values[i], i);
    });
    return order_;
  }

  void keep_best_groups() {
    const Index size = std::ssize(merits_) / options_.groups;
    const auto members = [&](Index group) {
      return std::span(merits_).subspan(group * size, size);
    };
    totals_.assign(options_.groups, 0);
    for (Index group = 0; group < options_.groups; ++group) {
      for (const int i : rank(members(group), options_.group_scores).first(options_.group_scores))
        totals_[group] += members(group)[i];
    }
    for (const int group : rank(totals_, options_.active_groups).subspan(options_.active_groups))
      std::ranges::fill(members(group), -kInfinite);
  }

  const Kernels& simd_ = kernels();
  const RouteArgs& args_;
  const fast::RouteOptions& options_;
  /// The merits are what the choice goes by, and the totals are the groups'.
  std::vector<float> scores_, merits_, totals_;
  std::vector<int> order_;
};

}  // namespace

bool route(const RouteArgs& args) {
  constexpr Index kWorkPerLogit = 16;
  parallel_for(args.logits.size(0), kWorkPerLogit * args.logits.size(1),
               [&](Index begin, Index end) {
                 Router router(args);
                 for (Index token = begin; token < end; ++token) router.route(token);
               });
  return true;
}

}  // namespace wick::cpu

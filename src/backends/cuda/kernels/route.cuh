#pragma once

#include "backends/cuda/kernels/params.h"

namespace wick::cuda {

struct RouteParams {
  const float* logits;
  const float* bias;
  const float* expert_scales;
  int tokens, active;
  int active_groups, group_scores;
  bool sigmoid, renormalize;
  float scale, least_total, inverse_temperature;
  /// [tokens, active].
  int* experts;
  float* weights;
};

}  // namespace wick::cuda

#ifdef __CUDACC__

#include "backends/cuda/kernels/streaming.cuh"

namespace wick::cuda {

/// A warp takes a token, and picks its experts one at a time; lane i keeps pick i.
template <int kExperts, int kGroups, bool kByLogits>
struct Route {
  using Params = RouteParams;
  static constexpr int kPerLane = ceil_div(kExperts, kWarpSize);

  struct Candidate {
    float merit;
    int index;
  };
  using Candidates = Candidate[kPerLane];

  static constexpr Candidate none() { return {-kInfinity, kExperts}; }
  /// As in argmax, NaN is the highest value.
  static Candidate candidate(float merit, int index) { return {fminf(merit, kInfinity), index}; }
  static bool beats(Candidate a, Candidate b) {
    return a.merit > b.merit || (a.merit == b.merit && a.index < b.index);
  }

  /// The warp's best among those that `counts` accepts.
  static Candidate best_of(const Candidates& own, auto counts) {
    const auto better = [](Candidate a, Candidate b) { return beats(a, b) ? a : b; };
    Candidate best = none();
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (counts(own[i].index)) best = better(best, own[i]);
    }
#if __CUDA_ARCH__ < 800
    return warp_reduce(best, better);
#else
    // As integers, the bits of floats are in order once the negative ones are turned round.
    const auto in_order = [](int bits) { return bits ^ (bits >> 31 & 0x7FFFFFFF); };
    const int own_merit = in_order(__float_as_int(best.merit + 0.0F));
    const int merit = __reduce_max_sync(kAllLanes, own_merit);
    return {__int_as_float(in_order(merit)),
            __reduce_min_sync(kAllLanes, own_merit == merit ? best.index : kExperts)};
#endif
  }

  static void strike_out(Candidates& own, auto goes) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (goes(own[i].index)) own[i] = none();
    }
  }

  /// Lane g stands for group g.
  static void keep_best_groups(const Params& p, Candidates& own) {
    constexpr int kSize = kExperts / kGroups;
    float total = 0;
    for (int group = 0; group < kGroups; ++group) {
      const Candidate first = best_of(own, [&](int i) { return i / kSize == group; });
      const Candidate second =
          best_of(own, [&](int i) { return i / kSize == group && i != first.index; });
      if (group == lane_index()) total = first.merit + (p.group_scores > 1 ? second.merit : 0);
    }
    int ahead = 0;
    for (int group = 0; group < kGroups; ++group) {
      ahead += beats(candidate(__shfl_sync(kAllLanes, total, group), group),
                     candidate(total, lane_index()));
    }
    const u64 kept = __ballot_sync(kAllLanes, ahead < p.active_groups);
    strike_out(own, [&](int i) { return (kept >> (i / kSize) & 1) == 0; });
  }

  static void run(const Params& p) {
    release_next_kernel();
    if (p.bias) prefetch_to_l2(p.bias, kExperts * sizeof(float));
    if (p.expert_scales) prefetch_to_l2(p.expert_scales, kExperts * sizeof(float));
    wait_for_inputs();
    const i64 token = thread_in_grid() / kWarpSize;
    if (token >= p.tokens) return;
    const float* logits = p.logits + token * kExperts;
    float held[kPerLane];
    float top = -kInfinity;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const int expert = i * kWarpSize + lane_index();
      held[i] = expert < kExperts ? logits[expert] : -kInfinity;
      top = fmaxf(top, held[i]);
    }
    top = warp_reduce(top, Larger{});
    float all = 1;
    // Otherwise it is not used, or cancels out.
    if (!p.sigmoid && !(kByLogits && p.renormalize)) {
      all = 0;
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) all += expf((held[i] - top) * p.inverse_temperature);
      all = warp_reduce(all, Plus{});
    }
    const auto score = [&](float logit) {
      return p.sigmoid ? 1 / (1 + expf(-logit * p.inverse_temperature))
                       : expf((logit - top) * p.inverse_temperature) / all;
    };

    Candidates own;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const int expert = i * kWarpSize + lane_index();
      own[i] = none();
      if (expert >= kExperts) continue;
      own[i] =
          candidate(kByLogits ? held[i] : score(held[i]) + (p.bias ? p.bias[expert] : 0), expert);
    }
    if constexpr (kGroups > 1) keep_best_groups(p, own);

    Candidate pick = none();
    for (int rank = 0; rank < p.active; ++rank) {
      const Candidate best = best_of(own, [](int) { return true; });
      if (rank == lane_index()) pick = best;
      strike_out(own, [&](int i) { return i == best.index; });
    }

    const bool picked = lane_index() < p.active;
    const float weight = picked ? score(kByLogits ? pick.merit : logits[pick.index]) : 0;
    const float scale = p.scale * (picked && p.expert_scales ? p.expert_scales[pick.index] : 1);
    const float total = warp_reduce(weight, Plus{}) + p.least_total;
    if (!picked) return;
    p.experts[token * p.active + lane_index()] = pick.index;
    p.weights[token * p.active + lane_index()] = weight / (p.renormalize ? total : 1) * scale;
  }
};

}  // namespace wick::cuda

#endif

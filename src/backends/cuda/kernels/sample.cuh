#pragma once

#include "backends/cuda/kernels/cluster.cuh"
#include "core/noise.h"
#include "core/sampling_row.h"

namespace wick::cuda {

/// A cluster draws one row's token, in a few passes over the logits and without sorting them.
///
/// Every filter keeps the logits from some floor up. Top-k's floor comes from a radix selection.
/// Top-p's is never computed: a winner that proves to be outside the nucleus raises the floor above
/// itself, and since the noise stays the same, the first winner inside is the nucleus's own.
struct Sample {
  using Params = SampleParams;

  struct Candidate {
    float score;
    int token;
  };

  struct Better {
    Candidate operator()(Candidate a, Candidate b) const {
      return a.score > b.score || (a.score == b.score && a.token < b.token) ? a : b;
    }
  };

  const SamplingRow row;
  const float* logits;
  /// The slot's tables, each null unless the row uses it.
  const u32* mask;
  const float* biases;
  int* counts;
  int vocabulary;
  mutable Cluster cluster;

  float raw(int token) const { return fmaxf(logits[token], -kInfinity); }

  bool adjusts() const { return mask || biases || counts; }

  float adjusted(int token, float logit) const {
    if (!adjusts()) return logit;
    if (mask && (mask[token / 32] >> token % 32 & 1) == 0) return -kInfinity;
    return row.penalized(logit + (biases ? biases[token] : 0), counts ? counts[token] : 0);
  }

  /// Calls `visit(token, raw logit)`, with several loads in flight.
  void for_each_logit(auto visit) const {
    constexpr int kAtOnce = 8;
    const int threads = Cluster::threads();
    for (int first = Cluster::thread(); first < vocabulary; first += kAtOnce * threads) {
      float loaded[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        loaded[i] = raw(min(first + i * threads, vocabulary - 1));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * threads < vocabulary) visit(first + i * threads, loaded[i]);
      }
    }
  }

  Candidate none() const { return {-kInfinity, vocabulary}; }

  Candidate best_of(auto candidate) const {
    Candidate best = none();
    for_each_logit([&](int token, float logit) { best = Better{}(best, candidate(token, logit)); });
    return cluster.reduce(best, none(), Better{});
  }

  Candidate best_by(auto score) const {
    return best_of([&](int token, float logit) { return Candidate{score(token, logit), token}; });
  }

  float sum_of(auto term) const {
    float sum = 0;
    for_each_logit([&](int token, float logit) { sum += term(token, logit); });
    return cluster.reduce(sum, 0.0F, Plus{});
  }

  /// Bits that order as the floats do.
  static u32 sort_key(float x) {
    const u32 bits = __float_as_uint(x);
    return bits >> 31 ? ~bits : bits | 0x80000000;
  }
  static float from_sort_key(u32 key) { return __uint_as_float(key >> 31 ? key << 1 >> 1 : ~key); }

  /// Fixes the k-th highest logit's key a byte at a time, from the top.
  float kth_highest(int k) const {
    constexpr int kBins = 256;
    __shared__ int own_counts[kBins];
    __shared__ int histogram[kBins];
    __shared__ int chosen_bin;
    __shared__ int above_chosen;
    u32 prefix = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
      if (threadIdx.x < kBins) own_counts[threadIdx.x] = 0;
      __syncthreads();
      for_each_logit([&](int token, float logit) {
        const u32 key = sort_key(adjusted(token, logit)) >> shift;
        if (key / kBins == prefix) atomicAdd(&own_counts[key % kBins], 1);
      });
      Cluster::sync();
      if (threadIdx.x < kBins) {
        int count = 0;
        for (int block = 0; block < Cluster::size(); ++block) {
          count += *Cluster::twin(&own_counts[threadIdx.x], block);
        }
        histogram[threadIdx.x] = count;
      }
      Cluster::sync();
      if (threadIdx.x < kBins && histogram[threadIdx.x] > 0) {
        int above = 0;
        for (int bin = threadIdx.x + 1; bin < kBins; ++bin) above += histogram[bin];
        if (above < k && k <= above + histogram[threadIdx.x]) {
          chosen_bin = threadIdx.x;
          above_chosen = above;
        }
      }
      __syncthreads();
      prefix = prefix * kBins + chosen_bin;
      k -= above_chosen;
    }
    return from_sort_key(prefix);
  }

  /// `top` is the highest logit once they are adjusted.
  int draw(float top) const {
    const float sharpness = fminf(1 / row.temperature, 0x1p127F);
    const auto mass_from = [&](float lowest) {
      return sum_of([&](int token, float logit) {
        const float x = adjusted(token, logit);
        return x >= lowest ? __expf((x - top) * sharpness) : 0;
      });
    };
    float floor = row.top_k > 0 && row.top_k < vocabulary ? kth_highest(row.top_k) : -kInfinity;
    const float nucleus = row.top_p < 1 ? row.top_p * mass_from(floor) : 0;
    if (row.min_p > 0) floor = clamp(top + row.temperature * logf(row.min_p), floor, top);

    const u64 key = noise::stream_key(row.seed(), row.draw);
    while (true) {
      const Candidate winner = best_by([&](int token, float logit) {
        const float x = adjusted(token, logit);
        if (x < floor) return -kInfinity;
        const float wait = -log1pf(-noise::uniform(noise::split_mix(key, token)));
        return (x - top) * sharpness - __logf(wait);
      });
      const float logit = adjusted(winner.token, raw(winner.token));
      if (!(row.top_p < 1 && logit < top)) return winner.token;
      floor = nextafterf(logit, kInfinity);
      if (mass_from(floor) < nucleus) return winner.token;
    }
  }

  /// Calls `visit(rank, candidate)` on the `count` highest raw logits, with a pass for each.
  void for_each_likeliest(int count, Candidate top, auto visit) const {
    for (int rank = 0; rank < count; ++rank) {
      visit(rank, top);
      if (rank + 1 == count) break;
      top = best_of([&](int token, float logit) {
        const bool is_later = logit < top.score || (logit == top.score && token > top.token);
        return is_later ? Candidate{logit, token} : none();
      });
    }
  }

  static void run(const Params& p) {
    begin_kernel();
    const SamplingRow row = static_cast<const SamplingRow*>(p.rows)[Cluster::index()];
    if (row.slot < 0 || row.slot >= p.slots) return;
    const auto slot_row = [&](auto* table, bool wanted, int length) {
      return table && wanted ? table + i64{row.slot} * length : nullptr;
    };
    const Sample s{row,
                   p.logits + i64{Cluster::index()} * p.vocabulary,
                   slot_row(p.masks, row.masked, (p.vocabulary + 31) / 32),
                   slot_row(p.biases, row.biased, p.vocabulary),
                   slot_row(p.counts, row.has_penalty(), p.vocabulary),
                   p.vocabulary};

    const Candidate top = s.best_by([](int /*token*/, float logit) { return logit; });
    const float total =
        s.sum_of([&](int /*token*/, float logit) { return __expf(logit - top.score); });
    const auto logprob = [&](float logit) { return logit - top.score - logf(total); };
    s.for_each_likeliest(min(row.listed, p.most_listed), top, [&](int rank, Candidate listed) {
      if (Cluster::thread() != 0) return;
      p.top_tokens[row.slot * p.most_listed + rank] = listed.token;
      p.top_logprobs[row.slot * p.most_listed + rank] = logprob(listed.score);
    });

    const Candidate likeliest =
        s.adjusts() ? s.best_by([&](int token, float logit) { return s.adjusted(token, logit); })
                    : top;
    const bool draws = row.temperature > 0 && isfinite(likeliest.score);
    const int token = draws ? s.draw(likeliest.score) : likeliest.token;

    Cluster::sync();  // Every thread has read the counts.
    if (Cluster::thread() != 0) return;
    p.tokens[row.slot] = token;
    p.logprobs[row.slot] = logprob(s.raw(token));
    if (s.counts) ++s.counts[token];
  }
};

}  // namespace wick::cuda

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
    /// Of equals, the earlier stays.
    void raise(float other_score, int other) {
      token = other_score > score ? other : token;
      score = fmaxf(score, other_score);
    }

    float score;
    int token;
  };

  struct Better {
    Candidate operator()(Candidate a, Candidate b) const {
      return (a.score > b.score) | ((a.score == b.score) & (a.token < b.token)) ? a : b;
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

  /// Some of a thread's logits, whose loads are in flight together. Past the end they are -inf.
  struct Batch {
    static constexpr int kSize = 8;

    int token(int i) const { return first + i * stride; }

    int first, stride;
    float logits[kSize];
  };

  void for_each_batch(bool is_adjusted, auto visit) const {
    Batch batch{Cluster::thread(), Cluster::threads()};
    const auto load = [&](int i) {
      return batch.token(i) < vocabulary ? logits[batch.token(i)] : -kInfinity;
    };
    float next[Batch::kSize];
#pragma unroll
    for (int i = 0; i < Batch::kSize; ++i) next[i] = load(i);
#pragma unroll 1
    for (; batch.first < vocabulary; batch.first = batch.token(Batch::kSize)) {
#pragma unroll
      for (int i = 0; i < Batch::kSize; ++i) {
        batch.logits[i] = fmaxf(next[i], -kInfinity);
        next[i] = load(Batch::kSize + i);
      }
      if (is_adjusted && adjusts()) {
#pragma unroll
        for (int i = 0; i < Batch::kSize; ++i) {
          if (batch.token(i) < vocabulary)
            batch.logits[i] = adjusted(batch.token(i), batch.logits[i]);
        }
      }
      visit(batch);
    }
  }

  /// Calls `visit(token, logit)`, with a few tokens past the end.
  void for_each_logit(bool is_adjusted, auto visit) const {
    for_each_batch(is_adjusted, [&](const Batch& batch) {
#pragma unroll
      for (int i = 0; i < Batch::kSize; ++i) visit(batch.token(i), batch.logits[i]);
    });
  }

  Candidate none() const { return {-kInfinity, vocabulary}; }
  /// The first of a thread's tokens, which loses to any other.
  Candidate least() const { return {-kInfinity, min(Cluster::thread(), vocabulary - 1)}; }

  /// By their adjusted logits.
  Candidate best_by(auto score) const {
    Candidate best = least();
    for_each_logit(true, [&](int token, float logit) { best.raise(score(token, logit), token); });
    return cluster.reduce(best, none(), Better{});
  }

  /// The highest raw logit, and the sum of all their e^(logit - the highest).
  struct Softmax {
    Candidate top;
    float total;

    float total_beside(float higher) const {
      return top.score == -kInfinity ? 0 : total * fast_exp2((top.score - higher) * kLog2E);
    }
  };

  Softmax softmax() const {
    Softmax own{least(), 0};
    for_each_batch(false, [&](const Batch& batch) {
      Candidate top = own.top;
#pragma unroll
      for (int i = 0; i < Batch::kSize; ++i) top.raise(batch.logits[i], batch.token(i));
      own = {top, own.total_beside(top.score)};
#pragma unroll
      for (const float logit : batch.logits) own.total += fast_exp2((logit - top.score) * kLog2E);
    });
    return cluster.reduce(own, {none(), 0}, [](Softmax a, Softmax b) -> Softmax {
      const Candidate top = Better{}(a.top, b.top);
      return {top, a.total_beside(top.score) + b.total_beside(top.score)};
    });
  }

  static float fast_log(float x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x * (1 / kLog2E);
  }

  /// -log(1 - u), to six digits. Near 0, where draws are won, that takes a series.
  static float waiting_time(float u) {
    const float series = u * (1 + u * (0.5F + u * (1 / 3.0F + u * (0.25F + u * 0.2F))));
    return u < 0x1p-4F ? series : -fast_log(1 - u);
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
      for_each_logit(true, [&](int token, float logit) {
        const u32 key = sort_key(logit) >> shift;
        if (token < vocabulary && key / kBins == prefix) atomicAdd(&own_counts[key % kBins], 1);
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
      float mass = 0;
      for_each_logit(true, [&](int /*token*/, float x) {
        mass += x >= lowest ? __expf((x - top) * sharpness) : 0;
      });
      return cluster.reduce(mass, 0.0F, Plus{});
    };
    float floor = row.top_k > 0 && row.top_k < vocabulary ? kth_highest(row.top_k) : -kInfinity;
    const float nucleus = row.top_p < 1 ? row.top_p * mass_from(floor) : 0;
    if (row.min_p > 0) floor = clamp(top + row.temperature * logf(row.min_p), floor, top);

    const u64 key = noise::stream_key(row.seed(), row.draw);
    while (true) {
      const Candidate winner = best_by([&](int token, float x) {
        const float wait = waiting_time(noise::uniform(noise::split_mix(key, token)));
        return (x < floor ? -kInfinity : x - top) * sharpness - fast_log(wait);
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
      Candidate next = none();
      for_each_logit(false, [&](int token, float logit) {
        const bool is_later = logit < top.score || (logit == top.score && token > top.token);
        if (is_later) next = Better{}(next, {logit, token});
      });
      top = cluster.reduce(next, none(), Better{});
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

    const Softmax softmax = s.softmax();
    const Candidate top = softmax.top;
    const auto logprob = [&](float logit) { return logit - top.score - logf(softmax.total); };
    s.for_each_likeliest(min(row.listed, p.most_listed), top, [&](int rank, Candidate listed) {
      if (Cluster::thread() != 0) return;
      p.top_tokens[row.slot * p.most_listed + rank] = listed.token;
      p.top_logprobs[row.slot * p.most_listed + rank] = logprob(listed.score);
    });

    const Candidate likeliest =
        s.adjusts() ? s.best_by([](int /*token*/, float logit) { return logit; }) : top;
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

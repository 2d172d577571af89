#pragma once

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/recurrent/sequence.cuh"

namespace wick::cuda {

/// What both forms of linear attention know of one head.
template <typename T, int kDim, bool kDeltaRule>
class RecurrentHead {
 public:
  using Params = LinearAttentionParams;

  /// At one token: the logarithm of the state's decay, and what its update is multiplied by.
  struct Gates {
    float log_decay, gain;
  };

  RecurrentHead(const Params& params, int head)
      : p(params),
        head_(head),
        key_head_(p.key_heads[head]),
        dt_bias_(p.dt_bias[head]),
        rate_(expf(p.a_log[head])) {
    if (!is_in_range(key_head_, p.key_head_count, p.sequences.fault)) key_head_ = 0;
  }

  const T* query(int token) const { return row(p.q, token, key_head_); }
  const T* key(int token) const { return row(p.k, token, key_head_); }
  const T* value(int token) const { return row(p.v, token, head_); }
  T* result(int token) const {
    return static_cast<T*>(p.out) + (i64{token} * p.heads + head_) * p.value_dim;
  }
  float skip() const { return p.skip ? p.skip[head_] : 0; }

  /// A row of the state in a slot.
  float* state(int slot, int value) const {
    return static_cast<float*>(p.sequences.states) +
           ((i64{slot} * p.heads + head_) * p.value_dim + value) * kDim;
  }

  Gates gates(int token) const {
    const float dt = load_float<T>(p.dt.data, token * p.dt.token_stride + head_) + dt_bias_;
    const float step = fmaxf(dt, 0) + log1pf(expf(-fabsf(dt)));
    if constexpr (!kDeltaRule) return {-rate_ * step, step};
    return {-rate_ * step,
            Sigmoid::of(load_float<T>(p.beta.data, token * p.beta.token_stride + head_))};
  }

  // What a key and a query are multiplied by, from their squared lengths.

  float key_scale(float squares) const { return kDeltaRule ? rsqrtf(squares + p.length_eps) : 1; }
  float query_scale(float squares) const {
    return kDeltaRule ? rsqrtf((squares + p.length_eps) * kDim) : 1;
  }

 private:
  static const T* row(const HeadsRef& x, int token, int head) {
    return static_cast<const T*>(x.data) + token * x.token_stride + head * x.head_stride;
  }

  const Params& p;
  int head_, key_head_;
  float dt_bias_, rate_;
};

}  // namespace wick::cuda

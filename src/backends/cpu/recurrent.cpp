#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/sequences.h"
#include "backends/cpu/thread_pool.h"

// The ops that carry a state along each sequence.
namespace wick::cpu {
namespace {

/// Sequences, once the host has checked their lists.
struct Carried {
  explicit Carried(const fast::Sequences& sequences)
      : offsets(entries_of(sequences.offsets)),
        slots(data_as<std::int32_t>(sequences.slots)),
        token_slots(data_as<std::int32_t>(sequences.token_slots)) {
    if (slots == nullptr) return;
    check_entries("slot", sequences.slots, 0, sequences.states.size(0));
    if (token_slots != nullptr)
      check_entries("slot", sequences.token_slots, -1, sequences.states.size(0));
  }

  Index count() const { return std::ssize(offsets) - 1; }
  /// Which slot receives the state after a token, if any does.
  Index slot_after(Index sequence, Index token) const {
    if (token_slots != nullptr) return token_slots[token];
    return slots != nullptr && token + 1 == offsets[sequence + 1] ? slots[sequence] : -1;
  }

  std::span<const std::int32_t> offsets;
  /// Null if they are left out.
  const std::int32_t *slots, *token_slots;
};

class CausalConv {
 public:
  explicit CausalConv(const CausalConvArgs& args)
      : args_(args), carried_(args.sequences), weight_(args.weight), bias_(args.bias) {}

  void run() const {
    const Index blocks = ceil_div(channels_, kChunk);
    const Index work = kChunk * taps_ * ceil_div(args_.x.size(0), carried_.count());
    parallel_for(carried_.count() * blocks, work, [&](Index begin, Index end) {
      const Scratch ring((history_ + 1) * kChunk);
      for (Index i = begin; i < end; ++i) convolve(i / blocks, i % blocks * kChunk, ring.data());
    });
  }

 private:
  /// Up to kChunk channels of a sequence. The ring holds their latest inputs.
  void convolve(Index sequence, Index channel, float* ring) const {
    const Index n = std::min(kChunk, channels_ - channel);
    const auto input = [&](Index token) {
      return ring + (token + history_) % (history_ + 1) * kChunk;
    };
    const auto stored = [&](Index slot, Index row) {
      return Elements(args_.sequences.states) + ((slot * history_ + row) * channels_ + channel);
    };
    const Index start = carried_.offsets[sequence];
    for (Index row = 0; row < history_; ++row) {
      float* const into = input(start - history_ + row);
      carried_.slots != nullptr ? read_into(stored(carried_.slots[sequence], row), n, into)
                                : simd_.fill(0, n, into);
    }
    float sums[kChunk];
    for (Index token = start; token < carried_.offsets[sequence + 1]; ++token) {
      read_into(x_ + (token * args_.x.stride(0) + channel), n, input(token));
      if (bias_.data() != nullptr) {
        std::copy_n(bias_.data() + channel, n, sums);
      } else {
        simd_.fill(0, n, sums);
      }
      for (Index tap = 0; tap < taps_; ++tap) {
        simd_.multiply_add(input(token - history_ + tap * args_.dilation),
                           weight_.data() + tap * channels_ + channel, n, sums);
      }
      if (args_.activation) simd_.unary(*args_.activation, sums, n, sums);
      write(sums, n, out_ + (token * channels_ + channel));
      const Index slot = carried_.slot_after(sequence, token);
      for (Index row = 0; slot >= 0 && row < history_; ++row)
        write(input(token + 1 - history_ + row), n, stored(slot, row));
    }
  }

  const Kernels& simd_ = kernels();
  const CausalConvArgs& args_;
  Carried carried_;
  FloatArray weight_, bias_;
  Elements x_{args_.x}, out_{args_.out};
  Index channels_ = args_.x.size(1), taps_ = args_.weight.size(0);
  Index history_ = (taps_ - 1) * args_.dilation;
};

class LinearAttention {
 public:
  explicit LinearAttention(const LinearAttentionArgs& args)
      : args_(args), carried_(args.sequences) {
    check_entries("key head", args.options.key_heads, 0, args.q.size(1));
  }

  void run() const {
    const Index work = values_ * dim_ * ceil_div(args_.q.size(0), carried_.count());
    parallel_for(carried_.count() * heads_, work, [&](Index begin, Index end) {
      const Scratch memory(values_ * dim_ + 2 * kTokens * (dim_ + values_));
      for (Index i = begin; i < end; ++i) run_head(i / heads_, i % heads_, memory.data());
    });
  }

 private:
  /// So many tokens' queries and keys stay in the first-level cache.
  static constexpr Index kTokens = 16;

  void run_head(Index sequence, Index head, float* memory) const {
    const Index size = values_ * dim_;
    const auto stored = [&](Index slot) {
      return data_as<float>(args_.sequences.states) + (slot * heads_ + head) * size;
    };
    const bool keeps_each = carried_.token_slots != nullptr;
    float* state = memory;
    if (carried_.slots == nullptr) {
      simd_.fill(0, size, state);
    } else if (keeps_each) {
      std::copy_n(stored(carried_.slots[sequence]), size, state);
    } else {
      state = stored(carried_.slots[sequence]);
    }
    const Index step = keeps_each ? 1 : kTokens;
    const Index end = carried_.offsets[sequence + 1];
    for (Index token = carried_.offsets[sequence]; token < end; token += step) {
      advance(state, head, token, std::min(step, end - token), memory + size);
      if (keeps_each && carried_.token_slots[token] >= 0)
        std::copy_n(state, size, stored(carried_.token_slots[token]));
    }
  }

  void advance(float* state, Index head, Index first, Index count, float* memory) const {
    const fast::LinearAttentionOptions& options = args_.options;
    const Rows<float> q{memory, dim_};
    const Rows<float> k{q[kTokens], dim_};
    const Rows<float> v{k[kTokens], values_};
    const Rows<float> out{v[kTokens], values_};
    std::array<float, kTokens> decays{};
    std::array<float, kTokens> gains{};
    const bool erases = options.beta.defined();
    const Index key_head = data_as<std::int32_t>(options.key_heads)[head];
    const float rate = std::exp(data_as<float>(options.a_log)[head]);
    for (Index i = 0; i < count; ++i) {
      read_into(at(args_.q, first + i, key_head), dim_, q[i]);
      read_into(at(args_.k, first + i, key_head), dim_, k[i]);
      read_into(at(args_.v, first + i, head), values_, v[i]);
      const float step =
          softplus(number(options.dt, first + i, head) + data_as<float>(options.dt_bias)[head]);
      decays[i] = std::exp(-rate * step);
      gains[i] = erases ? 1 / (1 + std::exp(-number(options.beta, first + i, head))) : step;
      if (!erases) continue;
      set_length(q[i], 1 / std::sqrt(static_cast<float>(dim_)));
      set_length(k[i], 1);
    }
    simd_.recur(
        {{state, dim_}, values_, dim_, count, q, k, v, decays.data(), gains.data(), erases, out});
    for (Index i = 0; i < count; ++i) {
      if (options.skip.defined()) {
        simd_.shift_scale(v[i], values_, 0, data_as<float>(options.skip)[head], v[i]);
        simd_.binary(BinaryOp::add, out[i], v[i], values_, out[i]);
      }
      write(out[i], values_, at(args_.out, first + i, head));
    }
  }

  void set_length(float* x, float length) const {
    const auto dim = static_cast<float>(dim_);
    simd_.normalize(x, dim_, nullptr, nullptr, LinearAttentionArgs::kLengthEps / dim, false, x);
    simd_.shift_scale(x, dim_, 0, length / std::sqrt(dim), x);
  }

  static Elements at(const Tensor& x, Index token, Index head) {
    return Elements(x) + (token * x.stride(0) + head * x.stride(1));
  }
  static float number(const Tensor& x, Index token, Index head) {
    float value = 0;
    return *read(at(x, token, head), 1, &value);
  }
  static float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

  const Kernels& simd_ = kernels();
  const LinearAttentionArgs& args_;
  Carried carried_;
  Index heads_ = args_.v.size(1), values_ = args_.v.size(2), dim_ = args_.q.size(2);
};

}  // namespace

bool causal_conv(const CausalConvArgs& args) {
  CausalConv(args).run();
  return true;
}

bool linear_attention(const LinearAttentionArgs& args) {
  LinearAttention(args).run();
  return true;
}

}  // namespace wick::cpu

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/composed.h"
#include "ops/indexing.h"
#include "ops/packed_sequences.h"

namespace wick {
namespace {

using fast::LinearAttentionOptions;

/// Throws unless they suit these values, and gives them as kernels take them.
LinearAttentionOptions checked_gates(Arguments& check, const Tensor& v,
                                     LinearAttentionOptions options) {
  const std::int64_t heads = v.size(1);
  const auto for_each_token = [&](std::string_view name, Tensor& x) {
    check(name, x).dtype(v.dtype()).shape({v.size(0), heads}, "[tokens, heads]");
    x = with_dense_rows(x);
  };
  const auto for_each_head = [&](std::string_view name, Tensor& x) {
    check(name, x).floating().shape({heads}, "[heads]");
    x = contiguous_as(x, DType::f32);
  };
  for_each_token("dt", options.dt);
  for_each_head("dt_bias", options.dt_bias);
  for_each_head("a_log", options.a_log);
  if (options.beta.defined()) for_each_token("beta", options.beta);
  if (options.skip.defined()) for_each_head("skip", options.skip);
  check("key_heads", options.key_heads).dtype(DType::i32).shape({heads}, "[heads]");
  options.key_heads = options.key_heads.contiguous();
  return options;
}

/// Some consecutive tokens of all sequences, in f32: [sequences, heads, tokens, dim], where the
/// last two have a dim of 1. Tokens of zeros leave the state as it is.
struct TokenChunk {
  Tensor q, k, v, log_decay, gain;
};

/// (I + a)⁻¹ for strictly lower triangular matrices, by blocks of doubling size. The shorter series
/// in the powers of `a` loses all its digits when keys are alike.
Tensor unit_lower_inverse(const Tensor& a) {
  const std::int64_t size = a.size(-1);
  const Tensor index = arange(size, DType::i32, a.device());
  const auto share_block = [&](std::int64_t block) {
    const Tensor blocks = floor_divide(index, block);
    return eq(blocks.unsqueeze(1), blocks);
  };
  Tensor inverse = share_block(1).to(DType::f32);
  for (std::int64_t block = 1; block < size; block *= 2) {
    const Tensor between = where(share_block(2 * block) & ~share_block(block), a, 0);
    inverse = inverse - matmul(matmul(inverse, between), inverse);
  }
  return inverse;
}

/// Takes the [sequences, heads, value dim, dim] state through a chunk, and returns its outputs.
Tensor advance(Tensor& state, const TokenChunk& chunk, bool is_delta_rule) {
  const auto transposed = [](const Tensor& x) { return x.transpose(-2, -1); };
  const std::int64_t size = chunk.q.size(2);
  const Tensor index = arange(size, DType::i32, state.device());
  const Tensor so_far = cumsum(chunk.log_decay, 2);
  const Tensor in_all = so_far.narrow(2, size - 1, 1);
  // From token j to token i.
  const Tensor decays = exp(where(ge(index.unsqueeze(1), index), so_far - transposed(so_far),
                                  -std::numeric_limits<double>::infinity()));
  const auto recall = [&](const Tensor& x) { return exp(so_far) * matmul(x, transposed(state)); };
  const auto likeness = [&](const Tensor& x) { return matmul(x, transposed(chunk.k)) * decays; };

  Tensor updates = chunk.gain * (is_delta_rule ? chunk.v - recall(chunk.k) : chunk.v);
  if (is_delta_rule && size > 1) {
    updates = matmul(unit_lower_inverse(chunk.gain * likeness(chunk.k)), updates);
  }
  Tensor out = recall(chunk.q) + matmul(likeness(chunk.q), updates);
  state = exp(in_all) * state + matmul(transposed(updates), exp(in_all - so_far) * chunk.k);
  return out;
}

}  // namespace

Tensor fast::linear_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                              const fast::Sequences& sequences,
                              const LinearAttentionOptions& options) {
  Arguments check("linear_attention");
  check("q", q).floating().shape({kAnySize, kAnySize, kAnySize}, "[tokens, key heads, dim]");
  check("k", k).dtype(q.dtype()).shape(q.shape(), "[tokens, key heads, dim]");
  check("v", v).dtype(q.dtype()).shape({q.size(0), kAnySize, kAnySize},
                                       "[tokens, heads, value dim]");
  if (q.size(1) == 0 || q.size(2) == 0)
    fail("linear_attention: q must have heads, and a dim above 0, but is {}", q.shape());
  const LinearAttentionOptions gates = checked_gates(check, v, options);
  const fast::Sequences ready =
      checked_sequences(check, sequences, q.size(0), {v.size(1), v.size(2), q.size(2)}, DType::f32);
  const Tensors inputs{q, k, v, gates.dt, gates.dt_bias, gates.a_log, gates.beta, gates.skip};
  const bool needs_gradient = is_recorded(std::span(inputs));
  if (needs_gradient && ready.states.defined())
    fail("linear_attention: states have no gradient; leave them out, or run under NoGrad");

  Tensor out = empty_like(v);
  if (out.numel() == 0) return out;
  const bool is_done =
      !needs_gradient && Backend::of(v).linear_attention({with_dense_rows(q), with_dense_rows(k),
                                                          with_dense_rows(v), ready, gates, out});
  return is_done ? out : composed::linear_attention(q, k, v, ready, gates);
}

Tensor composed::linear_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                  const fast::Sequences& sequences,
                                  const LinearAttentionOptions& options) {
  const bool is_delta_rule = options.beta.defined();
  const auto for_each_head = [&](const Tensor& x, double length) {
    Tensor wide = x.to(DType::f32);
    if (is_delta_rule) {
      wide = wide * (rsqrt(sum(wide * wide, 2, true) + LinearAttentionArgs::kLengthEps) * length);
    }
    return index_select(wide, 1, options.key_heads);
  };
  const Tensor steps = softplus(options.dt.to(DType::f32) + options.dt_bias);
  const TokenChunk all{
      .q = for_each_head(q, 1 / std::sqrt(static_cast<double>(q.size(2)))),
      .k = for_each_head(k, 1),
      .v = v.to(DType::f32),
      .log_decay = (-exp(options.a_log.to(DType::f32)) * steps).unsqueeze(2),
      .gain = (is_delta_rule ? sigmoid(options.beta.to(DType::f32)) : steps).unsqueeze(2)};

  const Packing packing(sequences.offsets, q.size(0));
  const bool keeps_each = sequences.token_slots.defined();
  const std::int64_t most = keeps_each ? 1 : 64;
  Tensor state = initial_states(sequences, {v.size(1), v.size(2), q.size(2)}, DType::f32);
  Tensor out;
  for (std::int64_t first = 0; first < sequences.max_tokens; first += most) {
    const auto part = [&](const Tensor& x) {
      return packing.padded(x, first, std::min(most, sequences.max_tokens - first)).transpose(1, 2);
    };
    const TokenChunk chunk{part(all.q), part(all.k), part(all.v), part(all.log_decay),
                           part(all.gain)};
    const Tensor rows = packing.packed(advance(state, chunk, is_delta_rule).transpose(1, 2), first);
    out = first == 0 ? rows : where(leading(ge(packing.places, first), 3), rows, out);
    if (keeps_each) {
      const Tensor slots = packing.padded(sequences.token_slots + 1, first, 1).flatten() - 1;
      store_rows(state, slots, sequences.states);
    }
  }
  if (sequences.states.defined() && !keeps_each)
    store_rows(state, sequences.slots, sequences.states);
  if (options.skip.defined()) out = out + all.v * options.skip.unsqueeze(1);
  return out.to(v.dtype());
}

}  // namespace wick

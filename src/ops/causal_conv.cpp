#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/activation.h"
#include "ops/composed.h"
#include "ops/indexing.h"
#include "ops/packed_sequences.h"

namespace wick {

Tensor fast::causal_conv(const Tensor& x, const Tensor& weight, const fast::Sequences& sequences,
                         const CausalConvOptions& options) {
  constexpr std::int64_t kMaxReach = 1 << 16;
  Arguments check("causal_conv");
  check("x", x).floating().shape({kAnySize, kAnySize}, "[tokens, channels]");
  const std::int64_t channels = x.size(1);
  check("weight", weight).floating().shape({kAnySize, channels}, "[taps, channels]");
  if (options.bias.defined())
    check("bias", options.bias).floating().shape({channels}, "[channels]");
  const std::int64_t taps = weight.size(0);
  if (taps < 1 || options.dilation < 1 || options.dilation > kMaxReach / taps) {
    fail("causal_conv: taps × dilation must be from 1 to {}, but is {} × {}", kMaxReach, taps,
         options.dilation);
  }
  const fast::Sequences ready = checked_sequences(
      check, sequences, x.size(0), {(taps - 1) * options.dilation, channels}, x.dtype());
  if (ready.states.defined()) refuse_gradient("causal_conv", {x, weight, options.bias});

  Tensor out = empty_like(x);
  if (out.numel() == 0) return out;
  const bool is_done = !is_recorded(x, weight, options.bias) &&
                       Backend::of(x).causal_conv({.x = with_dense_rows(x),
                                                   .weight = contiguous_as(weight, x.dtype()),
                                                   .bias = contiguous_as(options.bias, x.dtype()),
                                                   .dilation = options.dilation,
                                                   .activation = as_unary_op(options.activation),
                                                   .sequences = ready,
                                                   .out = out});
  return is_done ? out : composed::causal_conv(x, weight, ready, options);
}

Tensor composed::causal_conv(const Tensor& x, const Tensor& weight,
                             const fast::Sequences& sequences,
                             const fast::CausalConvOptions& options) {
  const std::int64_t channels = x.size(1);
  const std::int64_t history = (weight.size(0) - 1) * options.dilation;
  const Packing packing(sequences.offsets, x.size(0));
  const Tensor before = initial_states(sequences, {history, channels}, x.dtype()).flatten(0, 1);
  const Tensor inputs = cat({before, x});
  // [n, lags, channels]: what lies so far back from some places in some sequences.
  const auto look_back = [&](const Tensor& owners, const Tensor& places, const Tensor& lags) {
    const Tensor wanted = places.unsqueeze(1) - lags;
    const Tensor own_start = index_select(packing.starts, 0, owners) + before.size(0);
    const Tensor zero_at =
        where(lt(wanted, 0), (owners.unsqueeze(1) + 1) * history, own_start.unsqueeze(1));
    return index_select(inputs, 0, (zero_at + wanted).flatten())
        .view({owners.size(0), lags.size(0), channels});
  };

  const Tensor windows = look_back(packing.owners, packing.places,
                                   arange(history, -1, -options.dilation, DType::i32, x.device()));
  Tensor y = sum(windows.to(DType::f32) * weight, 1);
  if (options.bias.defined()) y = y + options.bias;

  if (sequences.states.defined() && history > 0) {
    const Tensor lags = arange(history - 1, -1, -1, DType::i32, x.device());
    if (sequences.token_slots.defined()) {
      store_rows(look_back(packing.owners, packing.places, lags), sequences.token_slots,
                 sequences.states);
    } else {
      const Tensor all = arange(packing.starts.size(0), DType::i32, x.device());
      store_rows(look_back(all, packing.lengths - 1, lags), sequences.slots, sequences.states);
    }
  }
  return activate_and_add(y, {.activation = options.activation}).to(x.dtype());
}

}  // namespace wick

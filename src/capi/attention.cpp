#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>

#include "capi/operands.h"
#include "capi/status.h"
#include "core/backend.h"
#include "core/fail.h"

namespace wick::capi {
namespace {

constexpr wick_attention_options kDefaults = {.size = sizeof(wick_attention_options),
                                              .scale = std::numeric_limits<float>::quiet_NaN(),
                                              .window_left = -1,
                                              .window_right = -1};

// The options only ever grow at their end, by fields whose default is zero.
constexpr std::size_t kFirstOptionsSize =
    offsetof(wick_attention_options, block_table) + sizeof(void*);
constexpr std::size_t kMaxOptionsSize = 1024;

bool is_options_size(std::size_t size) {
  return size >= kFirstOptionsSize && size <= kMaxOptionsSize;
}

/// The options of a caller that was built with any version of the header.
wick_attention_options read_options(std::string_view op, const wick_attention_options* given) {
  wick_attention_options options = kDefaults;
  if (given == nullptr) return options;
  if (!is_options_size(given->size)) {
    fail("{}: options must be set up by wick_attention_options_init, but its size is {}", op,
         given->size);
  }
  const std::span bytes(reinterpret_cast<const std::byte*>(given), given->size);
  const std::size_t known = std::min(bytes.size(), sizeof(options));
  if (std::ranges::any_of(bytes.subspan(known), [](std::byte b) { return b != std::byte{0}; })) {
    fail("{}: options sets a field that this version of wick does not have", op);
  }
  std::memcpy(&options, given, known);
  return options;
}

/// What both passes take. The tensors are set when the operands are bound.
struct Inputs {
  void add_to(Operands& operands, const wick_tensor* given_q, const wick_tensor* given_k,
              const wick_tensor* given_v, const wick_attention_options* given_options) {
    operands.input("q", given_q, Layout::rows, q);
    operands.input("k", given_k, Layout::rows, k);
    operands.input("v", given_v, Layout::rows, v);

    const wick_attention_options given = read_options(operands.op(), given_options);
    if (!std::isnan(given.scale)) options.scale = given.scale;
    options.causal = given.causal != 0;
    options.window_left = given.window_left;
    options.window_right = given.window_right;
    options.softcap = given.softcap;
    options.max_queries = given.max_queries;
    using enum Layout;
    operands.optional("alibi_slopes", given.alibi_slopes, any, options.alibi_slopes);
    operands.optional("sinks", given.sinks, contiguous, options.sinks);
    operands.optional("mask", given.mask, any, options.mask);
    operands.optional("q_descale", given.q_descale, any, options.q_descale);
    operands.optional("k_descale", given.k_descale, any, options.k_descale);
    operands.optional("v_descale", given.v_descale, any, options.v_descale);
    operands.optional("query_offsets", given.query_offsets, contiguous, options.query_offsets);
    operands.optional("key_offsets", given.key_offsets, contiguous, options.key_offsets);
    operands.optional("key_lengths", given.key_lengths, contiguous, options.key_lengths);
    operands.optional("block_table", given.block_table, any, options.block_table);
  }

  Tensor q, k, v;
  AttentionOptions options;
};

/// Binds the operands, and runs what `check` makes of them. Each stage has its own `failure`.
template <typename Check>
void run(const Operands& operands, void* stream, wick_status& failure, const Check& check) {
  failure = WICK_NO_DEVICE;
  const Device device = operands.bind();
  failure = WICK_INVALID_ARGUMENT;
  const auto args = check();
  failure = WICK_FAILED;
  Backend::of(device).on_stream(stream, [&] { run_attention(args); });
}

}  // namespace
}  // namespace wick::capi

using namespace wick;
using namespace wick::capi;

wick_status wick_attention_options_init(wick_attention_options* options, uint32_t size) {
  return guarded([&](wick_status& /*failure*/) {
    if (options == nullptr) fail("attention_options_init: options must not be null");
    if (!is_options_size(size)) {
      fail("attention_options_init: size must be sizeof(wick_attention_options), but is {}", size);
    }
    std::memset(options, 0, size);
    std::memcpy(options, &kDefaults, std::min<std::size_t>(size, sizeof(kDefaults)));
    options->size = size;
  });
}

wick_status wick_attention(const wick_tensor* q, const wick_tensor* k, const wick_tensor* v,
                           const wick_attention_options* options, const wick_tensor* out,
                           const wick_tensor* log_sum_exp, void* stream) {
  return guarded([&](wick_status& failure) {
    Operands operands("attention");
    Inputs in;
    AttentionResult result;
    in.add_to(operands, q, k, v, options);
    operands.output("out", out, Layout::rows, result.out);
    if (log_sum_exp != nullptr) {
      operands.output("log_sum_exp", log_sum_exp, Layout::contiguous, result.log_sum_exp);
    }
    run(operands, stream, failure,
        [&] { return checked_attention(in.q, in.k, in.v, in.options, result); });
  });
}

wick_status wick_attention_backward(const wick_tensor* q, const wick_tensor* k,
                                    const wick_tensor* v, const wick_attention_options* options,
                                    const wick_tensor* out, const wick_tensor* log_sum_exp,
                                    const wick_tensor* grad_out, const wick_tensor* grad_q,
                                    const wick_tensor* grad_k, const wick_tensor* grad_v,
                                    void* stream) {
  return guarded([&](wick_status& failure) {
    Operands operands("attention_backward");
    Inputs in;
    AttentionResult result;
    AttentionGradients gradients;
    in.add_to(operands, q, k, v, options);
    operands.input("out", out, Layout::rows, result.out);
    operands.input("log_sum_exp", log_sum_exp, Layout::contiguous, result.log_sum_exp);
    operands.input("grad_out", grad_out, Layout::rows, gradients.out);
    operands.output("grad_q", grad_q, Layout::rows, gradients.q);
    operands.output("grad_k", grad_k, Layout::rows, gradients.k);
    operands.output("grad_v", grad_v, Layout::rows, gradients.v);
    run(operands, stream, failure, [&] {
      return checked_attention_backward(in.q, in.k, in.v, in.options, result, gradients);
    });
  });
}

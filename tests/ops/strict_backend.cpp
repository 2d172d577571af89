#include "ops/strict_backend.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "core/correlation.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

#define REQUIRE(condition) \
  if (!(condition)) fail("line {}: the contract needs {}", __LINE__, #condition)

namespace wick::test {
namespace {

Backend& host() { return Backend::of(Device::cpu()); }

bool is(const Tensor& x, const Shape& shape, DType dtype) {
  return x.shape() == shape && x.dtype() == dtype;
}
bool is_packed(const Tensor& x, const Shape& shape, DType dtype) {
  return is(x, shape, dtype) && x.is_contiguous();
}
bool is_absent_or_packed(const Tensor& x, const Shape& shape, DType dtype) {
  return !x.defined() || is_packed(x, shape, dtype);
}
bool is_output(const Tensor& x) { return x.numel() > 0 && x.is_contiguous(); }
bool has_dense_rows(const Tensor& x, int rank) { return x.dim() == rank && x.stride(-1) == 1; }
bool is_float(const Tensor& x) { return is_floating_point(x.dtype()); }

bool is_wide(const Tensor& x) { return x.dtype() == DType::f32 || size_of(x.dtype()) == 8; }

bool is_f32_scalar(const Tensor& x) {
  for (int d = 0; d < x.dim(); ++d) {
    if (x.size(d) > 1 && x.stride(d) != 0) return false;
  }
  return x.dtype() == DType::f32;
}

bool suits(const Norm& norm, const Tensor& x) {
  return is_packed(norm.weight, {x.size(1)}, x.dtype()) &&
         is_absent_or_packed(norm.bias, {x.size(1)}, x.dtype());
}

/// For a kernel whose contract is not checked.
void check(const auto& /*args*/) {}

void check(const CopyArgs& args) {
  const auto& [x, out, emphasis] = args;
  REQUIRE(out.numel() > 0 && x.shape() == out.shape());
  REQUIRE(x.device() == out.device());
  if (x.dtype() != out.dtype() && (x.dtype() == DType::f8_e4m3 || out.dtype() == DType::f8_e4m3))
    REQUIRE(is_float(x) || is_float(out));
}

void check(const FillArgs& args) {
  const auto& [start, step, out] = args;
  REQUIRE(is_output(out));
}

void check(const FillNormalArgs& args) {
  const auto& [seed, deviation, out] = args;
  REQUIRE(is_output(out) && is_float(out));
}

void check(const UnaryArgs& args) {
  const auto& [op, x, out] = args;
  REQUIRE(out.numel() > 0 && is(x, out.shape(), out.dtype()) && x.dtype() != DType::boolean);
  REQUIRE(is_float(x) || op <= UnaryOp::relu);
}

void check(const BinaryArgs& args) {
  const auto& [op, a, b, out] = args;
  REQUIRE(out.numel() > 0 && a.shape() == out.shape() && b.shape() == out.shape());
  if (op >= BinaryOp::eq) {
    REQUIRE(a.dtype() == b.dtype() && out.dtype() == DType::boolean);
    return;
  }
  REQUIRE(a.dtype() == out.dtype() || b.dtype() == out.dtype());
  for (const Tensor& x : {a, b})
    REQUIRE(x.dtype() == out.dtype() || (is_float(out) && is_f32_scalar(x)));
  if (op >= BinaryOp::div) REQUIRE(is_float(out) == (op < BinaryOp::bit_and));
  if (op >= BinaryOp::sub && op < BinaryOp::bit_and) REQUIRE(out.dtype() != DType::boolean);
}

void check(const WhereArgs& args) {
  const auto& [condition, a, b, out] = args;
  REQUIRE(out.numel() > 0 && is(condition, out.shape(), DType::boolean));
  REQUIRE(is(a, out.shape(), out.dtype()) && is(b, out.shape(), out.dtype()));
}

void check(const ReduceArgs& args) {
  const auto& [op, x, out] = args;
  const bool counts = op == ReduceOp::argmax || (op != ReduceOp::max && !is_float(x));
  const bool converts = !counts && fits_f32(x.dtype()) && fits_f32(out.dtype());
  REQUIRE(x.dim() == 3 && x.is_contiguous() && (x.size(1) > 0 || op < ReduceOp::max));
  REQUIRE(is_output(out) && out.shape() == Shape({x.size(0), x.size(2)}));
  REQUIRE(converts || out.dtype() == (counts ? DType::i64 : x.dtype()));
}

void check(const FillUniformArgs& args) {
  const auto& [seed, out] = args;
  REQUIRE(is_output(out) && is_wide(out));
}

void check(const CumsumArgs& args) {
  const auto& [x, out] = args;
  REQUIRE(is_output(out) && out.dim() == 3 && is_packed(x, out.shape(), out.dtype()));
  REQUIRE(is_float(x) || x.dtype() == DType::i64);
}

void check(const ArgsortArgs& args) {
  const auto& [x, descending, indices] = args;
  REQUIRE(x.dim() == 2 && x.is_contiguous() && is_output(indices) && indices.size(1) <= x.size(1));
  REQUIRE(is(indices, {x.size(0), indices.size(1)}, DType::i64));
}

void check(const IndexedArgs& args) {
  const Tensor& values = args.values;
  REQUIRE(values.numel() > 0 && is(args.index, values.shape(), DType::i64));
  REQUIRE(args.table.dtype() == values.dtype() && args.table.dim() == values.dim());
  for (int d = 0; d < values.dim(); ++d)
    REQUIRE(args.table.size(d) >= (d == args.dim ? 1 : values.size(d)));
  REQUIRE(!args.add || is_wide(args.table));
}

void check(const NormBackwardArgs& args) {
  const Tensor& x = args.x;
  REQUIRE(is_output(x) && x.dim() == 2 && fits_f32(x.dtype()) && suits(args.norm, x));
  REQUIRE(is_packed(args.grad_out, x.shape(), x.dtype()) &&
          is_packed(args.grad_x, x.shape(), x.dtype()));
  const std::int64_t groups = (x.size(0) - 1) / NormBackwardArgs::kGroupRows + 1;
  REQUIRE(is_packed(args.grad_parameters, {groups, 2, x.size(1)}, DType::f32));
}

void check(const CrossEntropyArgs& args) {
  const Tensor& x = args.logits;
  REQUIRE(is_output(x) && x.dim() == 2 && fits_f32(x.dtype()));
  REQUIRE(is_packed(args.targets, {x.size(0)}, DType::i64) &&
          is_packed(args.losses, {x.size(0)}, DType::f32));
  REQUIRE(is_packed(args.statistics, {x.size(0), 2}, DType::f32));
  REQUIRE(is_absent_or_packed(args.grad_logits, x.shape(), x.dtype()));
}

void check(const AdamWArgs& args) {
  const Tensor& x = args.parameter;
  REQUIRE(is_output(x) && fits_f32(x.dtype()) && is_packed(args.gradient, x.shape(), x.dtype()));
  for (const Tensor& state : {args.master, args.mean, args.mean_square})
    REQUIRE(is_packed(state, x.shape(), DType::f32));
}

void check(const SoftmaxArgs& args) {
  const auto& [x, log, out] = args;
  REQUIRE(is_output(out) && is_float(out) && out.dim() == 2 &&
          is_packed(x, out.shape(), out.dtype()));
}

void check(const NormArgs& args) {
  const auto& [x, norm, residual, out] = args;
  REQUIRE(is_float(x) && has_dense_rows(x, 2) && suits(norm, x));
  REQUIRE(is_output(out) && is(out, x.shape(), x.dtype()));
  REQUIRE(is_absent_or_packed(residual, x.shape(), x.dtype()));
}

void check(const IndexSelectArgs& args) {
  const auto& [x, index, out] = args;
  REQUIRE(x.dim() == 3 && x.is_contiguous() && index.dim() == 1 && index.is_contiguous());
  REQUIRE(index.dtype() == DType::i32 || index.dtype() == DType::i64);
  REQUIRE(is_output(out) && is(out, {x.size(0), index.size(0), x.size(2)},
                               is_float(x) && is_float(out) ? out.dtype() : x.dtype()));
}

void check(const MatmulArgs& args) {
  const auto& [a, b, out] = args;
  REQUIRE(is_output(out) && is_float(out) && out.dim() == 3 && a.size(2) > 0);
  REQUIRE(is(a, {out.size(0), out.size(1), a.size(2)}, out.dtype()));
  REQUIRE(is(b, {out.size(0), a.size(2), out.size(2)}, out.dtype()));
}

void check(const LinearArgs& args) {
  const Tensor& x = args.x;
  REQUIRE(has_dense_rows(x, 2) && x.size(1) > 0 && (args.norm == nullptr || suits(*args.norm, x)));
  std::int64_t rows = 0;
  for (const Tensor& part : args.weights) {
    REQUIRE(is_packed(part, {part.size(0), x.size(1)}, args.weights[0].dtype()) &&
            part.numel() > 0);
    REQUIRE(part.dtype() == x.dtype() || x.dtype() == DType::f32);
    rows += part.size(0);
  }
  const Shape shape = {x.size(0), args.gated ? rows / 2 : rows};
  REQUIRE(is_absent_or_packed(args.bias, {rows}, x.dtype()));
  REQUIRE(is_output(args.out) &&
          (is(args.out, shape, x.dtype()) || is(args.out, shape, DType::f32)));
  REQUIRE(is_absent_or_packed(args.residual, shape, args.out.dtype()));
}

void check(const GroupNormArgs& args) {
  REQUIRE(is_output(args.out) && args.out.dim() == 3 && fits_f32(args.out.dtype()));
  REQUIRE(is_absent_or_packed(args.x, args.out.shape(), args.out.dtype()));
  REQUIRE(args.x.size(2) % args.groups == 0);
  for (const Tensor& values : {args.weight, args.bias}) {
    REQUIRE(is_absent_or_packed(values, {args.x.size(2)}, args.x.dtype()));
  }
}

void check(const ConvolutionArgs& args) {
  REQUIRE(!args.channels_last || args.pass == ConvolutionPass::forward);
  for (const Tensor& x : {args.x, args.weight, args.y}) {
    REQUIRE(x.dim() == 4 && x.dtype() == args.x.dtype() && fits_f32(x.dtype()));
    REQUIRE(is_output(args.channels_last ? with_channels_last(x) : x));
  }
  REQUIRE(is_absent_or_packed(args.bias, {args.result().size(1)}, args.x.dtype()));
}

void check(const PoolArgs& args) {
  const std::int64_t planes = args.x.size(0);
  REQUIRE(is_float(args.x) && is_output(args.y));
  REQUIRE(is_packed(args.x, {planes, args.rows.inputs, args.columns.inputs}, args.y.dtype()));
  REQUIRE(is(args.y, {planes, args.rows.outputs, args.columns.outputs}, args.x.dtype()));
  REQUIRE(is_absent_or_packed(args.places, args.y.shape(), DType::i64));
}

void check(const RotaryArgs& args) {
  const Shape tokens = {args.q.size(0)};
  const Shape cache = {args.key_cache.size(0), args.k.size(1), args.k.size(2)};
  REQUIRE(has_dense_rows(args.q, 3) && has_dense_rows(args.k, 3) && has_dense_rows(args.v, 3));
  REQUIRE(is_packed(args.positions, tokens, DType::i32) &&
          is_packed(args.cache_rows, tokens, DType::i32));
  REQUIRE(args.inverse_frequencies.is_contiguous());
  REQUIRE((args.q_norm == nullptr) == (args.k_norm == nullptr));
  for (const Norm* norm : {args.q_norm, args.k_norm})
    REQUIRE(norm == nullptr || is_packed(norm->weight, {args.q.size(2)}, args.q.dtype()));
  REQUIRE(is_packed(args.key_cache, cache, args.q.dtype()) &&
          is_packed(args.value_cache, cache, args.q.dtype()));
  REQUIRE(is_output(args.rotated_q) && is(args.rotated_q, args.q.shape(), args.q.dtype()));
}

void check(const AttentionArgs& args) {
  const AttentionOptions& options = args.options;
  const std::int64_t heads = args.q.size(2);
  for (const Tensor& x : {args.q, args.k, args.v, args.out})
    REQUIRE(has_dense_rows(x, 4) && x.numel() > 0);
  REQUIRE(options.scale && options.max_queries > 0 &&
          (!options.causal || options.window_right == 0));
  REQUIRE(std::max(options.window_left, options.window_right) < (1 << 30));
  REQUIRE(!options.alibi_slopes.defined() ||
          is(options.alibi_slopes, {args.batch, heads}, DType::f32));
  REQUIRE(!options.mask.defined() ||
          (options.mask.size(0) == args.batch && options.mask.size(1) == heads &&
           options.mask.size(2) >= options.max_queries));
  for (const Tensor& descale : {options.q_descale, options.k_descale, options.v_descale})
    REQUIRE(!descale.defined() || is(descale, {args.batch, args.k.size(2)}, DType::f32));
  REQUIRE(is_absent_or_packed(options.sinks, {heads}, DType::f32));
  REQUIRE(is_absent_or_packed(options.query_offsets, {args.batch + 1}, DType::i32));
  REQUIRE(is_absent_or_packed(options.key_offsets, {args.batch + 1}, DType::i32));
  REQUIRE(is_absent_or_packed(options.key_lengths, {args.batch}, DType::i32));
  REQUIRE(
      is_absent_or_packed(args.log_sum_exp, {args.q.size(0), heads, args.q.size(1)}, DType::f32));
}

void check(const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  check(forward);
  REQUIRE(is_float(forward.q) && forward.log_sum_exp.defined());
  REQUIRE(!forward.options.block_table.defined());
  REQUIRE(std::max(forward.q.size(3), forward.v.size(3)) <= AttentionBackwardArgs::kMaxDim);
  for (const auto& [gradient, x] : {std::pair(args.grad_out, forward.out),
                                    {args.grad_q, forward.q},
                                    {args.grad_k, forward.k},
                                    {args.grad_v, forward.v}})
    REQUIRE(has_dense_rows(gradient, 4) && is(gradient, x.shape(), x.dtype()));
}

void check(const LoraArgs& args) {
  REQUIRE(has_dense_rows(args.layer.x, 2) && is_output(args.products) && is_output(args.layer.out));
  REQUIRE(is(args.adapters, {args.layer.x.size(0)}, DType::i32));
  for (const fast::LoraStack& lora : args.loras)
    REQUIRE(lora.a.is_contiguous() && lora.b.is_contiguous() && is_output(lora.offsets));
}

void check(const RouteArgs& args) {
  for (const Tensor& x : {args.logits, args.out.experts, args.out.weights}) REQUIRE(is_output(x));
}

void check(const StoreCodesArgs& args) {
  for (const Tensor& x : {args.values, args.rows, args.codes, args.scales}) REQUIRE(is_output(x));
}

void check(const GroupedLinearArgs& args) {
  REQUIRE(has_dense_rows(args.x, 2) && is_output(args.experts) && is_output(args.out));
  REQUIRE(is_packed(args.weights));
}

void check(const ExpertsArgs& args) {
  for (const Tensor& x : {args.x, args.routing.experts, args.routing.weights, args.out})
    REQUIRE(is_output(x));
  for (const Tensor& x : {args.mixture.gate, args.mixture.up, args.mixture.down})
    REQUIRE(!x.defined() || is_packed(x));
}

void check(const GatedNormArgs& args) {
  REQUIRE(args.x.stride(1) == 1 && args.gate.stride(1) == 1 && is_output(args.out));
  REQUIRE(args.norm.weight.is_contiguous() && args.norm.weight.dtype() == args.x.dtype());
}

void check(const CacheLatentsArgs& args) {
  for (const Tensor& x : {args.latents.positions, args.cache_rows, args.cache, args.q})
    REQUIRE(is_output(x));
}

void check(const SampleArgs& args) {
  for (const Tensor& x : {args.logits, args.rows, args.counts, args.tokens, args.logprobs})
    REQUIRE(is_output(x));
  for (const Tensor& x : {args.masks, args.biases, args.top_tokens, args.top_logprobs})
    REQUIRE(!x.defined() || x.is_contiguous());
}

/// Returns whether the kernel is accepted.
template <typename Args>
bool run(const Args& args, StrictBackend::Traffic& traffic) {
  check(args);
  if constexpr (std::is_same_v<Args, CopyArgs>) {
    ++traffic.copies;
    host().copy(args);
  }
  if constexpr (std::is_same_v<Args, FillArgs>) host().fill(args);
  return !std::is_same_v<Args, DecodeAttentionArgs>;
}

}  // namespace

std::shared_ptr<void> StrictBackend::allocate(std::int64_t bytes) {
  traffic_.allocations.push_back(bytes);
  return host().allocate(bytes);
}

void StrictBackend::upload(const void* source, void* target, std::int64_t bytes) {
  traffic_.uploads.push_back(bytes);
  std::memcpy(target, source, bytes);
}

void StrictBackend::download(const void* source, void* target, std::int64_t bytes) {
  traffic_.downloads.push_back(bytes);
  std::memcpy(target, source, bytes);
}

Tensor StrictBackend::pack(const Tensor& weight) {
  REQUIRE(weight.is_contiguous() && !is_packed(weight));
  REQUIRE(weight.dim() == 3 || (weight.dim() == 2 && is_quantized(weight.dtype())));
  Tensor packed = Tensor::empty(weight.shape(), weight.dtype(), device());
  freeze(packed);
  TensorImpl::of(packed).storage->packed = true;
  return packed;
}

#define WICK_PRIMITIVE(name, Args) \
  void StrictBackend::name(const Args& args) { run(args, traffic_); }
#define WICK_FUSED(name, Args) \
  bool StrictBackend::name(const Args& args) { return run(args, traffic_); }
WICK_PRIMITIVE_KERNELS(WICK_PRIMITIVE)
WICK_FUSED_KERNELS(WICK_FUSED)

}  // namespace wick::test

// The CPU backend's tuned paths, mostly in the shapes of TinyLlama-1.1B.
//
//   cpu_kernels [Google Benchmark's flags] [THREADS]
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#include "backends/cpu/cpu.h"
#include "core/backend.h"
#include "ops/fused.h"
#include "wick/attention.h"
#include "wick/ops.h"
#include "wick/random.h"

namespace wick {
namespace {

using benchmark::State;

constexpr std::int64_t kHidden = 2048;
constexpr std::int64_t kMlp = 5632;
constexpr std::int64_t kHeads = 32;
constexpr std::int64_t kKvWidth = 256;

void report_rate(State& state, const char* name, std::int64_t per_iteration) {
  state.counters[name] = {static_cast<double>(per_iteration),
                          benchmark::Counter::kIsIterationInvariantRate};
}

/// Hands out tensors from a pool far larger than the caches, as a model's weights are.
class ColdTensors {
 public:
  /// Tensors start `misalignment` elements past a cache line.
  ColdTensors(DType dtype, std::int64_t misalignment)
      : pool_(Tensor::empty({kPoolRows, kRowSize}, dtype)), start_(misalignment), used_(start_) {
    pool_.copy_(randn({kRowSize}, 1) * 0.02);
  }

  Tensor next(const Shape& shape) {
    if (used_ + shape.numel() > pool_.numel()) used_ = start_;
    used_ += shape.numel();
    return pool_.view({-1}).narrow(0, used_ - shape.numel(), shape.numel()).view(shape);
  }

 private:
  static constexpr std::int64_t kPoolRows = 256;
  static constexpr std::int64_t kRowSize = 1 << 20;

  Tensor pool_;
  std::int64_t start_;
  std::int64_t used_;
};

/// What an op costs beside its arithmetic.
void small_op(State& state, Tensor (*op)(const Tensor&)) {
  // Once other threads exist, reference counts are atomic.
  const Tensor x = randn({1024, 1024}, 1).narrow(0, 0, 4).narrow(1, 0, 4).clone();
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(op(x));
}
BENCHMARK_CAPTURE(small_op, add, [](const Tensor& x) { return x + x; });
BENCHMARK_CAPTURE(small_op, times_number, [](const Tensor& x) { return x * 2.5; });
BENCHMARK_CAPTURE(small_op, exp, [](const Tensor& x) { return exp(x); });
BENCHMARK_CAPTURE(small_op, transpose, [](const Tensor& x) { return x.transpose(0, 1); });
BENCHMARK_CAPTURE(small_op, sum, [](const Tensor& x) { return sum(x, 1); });
BENCHMARK_CAPTURE(small_op, matmul, [](const Tensor& x) { return matmul(x, x); });

void read_bandwidth(State& state) {
  for ([[maybe_unused]] auto _ : state) {
    state.counters["bytes"] = cpu::backend().measure_bandwidth();
  }
}
BENCHMARK(read_bandwidth)->Iterations(1);

/// The four fused products of a decoder layer.
template <DType kDType>
void layer_linears(State& state) {
  // A safetensors file aligns them to 8 bytes.
  static ColdTensors weights(kDType, 4);
  const std::int64_t tokens = state.range(0);
  const Tensor x = randn({tokens, kHidden}, 2);
  const Norm norm{.weight = ones({kHidden}), .eps = 1e-5F};
  for ([[maybe_unused]] auto _ : state) {
    const std::vector qkv = {weights.next({kHidden, kHidden}), weights.next({kKvWidth, kHidden}),
                             weights.next({kKvWidth, kHidden})};
    fast::linear(x, qkv, {.norm = &norm});
    fast::linear(x, std::vector{weights.next({kHidden, kHidden})}, {.residual = x});
    const std::vector gate_up = {weights.next({kMlp, kHidden}), weights.next({kMlp, kHidden})};
    const Tensor inner =
        fast::linear(x, gate_up, {.norm = &norm, .activation = Activation::silu, .gated = true});
    fast::linear(inner, std::vector{weights.next({kHidden, kMlp})}, {.residual = x});
  }
  constexpr std::int64_t kWeights = kHidden * (2 * kHidden + 2 * kKvWidth + 3 * kMlp);
  report_rate(state, "bytes", kWeights * size_of(kDType));
  report_rate(state, "flops", 2 * kWeights * tokens);
}
BENCHMARK(layer_linears<DType::bf16>)->RangeMultiplier(2)->Range(1, 512)->Arg(24)->UseRealTime();
BENCHMARK(layer_linears<DType::f16>)->Arg(1)->Arg(128)->UseRealTime();

void square_matmul(State& state) {
  const std::int64_t n = state.range(0);
  const Tensor a = randn({n, n}, 1);
  const Tensor b = randn({n, n}, 2);
  for ([[maybe_unused]] auto _ : state) matmul(a, b);
  report_rate(state, "flops", 2 * n * n * n);
}
BENCHMARK(square_matmul)->RangeMultiplier(4)->Range(4, 1024)->UseRealTime();

void prefill_attention(State& state) {
  const std::int64_t tokens = state.range(0);
  const std::int64_t dim = state.range(1);
  const bool causal = state.range(2) != 0;
  const Shape shape = {1, tokens, kHidden / dim, dim};
  const Tensor q = randn(shape, 1);
  const Tensor k = randn(shape, 2);
  const Tensor v = randn(shape, 3);
  for ([[maybe_unused]] auto _ : state) attention(q, k, v, {.causal = causal});
  report_rate(state, "flops", (causal ? 2 : 4) * tokens * tokens * kHidden);
}
BENCHMARK(prefill_attention)
    ->ArgNames({"tokens", "dim", "causal"})
    ->ArgsProduct({{512, 4096}, {64, 128}, {0, 1}})
    ->UseRealTime();

/// One query against a paged cache, which is cold, as it is after a model's weights have passed.
void decode_attention(State& state) {
  constexpr std::int64_t kPageSize = 16;
  static ColdTensors caches(DType::f32, 0);
  const std::int64_t keys = state.range(0);
  const std::int64_t kv_heads = state.range(1);
  const std::int64_t dim = kHidden / kHeads;
  const Shape shape = {keys / kPageSize, kPageSize, kv_heads, dim};
  const Tensor q = randn({1, 1, kHeads, dim}, 1);
  const AttentionOptions options{.key_lengths = full({1}, static_cast<double>(keys), DType::i32),
                                 .block_table = arange(shape[0], DType::i32).unsqueeze(0)};
  for ([[maybe_unused]] auto _ : state)
    attention(q, caches.next(shape), caches.next(shape), options);
  report_rate(state, "bytes", 2 * shape.numel() * size_of(DType::f32));
}
BENCHMARK(decode_attention)
    ->ArgNames({"keys", "kv_heads"})
    ->ArgsProduct({{256, 4096}, {4, kHeads}})
    ->UseRealTime();

void sampling(State& state, SamplingRow row) {
  constexpr std::int64_t kVocabulary = 152064;
  const SampleArgs args{.logits = randn({1, kVocabulary}, 1) * 3,
                        .rows = Tensor::empty({1, SamplingRow::kWords}, DType::i32),
                        .counts = zeros({1, kVocabulary}, DType::i32),
                        .tokens = zeros({1}, DType::i32),
                        .logprobs = zeros({1})};
  row.slot = 0;
  for ([[maybe_unused]] auto _ : state) {
    ++row.draw;
    std::memcpy(args.rows.data(), &row, sizeof(row));
    sample(args);
  }
}
BENCHMARK_CAPTURE(sampling, greedy, {});
BENCHMARK_CAPTURE(sampling, plain, {.temperature = 0.8F});
BENCHMARK_CAPTURE(sampling, top_p, {.temperature = 0.8F, .top_p = 0.9F});
BENCHMARK_CAPTURE(sampling, every_filter,
                  {.repeat_penalty = 1.1F, .temperature = 0.8F, .top_k = 40, .top_p = 0.9F});

void rows_op(State& state, Tensor (*op)(const Tensor&)) {
  const Tensor x = randn({512, kHidden}, 1);
  for ([[maybe_unused]] auto _ : state) op(x);
  report_rate(state, "elements", x.numel());
}
#define ROWS_OP(name, result) \
  BENCHMARK_CAPTURE(rows_op, name, [](const Tensor& x) { return result; })->UseRealTime()
ROWS_OP(add, x + x);
ROWS_OP(scale, x * 2);
ROWS_OP(silu, silu(x));
ROWS_OP(gelu, gelu(x));
ROWS_OP(softmax, softmax(x, -1));
ROWS_OP(layer_norm, layer_norm(x, x.select(0, 0), x.select(0, 1)));
ROWS_OP(sum_rows, sum(x, 1));
ROWS_OP(sum_columns, sum(x, 0));
ROWS_OP(to_bf16, x.to(DType::bf16));
ROWS_OP(transpose, x.transpose(0, 1).contiguous());

/// What an op costs besides its arithmetic.
void tiny_add(State& state) {
  const Tensor x = ones({16});
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(x + x);
}
BENCHMARK(tiny_add);

}  // namespace
}  // namespace wick

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc > 1) wick::set_num_threads(std::stoi(argv[1]));
  benchmark::AddCustomContext("instruction_set", wick::cpu::report().instruction_set);
  benchmark::SetDefaultTimeUnit(benchmark::kMicrosecond);
  benchmark::RunSpecifiedBenchmarks();
}

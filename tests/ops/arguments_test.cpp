#include <cmath>

#include "core/tensor_impl.h"
#include "ops/composed.h"
#include "ops/strict_backend.h"
#include "support/files.h"
#include "wick/random.h"

namespace wick::test {
namespace {

using enum DType;

TEST(BadArguments, ToCreation) {
  EXPECT_ERROR(zeros({2, -1}), "[2, -1] has a negative size");
  EXPECT_ERROR(full({1}, 256, u8), "full: value must fit in u8, but is 256");
  EXPECT_ERROR(full({1}, 0x1p31, i32), "full: value must fit in i32");
  EXPECT_ERROR(full({1}, NAN, i64), "full: value must fit in i64, but is nan");
  EXPECT_ERROR(arange(-1), "arange: end must be 0 or more, but is -1");
  EXPECT_ERROR(arange(2, boolean), "arange: dtype must be a number type, but is bool");
  EXPECT_ERROR(randn({2}, 0, i32), "randn: dtype must be f32, f16, bf16 or f64, but is i32");
}

TEST(BadArguments, AtTheEndsOfTheIntegers) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 58;
  EXPECT_ERROR(arange(kHuge + 1, kHuge, 1), "arange: cannot go from");
  EXPECT_ERROR(arange(kHuge, kHuge + 1, -1), "arange: cannot go from");
  EXPECT_ERROR(cat(Tensors(64, zeros({0, kHuge})), 1), "has too many elements");
}

TEST(BadArguments, ToElementwiseOps) {
  const Tensor x = ones({2, 3});
  const Tensor flags = ones({3}, boolean);
  EXPECT_ERROR(exp(Tensor()), "exp: x must be a tensor, but is undefined");
  EXPECT_ERROR(x + Tensor(), "add: b must be a tensor, but is undefined");
  EXPECT_ERROR(x * ones({2}), "mul: cannot broadcast [2, 3] with [2]");
  EXPECT_ERROR(gt(x, ones({0})), "gt: cannot broadcast [2, 3] with [0]");
  EXPECT_ERROR(-flags, "neg: x must be f32, f16, bf16, f64, i64, i32 or u8, but is bool");
  EXPECT_ERROR(x - flags, "sub: b must be f32, f16, bf16, f64, i64, i32 or u8, but is bool");
  EXPECT_ERROR(1 - flags, "sub: b must be f32");
  EXPECT_ERROR(silu(arange(3)), "silu: x must be f32, f16, bf16 or f64, but is i64");
  EXPECT_ERROR(where(x, x, x), "where: condition must be bool, but is f32");
  EXPECT_ERROR(where(ones({4}, boolean), x, x), "where: cannot broadcast [4] with [2, 3]");
}

TEST(BadArguments, OnTwoDevices) {
  StrictBackend other;
  const Tensor here = ones({2, 2});
  const Tensor there = here.to(other.device());
  EXPECT_ERROR(here + there, "add: b must be on cpu like a, but is on strict");
  EXPECT_ERROR(matmul(there, here), "matmul: b must be on strict like a, but is on cpu");
  EXPECT_ERROR(cat({here, there}), "cat: each tensor must be on cpu");
  EXPECT_ERROR(index_select(there, 0, arange(1)), "index_select: index must be on strict like x");
  EXPECT_ERROR(linear(here, here, there.select(0, 0)), "linear: bias must be on cpu like x");
}

TEST(BadArguments, AlongADimension) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(sum(x, 2), "sum: dimension 2 is out of range for 2 dimensions");
  EXPECT_ERROR(softmax(ones({}), 1), "softmax: dimension 1 is out of range for 0 dimensions");
  EXPECT_ERROR(mean(arange(3), 0), "mean: x must be f32, f16, bf16 or f64, but is i64");
  EXPECT_ERROR(log_softmax(arange(3), 0), "log_softmax: x must be f32, f16, bf16 or f64");
  EXPECT_ERROR(amax(ones({2, 0}), 1),
               "amax: x must have elements along dimension 1, but is [2, 0]");
  EXPECT_ERROR(argmax(ones({0}), -1), "argmax: x must have elements along dimension 0");
}

TEST(BadArguments, ToIndexingAndCopies) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(cat({}), "cat: tensors must hold a tensor, but is empty");
  EXPECT_ERROR(cat({x, ones({})}), "cat: each tensor must have 1 or more dimensions, but is []");
  EXPECT_ERROR(cat({x, ones({2, 4})}), "the first one's shape = [any, 3], but is [2, 4]");
  EXPECT_ERROR(index_select(x, 0, x), "index_select: index must be i32 or i64, but is f32");
  EXPECT_ERROR(index_select(x, 0, x.to(i64)),
               "index_select: index must be [indices], but is [2, 3]");
  EXPECT_ERROR(index_select(ones({0, 3}), 0, arange(1)), "empty dimension 0 of [0, 3]");
  EXPECT_ERROR(fast::embedding(ones({3}), arange(1), f32),
               "embedding: table must be [vocabulary, width]");
  EXPECT_ERROR(fast::embedding(x, arange(1), i32), "embedding: dtype must be f32, f16 or bf16");
  EXPECT_ERROR(x.reshape({4, -1}), "reshape: cannot arrange [2, 3] as [4, -1]");
  EXPECT_ERROR(x.copy_(ones({2})), "copy_: source must broadcast to [2, 3], but is [2]");
  EXPECT_ERROR(x.copy_(ones({1, 2, 3})), "copy_: source must broadcast to [2, 3]");
}

TEST(BadArguments, ToMatmul) {
  EXPECT_ERROR(matmul(ones({2, 3}), ones({4, 5})), "matmul: cannot multiply [2, 3] by [4, 5]");
  EXPECT_ERROR(matmul(ones({2, 1, 1}), ones({3, 1, 1})), "matmul: cannot broadcast [2] with [3]");
  EXPECT_ERROR(matmul(ones({}), ones({1})), "matmul: a must have 1 or more dimensions, but is []");
  EXPECT_ERROR(matmul(ones({1}), ones({1}, f16)), "matmul: b must be f32, but is f16");
  EXPECT_ERROR(matmul(arange(2), arange(2)), "matmul: a must be f32, f16, bf16 or f64, but is i64");
}

TEST(BadArguments, ToNorms) {
  const Tensor x = ones({2, 3}, f16);
  const Tensor weight = ones({3}, f16);
  EXPECT_ERROR(rms_norm({}, {}), "rms_norm: x must be a tensor, but is undefined");
  EXPECT_ERROR(rms_norm(x, ones({2}, f16)), "weight must be [width] = [3], but is [2]");
  EXPECT_ERROR(rms_norm(x, ones({3})), "weight must be f16, but is f32");
  EXPECT_ERROR(rms_norm(x, weight, -1), "rms_norm: eps must be finite and 0 or more, but is -1");
  EXPECT_ERROR(layer_norm(x, weight, x), "layer_norm: the norm's bias must be [width] = [3]");
}

TEST(BadArguments, ToLinear) {
  const Tensor x = ones({2, 3});
  const Tensor weight = ones({4, 3});
  const Norm norm{.weight = ones({4})};
  const auto with_parts = [&](const std::vector<Tensor>& parts, const LinearOptions& options = {}) {
    fast::linear(x, parts, options);
  };
  EXPECT_ERROR(linear(x, ones({3, 4})),
               "linear: weight must be [out, in] = [any, 3], but is [3, 4]");
  EXPECT_ERROR(linear(x.to(bf16), weight), "linear: weight must be bf16, but is f32");
  EXPECT_ERROR(linear(x, weight, ones({3})), "linear: bias must be [out] = [4], but is [3]");
  EXPECT_ERROR(with_parts({}), "linear: weights must have 1 to 3 parts, but has 0");
  EXPECT_ERROR(with_parts({weight, weight, weight, weight}), "1 to 3 parts, but has 4");
  EXPECT_ERROR(with_parts({weight, weight.to(f16)}), "linear: weight must be f32, but is f16");
  EXPECT_ERROR(with_parts({weight}, {.gated = true}),
               "gated weights must have 2 parts, but have 1");
  EXPECT_ERROR(with_parts({weight, x}, {.gated = true}), "[out, in] = [4, 3], but is [2, 3]");
  EXPECT_ERROR(with_parts({weight}, {.residual = x}),
               "residual must be the result's shape = [2, 4]");
  EXPECT_ERROR(with_parts({weight}, {.norm = &norm}),
               "linear: the norm's weight must be [width] = [3]");
}

TEST(BadArguments, ToAdapters) {
  const Tensor x = ones({2, 3});
  const Tensor weight = ones({4, 3});
  const Tensor ids = zeros({2}, i32);
  const Tensor offsets = arange(2, i32) * 2;
  const auto with = [&](const fast::LoraStack& lora, const Tensor& adapters) {
    fast::lora_linear(x, {&weight, 1}, {&lora, 1}, adapters);
  };
  EXPECT_ERROR(fast::lora_linear(x, {&weight, 1}, {}, ids), "for each of the 1 weights");
  EXPECT_ERROR(with({ones({2, 4}), ones({2, 4}), offsets, 2}, ids), "a must be [ranks, in]");
  EXPECT_ERROR(with({x, ones({4, 2}), offsets, 2}, ids), "b must be [ranks, out] = [2, 4]");
  EXPECT_ERROR(with({x, ones({2, 4}), offsets}, ids), "max_rank must be the highest rank");
  EXPECT_ERROR(with({x, ones({2, 4}), offsets * 2, 2}, ids), "adapter 0 has rows 0 to 4");
  EXPECT_ERROR(with({x, ones({2, 4}), offsets, 2}, zeros({3}, i32)), "lora_linear: adapters must");
}

TEST(BadArguments, ToRouting) {
  const Tensor logits = ones({2, 6});
  EXPECT_ERROR(fast::route(ones({6}), {1}), "logits must be [tokens, experts]");
  EXPECT_ERROR(fast::route(logits, {7}), "active must be from 1 to 6");
  EXPECT_ERROR(fast::route(logits, {.active = 3, .groups = 3}), "active must be from 1 to 2");
  EXPECT_ERROR(fast::route(logits, {.active = 1, .groups = 4}), "must divide the 6 experts");
  EXPECT_ERROR(fast::route(logits, {.active = 1, .active_groups = 2}), "active_groups must");
  EXPECT_ERROR(fast::route(logits, {.active = 1, .bias = logits}), "bias must be [experts]");
}

TEST(BadArguments, ToExperts) {
  const Tensor x = ones({2, 8});
  const fast::Routing routing = fast::route(ones({2, 3}), {1});
  const Tensor up = ones({3, 5, 8});
  const Tensor down = ones({3, 8, 5});
  EXPECT_ERROR(fast::mix_experts(x, routing, {up, up, up}),
               "down must be [experts, width, hidden]");
  EXPECT_ERROR(fast::mix_experts(x, {routing.experts, x}, {up, up, down}),
               "weights must be [tokens, active]");
  EXPECT_ERROR(fast::mix_experts(x, routing, {up, up, down}, up), "experts: residual must be");
  EXPECT_ERROR(fast::mix_experts(x, routing, {up, up, down, Activation::none}), "activation");
  EXPECT_ERROR(fast::mix_experts(x.to(DType::f16), routing, {up, up, down}), "up must be f16");
  EXPECT_ERROR(fast::grouped_linear(x, down, routing.experts), "must be [experts, out, in]");
  EXPECT_ERROR(fast::grouped_linear(x, up, routing.experts + 3), "expert 3 is out of range");
}

TEST(BadArguments, AsPackedSequences) {
  // With a gradient, the composed form runs.
  for (const bool records : {false, true}) {
    const auto convolve = [&](const std::vector<std::int32_t>& offsets, std::int64_t longest) {
      return fast::causal_conv(ones({5, 2}).requires_grad_(records), ones({3, 2}),
                               {Tensor::from(offsets, {std::ssize(offsets)}), longest});
    };
    EXPECT_EQ(convolve({0, 4, 5}, 0).select(1, 0).to_vector<float>(),
              (std::vector<float>{1, 2, 3, 3, 1}));
    EXPECT_ERROR(convolve({0, 4, 5}, 2), "2 sequences of at most 2 tokens cannot hold 5");
    EXPECT_ERROR(convolve({0, 4, 5}, 3), "must rise from 0 to 5, by at most 3 at a time");
    EXPECT_ERROR(convolve({0, 4, 3, 5}, 0), "must rise from 0 to 5");
    EXPECT_ERROR(convolve({0, 4}, 0), "must rise from 0 to 5");
  }
}

TEST(BadArguments, ToRotation) {
  const Tensor x = ones({2, 1, 8});
  const Tensor ids = zeros({2}, i32);
  const Rotation rotation{ones({4})};
  const Tensor pages = zeros({3, 4, 1, 8});
  const auto with_cache = [&](const CacheWrite& cache) {
    fast::rotate_and_cache(x, x, x, ids, rotation, cache);
  };
  EXPECT_ERROR(fast::rotate(ones({2, 8}), ids, rotation), "rotate: x must be [tokens, heads, dim]");
  EXPECT_ERROR(fast::rotate(x, arange(2), rotation), "rotate: positions must be i32, but is i64");
  EXPECT_ERROR(fast::rotate(x, ids, {ones({5})}),
               "must have at most dim / 2 = 4 elements, but has 5");
  EXPECT_ERROR(
      fast::rotate_and_cache(x, ones({3, 1, 8}), x, ids, rotation, {pages, pages, ids}),
      "rotate_and_cache: k must be [tokens, kv heads, dim] = [2, any, 8], but is [3, 1, 8]");
  EXPECT_ERROR(with_cache({pages.to(f16), pages, ids}), "the key cache must be f32, but is f16");
  EXPECT_ERROR(with_cache({pages, pages.narrow(0, 0, 2), ids}), "the value cache must be [pages");
  EXPECT_ERROR(with_cache({pages.transpose(0, 1), pages, ids}), "the key cache must be contiguous");
  EXPECT_ERROR(with_cache({pages, pages, zeros({3}, i32)}),
               "rows must be [tokens] = [2], but is [3]");
  freeze(pages);
  EXPECT_ERROR(with_cache({pages, pages, ids}), "the key cache must be writable");
}

TEST(BadArguments, ToSample) {
  const auto with = [](Tensor SampleArgs::* member, const Tensor& value) {
    SampleArgs args{zeros({2, 5}), zeros({2, SamplingRow::kWords}, i32), zeros({3, 5}, i32),
                    zeros({3}, i32), zeros({3})};
    args.*member = value;
    sample(args);
  };
  EXPECT_ERROR(with(&SampleArgs::logits, zeros({2, 5}, f16)),
               "sample: logits must be f32, but is f16");
  EXPECT_ERROR(with(&SampleArgs::logits, zeros({2, 0})), "sample: logits must have columns");
  EXPECT_ERROR(with(&SampleArgs::logits, zeros({5, 2}).transpose(0, 1)),
               "logits must be contiguous");
  EXPECT_ERROR(with(&SampleArgs::rows, zeros({2, 8}, i32)), "rows must be [rows, words] = [2, 14]");
  EXPECT_ERROR(with(&SampleArgs::counts, zeros({2, 5}, i32)), "[slots, vocabulary] = [3, 5]");
  EXPECT_ERROR(with(&SampleArgs::logprobs, zeros({2})),
               "logprobs must be [slots] = [3], but is [2]");
  EXPECT_ERROR(with(&SampleArgs::masks, zeros({3, 5}, i32)), "[slots, vocabulary / 32] = [3, 1]");
  EXPECT_ERROR(with(&SampleArgs::biases, zeros({3, 4})), "[slots, vocabulary] = [3, 5]");
  EXPECT_ERROR(with(&SampleArgs::top_tokens, zeros({3, 2}, i32)), "top_logprobs");
}

TEST(BadArguments, AsAttentionInputs) {
  const Tensor q = ones({2, 3, 4, 8});
  const Tensor k = ones({2, 5, 2, 8});
  EXPECT_ERROR(attention(q.to(i32), k, k),
               "attention: q must be f32, f16, bf16, f64 or f8_e4m3, but is i32");
  EXPECT_ERROR(attention(q, k.to(f16), k), "attention: k must be f32, but is f16");
  EXPECT_ERROR(attention(q, k, k.to(bf16)), "attention: v must be f32, but is bf16");
  EXPECT_ERROR(attention(q.select(0, 0), k, k),
               "q must be [batch, queries, heads, dim] without query_offsets");
  EXPECT_ERROR(attention(q, k.narrow(3, 0, 4), k),
               "k must be [batch, keys, kv heads, dim] = [2, any, any, 8]");
  EXPECT_ERROR(attention(q, k, k.narrow(1, 0, 4)), "= [2, 5, 2, any], but is [2, 4, 2, 8]");
  EXPECT_ERROR(attention(q.narrow(2, 0, 3), k, k),
               "q's heads must be a multiple of k's 2, but are 3");
  EXPECT_ERROR(attention(q, k, k.narrow(3, 0, 0)), "must have a dim above 0");
}

TEST(BadArguments, AsAttentionOptions) {
  const Tensor k = ones({2, 5, 2, 8});
  const auto with = [&](const AttentionOptions& options) {
    attention(ones({2, 3, 4, 8}), k, k, options);
  };
  const Tensor lengths = zeros({2}, i32);
  const Tensor offsets = zeros({3}, i32);
  const Tensor table = zeros({2, 1}, i32);
  EXPECT_ERROR(with({.scale = NAN}), "attention: scale must be finite, but is nan");
  EXPECT_ERROR(with({.window_left = -2}), "window_left must be -1 (unlimited) or more, but is -2");
  EXPECT_ERROR(with({.softcap = -1}), "softcap must be finite and 0 or more, but is -1");
  EXPECT_ERROR(with({.alibi_slopes = ones({2})}),
               "alibi_slopes must be [heads] or [batch, heads] = [4]");
  EXPECT_ERROR(with({.sinks = ones({4}, f16)}), "sinks must be f32, but is f16");
  EXPECT_ERROR(with({.mask = ones({5, 3})}), "mask must broadcast to [2, 4, 3, 5], but is [5, 3]");
  EXPECT_ERROR(with({.mask = ones({3, 5}, u8)}), "mask must be bool or f32, but is u8");
  EXPECT_ERROR(with({.query_offsets = offsets}),
               "q must be [total, heads, dim] with query_offsets");
  EXPECT_ERROR(with({.key_offsets = lengths}), "key_offsets must be [batch + 1] = [3], but is [2]");
  EXPECT_ERROR(with({.key_offsets = offsets}), "k must be [total, kv heads, dim]");
  EXPECT_ERROR(with({.key_lengths = arange(2)}), "key_lengths must be i32, but is i64");
  EXPECT_ERROR(with({.block_table = table}), "attention: block_table needs key_lengths");
  EXPECT_ERROR(with({.key_lengths = lengths, .block_table = lengths}),
               "block_table must be [batch, pages]");
  EXPECT_ERROR(with({.key_lengths = lengths, .block_table = table}), "a power of two, but is 5");
  EXPECT_ERROR(with({.key_offsets = offsets, .key_lengths = lengths, .block_table = table}),
               "either packed or paged");
}

}  // namespace
}  // namespace wick::test

#include <bit>
#include <cmath>
#include <utility>

#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "ops/cache_codes.h"
#include "ops/composed.h"
#include "ops/indexing.h"
#include "ops/norm.h"
#include "wick/attention.h"

namespace wick {
namespace {

void check_rotation(Arguments& check, std::string_view name, const Tensor& x,
                    const Tensor& positions, const Rotation& rotation) {
  check(name, x).floating().shape({kAnySize, kAnySize, kAnySize}, "[tokens, heads, dim]");
  check("positions", positions).dtype(DType::i32).shape({x.size(0)}, "[tokens]");
  const Argument frequencies = check("inverse_frequencies", rotation.inverse_frequencies);
  frequencies.dtype(DType::f32);
  if (rotation.inverse_frequencies.dim() == 2) {
    frequencies.shape({x.size(0), kAnySize}, "[tokens, pairs]");
  } else {
    frequencies.shape({kAnySize}, "[pairs]");
  }
  if (const std::int64_t pairs = rotation.inverse_frequencies.size(-1); pairs > x.size(2) / 2) {
    frequencies.reject(fmt::format("have at most dim / 2 = {} elements", x.size(2) / 2),
                       fmt::format("has {}", pairs));
  }
}

bool is_across_heads(const Norm& norm, const Tensor& x) {
  return x.size(1) > 1 && norm.weight.defined() && norm.weight.numel() == x.size(1) * x.size(2);
}

HeadNorms checked_head_norms(Arguments& check, const Tensor& q, const Tensor& k,
                             const HeadNorms& norms) {
  const bool across = is_across_heads(norms.q, q);
  const auto checked = [&](const Tensor& x, const Norm& norm) {
    if (norm.centered || norm.bias.defined()) {
      fail("rotate_and_cache: the norms must be RMSNorms without a bias");
    }
    return checked_norm(check, across ? x.flatten(1) : x, norm);
  };
  return {checked(q, norms.q), checked(k, norms.k)};
}

/// [pages, page size, kv heads, dim] as [rows, kv heads, dim].
Tensor cache_rows_of(const Tensor& pages) {
  if (!pages.defined()) return pages;
  return pages.view({pages.size(0) * pages.size(1), pages.size(2), pages.size(3)});
}

/// Its kernels take one head at a time, so norms across the heads run first.
void launch_rotation(RotaryArgs args) {
  if (args.norms_are_across_heads()) {
    args.q = normalize_heads(args.q, *std::exchange(args.q_norm, nullptr));
    args.k = normalize_heads(args.k, *std::exchange(args.k_norm, nullptr));
  }
  if (Backend::of(args.q).rotate_and_cache(args)) return;
  const HeadNorms norms =
      args.q_norm != nullptr ? HeadNorms{*args.q_norm, *args.k_norm} : HeadNorms{};
  args.rotated_q.copy_(composed::rotate_and_cache(
      args.q, args.k, args.v, args.positions, {args.inverse_frequencies, args.magnitude},
      {args.key_cache.unsqueeze(0), args.value_cache.unsqueeze(0), args.cache_rows},
      args.q_norm != nullptr ? &norms : nullptr));
}

/// Codes are made from a page in q's dtype, which has a row for each token.
void rotate_and_store(const RotaryArgs& args) {
  if (!args.key_scales.defined()) return launch_rotation(args);
  RotaryArgs staged = args;
  staged.key_cache = Tensor::empty(args.k.shape(), args.k.dtype(), args.k.device());
  staged.value_cache = empty_like(staged.key_cache);
  staged.cache_rows = arange(args.k.size(0), DType::i32, args.k.device());
  staged.key_scales = staged.value_scales = {};
  launch_rotation(staged);
  Codes{args.key_cache, args.key_scales}.store(staged.key_cache, args.cache_rows);
  Codes{args.value_cache, args.value_scales}.store(staged.value_cache, args.cache_rows);
}

/// The result points into `ready`.
RotaryArgs checked_rotary_args(const Tensor& q, const Tensor& k, const Tensor& v,
                               const Tensor& positions, const Rotation& rotation,
                               const CacheWrite& cache, const HeadNorms* norms, HeadNorms& ready) {
  Arguments check("rotate_and_cache");
  check_rotation(check, "q", q, positions, rotation);
  const std::int64_t tokens = q.size(0);
  const std::int64_t dim = q.size(2);
  check("k", k).dtype(q.dtype()).shape({tokens, kAnySize, dim}, "[tokens, kv heads, dim]");
  check("v", v).dtype(q.dtype()).shape(k.shape(), "[tokens, kv heads, dim]");
  const bool has_codes = cache.key_scales.defined() || cache.value_scales.defined();
  const auto check_cache = [&](std::string_view name, const Tensor& pages, const Tensor& scales,
                               const Shape& shape) {
    const Argument argument =
        has_codes ? check_codes(check, name, pages, scales) : check(name, pages).dtype(q.dtype());
    argument.dtype(cache.keys.dtype()).shape(shape, "[pages, page size, kv heads, dim]");
    argument.contiguous().writable();
    if (has_codes) check("the cache's scales", scales).contiguous().writable();
  };
  check_cache("the key cache", cache.keys, cache.key_scales, {kAnySize, kAnySize, k.size(1), dim});
  check_cache("the value cache", cache.values, cache.value_scales, cache.keys.shape());
  check("rows", cache.rows).dtype(DType::i32).shape({tokens}, "[tokens]");
  if (q.size(1) == 0 || k.size(1) == 0) {
    fail("rotate_and_cache: q and k must have heads, but are {} and {}", q.shape(), k.shape());
  }
  if (norms) ready = checked_head_norms(check, q, k, *norms);
  refuse_gradient("rotate_and_cache",
                  {q, k, v, rotation.inverse_frequencies, ready.q.weight, ready.k.weight});

  return {
      .q = with_dense_rows(q),
      .k = with_dense_rows(k),
      .v = with_dense_rows(v),
      .positions = positions.contiguous(),
      .inverse_frequencies = rotation.inverse_frequencies.contiguous(),
      .magnitude = rotation.magnitude,
      .q_norm = norms != nullptr ? &ready.q : nullptr,
      .k_norm = norms != nullptr ? &ready.k : nullptr,
      .cache_rows = cache.rows.contiguous(),
      .key_cache = cache_rows_of(cache.keys),
      .value_cache = cache_rows_of(cache.values),
      .rotated_q = Tensor::empty(q.shape(), q.dtype(), q.device()),
      .key_scales = cache_rows_of(cache.key_scales),
      .value_scales = cache_rows_of(cache.value_scales),
  };
}

}  // namespace

Tensor normalize_heads(const Tensor& x, const Norm& norm) {
  if (!is_across_heads(norm, x)) return fast::normalize(x, norm);
  return fast::normalize(x.flatten(1), norm).view(x.shape());
}

Tensor fast::rotate(const Tensor& x, const Tensor& positions, const Rotation& rotation) {
  Arguments check("rotate");
  check_rotation(check, "x", x, positions, rotation);
  return composed::rotate(x, positions, rotation);
}

Tensor fast::rotate_and_cache(const Tensor& q, const Tensor& k, const Tensor& v,
                              const Tensor& positions, const Rotation& rotation,
                              const CacheWrite& cache, const HeadNorms* norms) {
  HeadNorms ready;
  const RotaryArgs args = checked_rotary_args(q, k, v, positions, rotation, cache, norms, ready);
  if (q.numel() > 0) rotate_and_store(args);
  return args.rotated_q;
}

Tensor fast::decode_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                              const Tensor& positions, const Rotation& rotation,
                              const CacheWrite& cache, const HeadNorms* norms,
                              const DecodeAttentionOptions& options) {
  HeadNorms ready;
  const RotaryArgs args = checked_rotary_args(q, k, v, positions, rotation, cache, norms, ready);
  if (q.numel() == 0) return args.rotated_q;
  Arguments check("decode_attention");
  check("q", q);
  check("key_lengths", options.key_lengths)
      .dtype(DType::i32)
      .shape({q.size(0)}, "[tokens]")
      .contiguous();
  check("block_table", options.block_table)
      .dtype(DType::i32)
      .shape({q.size(0), kAnySize}, "[tokens, pages]");
  const Tensor& sinks = options.sinks;
  if (sinks.defined()) check("sinks", sinks).dtype(DType::f32).shape({q.size(1)}, "[heads]");

  // A copy would be too late for the kernel, and `attention` names whatever else is wrong.
  const std::int64_t page_size = cache.keys.size(1);
  const bool is_plain = positions.is_contiguous() && cache.rows.is_contiguous() &&
                        rotation.inverse_frequencies.is_contiguous() &&
                        (!norms || (ready.q.weight.data() == norms->q.weight.data() &&
                                    ready.k.weight.data() == norms->k.weight.data())) &&
                        q.size(1) % k.size(1) == 0 && cache.keys.numel() > 0 &&
                        std::has_single_bit(static_cast<std::uint64_t>(page_size));
  const float scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(q.size(2))));
  if (is_plain && Backend::of(q).decode_attention(
                      {args, page_size, options.key_lengths, options.block_table, options.window,
                       scale, options.softcap, contiguous_as(sinks, DType::f32)})) {
    return args.rotated_q;
  }
  rotate_and_store(args);
  return attention(args.rotated_q.unsqueeze(1), cache.keys, cache.values,
                   {.scale = options.scale,
                    .causal = true,
                    .window_left = options.window - 1,
                    .softcap = options.softcap,
                    .sinks = sinks,
                    .key_lengths = options.key_lengths,
                    .block_table = options.block_table,
                    .k_scales = cache.key_scales,
                    .v_scales = cache.value_scales})
      .squeeze(1);
}

Tensor part_neighbours(const Tensor& x, std::int64_t turning) {
  return cat({x.slice(2, 0, turning, 2), x.slice(2, 1, turning, 2), x.slice(2, turning, x.size(2))},
             2);
}

std::pair<Tensor, Tensor> join_latents(const Latents& latents) {
  const auto& [absorbed_q, turning_q, kv, norm, positions, rotation, rotates_neighbours] = latents;
  const std::int64_t heads = absorbed_q.size(1);
  const std::int64_t rank = absorbed_q.size(2);
  // The one key turns as one more head.
  Tensor turning = cat({turning_q, kv.slice(1, rank, kv.size(1)).unsqueeze(1)}, 1);
  if (rotates_neighbours)
    turning = part_neighbours(turning, 2 * rotation.inverse_frequencies.size(-1));
  const Tensor rotated = fast::rotate(turning, positions, rotation);
  const Tensor latent = fast::normalize(kv.narrow(1, 0, rank), norm).unsqueeze(1);
  return {cat({absorbed_q, rotated.narrow(1, 0, heads)}, 2),
          cat({latent, rotated.narrow(1, heads, 1)}, 2)};
}

Tensor cache_latents(const Latents& latents, const CacheWrite& cache) {
  if (cache.key_scales.defined()) {
    const Tensor& kv = latents.kv;
    const Tensor keys = Tensor::empty({kv.size(0), 1, 1, kv.size(1)}, kv.dtype(), kv.device());
    Tensor q =
        cache_latents(latents, {.keys = keys, .rows = arange(kv.size(0), DType::i32, kv.device())});
    Codes{cache.keys, cache.key_scales}.store(keys, cache.rows);
    return q;
  }
  Arguments check("cache_latents");
  check_rotation(check, "q", latents.turning_q, latents.positions, latents.rotation);
  const Tensor& absorbed_q = latents.absorbed_q;
  const Tensor& frequencies = latents.rotation.inverse_frequencies;
  check("kv", latents.kv).dtype(absorbed_q.dtype());
  check("the cache", cache.keys).dtype(absorbed_q.dtype());
  const CacheLatentsArgs args{
      .latents = {with_dense_rows(absorbed_q),
                  with_dense_rows(latents.turning_q),
                  with_dense_rows(latents.kv),
                  checked_norm(check, absorbed_q, latents.norm),
                  latents.positions.contiguous(),
                  {frequencies.contiguous(), latents.rotation.magnitude},
                  latents.rotates_neighbours},
      .cache_rows = cache.rows.contiguous(),
      .cache = cache_rows_of(cache.keys),
      .q = Tensor::empty({absorbed_q.size(0), absorbed_q.size(1), latents.kv.size(1)},
                         absorbed_q.dtype(), absorbed_q.device())};
  const bool all_turn = 2 * frequencies.size(-1) == latents.turning_q.size(2);
  if (args.q.numel() == 0 || (all_turn && Backend::of(absorbed_q).cache_latents(args)))
    return args.q;
  const auto [q, keys] = join_latents(latents);
  store_rows(keys, args.cache_rows, args.cache);
  return q;
}

Tensor composed::rotate(const Tensor& x, const Tensor& positions, const Rotation& rotation) {
  const std::int64_t pairs = rotation.inverse_frequencies.size(-1);
  const Tensor angles = (positions.unsqueeze(1) * rotation.inverse_frequencies).unsqueeze(1);
  const Tensor cosine = cos(angles) * rotation.magnitude;
  const Tensor sine = sin(angles) * rotation.magnitude;
  const Tensor first = x.narrow(2, 0, pairs);
  const Tensor second = x.narrow(2, pairs, pairs);
  const Tensor rest = x.slice(2, 2 * pairs, x.size(2));
  return cat({first * cosine - second * sine, second * cosine + first * sine, rest}, 2)
      .to(x.dtype());
}

Tensor composed::rotate_and_cache(const Tensor& q, const Tensor& k, const Tensor& v,
                                  const Tensor& positions, const Rotation& rotation,
                                  const CacheWrite& cache, const HeadNorms* norms) {
  const auto rotated = [&](const Tensor& x, Norm HeadNorms::* norm) {
    const Tensor heads = norms == nullptr ? x
                         : is_across_heads(norms->q, q)
                             ? composed::normalize(x.flatten(1), norms->*norm).reshape(x.shape())
                             : composed::normalize(x.to(DType::f32), norms->*norm);
    return composed::rotate(heads, positions, rotation).to(x.dtype());
  };
  store_rows(rotated(k, &HeadNorms::k), cache.rows, cache_rows_of(cache.keys));
  store_rows(v, cache.rows, cache_rows_of(cache.values));
  return rotated(q, &HeadNorms::q);
}

}  // namespace wick

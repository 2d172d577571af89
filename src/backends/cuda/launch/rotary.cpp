#include <bit>

#include "backends/cuda/kernels/latents.cuh"
#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {

RotaryParams rotary_params(const RotaryArgs& args) {
  const bool normalized = args.q_norm != nullptr;
  const Norm q_norm = normalized ? *args.q_norm : Norm{};
  const Norm k_norm = normalized ? *args.k_norm : Norm{};
  const std::int64_t pairs = args.inverse_frequencies.size(-1);
  return {.q = heads_of(args.q),
          .k = heads_of(args.k),
          .v = heads_of(args.v),
          .positions = data_as<int>(args.positions),
          .inverse_frequencies = data_as<float>(args.inverse_frequencies),
          .frequency_stride = args.inverse_frequencies.dim() == 2 ? pairs : 0,
          .q_norm = {data_as<void>(q_norm.weight), q_norm.eps},
          .k_norm = {data_as<void>(k_norm.weight), k_norm.eps},
          .cache_rows = data_as<int>(args.cache_rows),
          .rotated_q = args.rotated_q.data(),
          .key_cache = args.key_cache.data(),
          .value_cache = args.value_cache.data(),
          .key_scales = data_as<void>(args.key_scales),
          .value_scales = data_as<void>(args.value_scales),
          .cache_size = args.key_cache.size(0),
          .heads = to_int(args.q.size(1), "the head count"),
          .kv_heads = to_int(args.k.size(1), "the head count"),
          .dim = to_int(args.q.size(2), "the head dim"),
          .pairs = static_cast<int>(pairs),
          .magnitude = args.magnitude};
}

bool rotate_and_cache(Context& context, const RotaryArgs& args) {
  constexpr int kMaxPairs = 4096;
  constexpr int kWidth = 8;
  const RotaryParams params = rotary_params(args);
  if (params.pairs > kMaxPairs) return false;
  const bool normalized = args.q_norm != nullptr;
  const int width =
      params.pairs % kWidth != 0
          ? 1
          : vector_width(kWidth, {args.q, args.k, args.v, args.key_cache, args.value_cache,
                                  normalized ? args.q_norm->weight : Tensor(),
                                  normalized ? args.k_norm->weight : Tensor()});
  const int lanes = std::min(
      kWarpSize, static_cast<int>(std::bit_ceil<unsigned>((params.dim - params.pairs) / width)));
  const std::int64_t threads = (params.heads + 2LL * params.kv_heads) * lanes;
  // In equal rounds.
  Launch shape = over_rows(args.q.size(0), threads, static_cast<int>(ceil_div(threads, kThreads)));
  shape.shared_bytes = 2 * params.pairs * int{sizeof(float)};
  context.launch({"rotary", fmt::format("RotateAndCache<{}, {}, {}, {}>", args.q.dtype(), width,
                                        lanes, normalized)},
                 shape, params);
  return true;
}

bool store_codes(Context& context, const StoreCodesArgs& args) {
  constexpr int kCodesAtOnce = 8;
  const auto& [values, rows, codes, scales] = args;
  if (!rows_are_aligned(codes, kCodesAtOnce)) return false;
  context.launch({"cache_codes", fmt::format("StoreCodes<{}, {}>", values.dtype(), codes.dtype())},
                 {.grid = {ceil_div(values.numel() / kCodesAtOnce, kThreads), 1, 1}},
                 StoreCodesParams{values.data(), data_as<int>(rows), codes.data(), scales.data(),
                                  values.size(0), values.size(1), codes.size(0)});
  return true;
}

bool cache_latents(Context& context, const CacheLatentsArgs& args) {
  const Latents& latents = args.latents;
  const Tensor kv = latents.kv.unsqueeze(1);
  const RotaryArgs rotary{.q = latents.turning_q,
                          .k = kv,
                          .v = kv,
                          .positions = latents.positions,
                          .inverse_frequencies = latents.rotation.inverse_frequencies,
                          .magnitude = latents.rotation.magnitude,
                          .q_norm = &latents.norm,
                          .k_norm = &latents.norm,
                          .cache_rows = args.cache_rows,
                          .key_cache = args.cache,
                          .value_cache = args.cache,
                          .rotated_q = args.q};
  const int width = vector_width(8, {latents.absorbed_q, kv, latents.norm.weight, args.cache});
  context.launch({"latents", fmt::format("CacheLatents<{}, {}>", args.q.dtype(), width)},
                 {.grid = {args.q.size(0), ceil_div(args.q.size(1) + 1, kThreads / kWarpSize), 1}},
                 LatentParams{rotary_params(rotary), heads_of(latents.absorbed_q),
                              to_int(latents.absorbed_q.size(2), "the latent's rank"),
                              latents.rotates_neighbours});
  return true;
}

}  // namespace wick::cuda::launch

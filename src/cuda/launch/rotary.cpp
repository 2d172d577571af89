#include "cuda/launch/common.h"

namespace wick::cuda::launch {

void rotate_and_cache(Context& context, const RotaryArgs& args) {
  const auto heads_of = [](const Tensor& x) {
    return HeadsRef{x.data(), x.stride(0), x.stride(1)};
  };
  const RotaryParams params{.q = heads_of(args.q),
                            .k = heads_of(args.k),
                            .v = heads_of(args.v),
                            .positions = data_as<int>(args.positions),
                            .inverse_frequencies = data_as<float>(args.inverse_frequencies),
                            .cache_rows = data_as<int>(args.cache_rows),
                            .rotated_q = args.rotated_q.data(),
                            .key_cache = args.key_cache.data(),
                            .value_cache = args.value_cache.data(),
                            .cache_size = args.key_cache.size(0),
                            .heads = to_int(args.q.size(1), "the head count"),
                            .kv_heads = to_int(args.k.size(1), "the head count"),
                            .dim = to_int(args.q.size(2), "the head dim"),
                            .pairs = static_cast<int>(args.inverse_frequencies.numel()),
                            .magnitude = args.magnitude};
  constexpr int kWidth = 4;
  const int width =
      params.pairs % kWidth != 0
          ? 1
          : vector_width(kWidth, {args.q, args.k, args.v, args.key_cache, args.value_cache});
  const std::int64_t items =
      (params.heads + 2LL * params.kv_heads) * (params.dim - params.pairs) / width;
  context.launch({"rotary", fmt::format("RotateAndCache<{}, {}>", args.q.dtype(), width)},
                 {.grid = {args.q.size(0), ceil_div(items, kThreads), 1}}, params);
}

}  // namespace wick::cuda::launch

#include <bit>

#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {

void argsort(Context& context, const ArgsortArgs& args) {
  const auto& [x, descending, indices] = args;
  constexpr std::int64_t kTile = SortParams::kTile;
  const auto padded = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(x.size(1)));
  const std::int64_t count = x.size(0) * padded;
  const Tensor entries =
      Tensor::empty({padded > kTile ? count : 0, SortParams::kEntryBytes}, DType::u8, x.device());
  SortParams params{.x = x.data(),
                    .entries = entries.data(),
                    .indices = data_as<i64>(indices),
                    .rows = x.size(0),
                    .n = x.size(1),
                    .padded = padded,
                    .k = indices.size(1),
                    .descending = descending};
  for (params.run = std::min(padded, kTile); params.run <= padded; params.run *= 2) {
    for (params.distance = params.run / 2; params.distance >= kTile; params.distance /= 2) {
      context.launch({"sort", "SortAcrossTiles"}, over_items(count / 2), params);
    }
    context.launch({"sort", fmt::format("SortTiles<{}>", x.dtype()), kTile / 2},
                   {.grid = {ceil_div(count, kTile), 1, 1}, .threads = kTile / 2}, params);
  }
}

}  // namespace wick::cuda::launch

#include "backends/cuda/launch/packed.h"
#include "core/block_formats.h"
#include "core/layout.h"

namespace wick::cuda::launch {
namespace {

/// A weight on the host passes through at most about this much of the GPU's memory.
constexpr std::int64_t kStagingBytes = std::int64_t{32} << 20;
constexpr int kWarps = 4;

std::int64_t band_bytes(const Tensor& weight) {
  return ceil_div(weight.size(-1), kTileColumns) * bytes_of_tile(weight.dtype());
}

PackedRef bands_of(const Tensor& weight, std::int64_t first_band, std::int64_t rows) {
  return {data_as<std::byte>(weight) + first_band * band_bytes(weight),
          to_int(rows, "a weight's height"), to_int(weight.size(-1), "a weight's width")};
}

template <typename Params>
void launch_over_tiles(Context& context, const std::string& type, std::int64_t bands,
                       std::int64_t columns, const Params& params) {
  const std::int64_t tiles = bands * ceil_div(columns, kTileColumns);
  context.launch({"packed/repack", type, kWarps * kWarpSize},
                 {.grid = {ceil_div(tiles, kWarps), 1, 1}, .threads = kWarps * kWarpSize}, params);
}

}  // namespace

int bytes_of_tile(DType dtype) {
  return with_block_format(dtype, [](auto format) { return TileLayout<decltype(format)>::kBytes; });
}

std::string tile_type(DType dtype) {
  return fmt::format("{}Tile<wick::blocks::{}>", has_grid(dtype) ? "Grid" : "Block", dtype);
}

std::int64_t packed_matrix_bytes(const Tensor& weight) {
  return ceil_div(weight.size(-2), kBandRows) * band_bytes(weight);
}

Tensor pack(Context& context, const Tensor& weight, Device device) {
  if (!is_quantized(weight.dtype())) return {};
  const std::int64_t matrices = weight.dim() == 3 ? weight.size(0) : 1;
  const std::int64_t rows = weight.size(-2);
  const std::int64_t bands = ceil_div(rows, kBandRows);
  Tensor packed =
      wrap_memory(context.allocate(matrices * packed_matrix_bytes(weight)), weight.shape(),
                  contiguous_strides(weight.shape()), weight.dtype(), device);
  TensorImpl::of(packed).storage->packed = true;
  if (weight.numel() == 0) return packed;

  const std::int64_t row_bytes = byte_size({weight.size(-1)}, weight.dtype());
  const std::int64_t slice =
      std::min(rows, round_up(ceil_div(kStagingBytes, row_bytes), kBandRows));
  const std::shared_ptr<void> staging =
      weight.device().is_cpu() ? context.allocate(slice * row_bytes) : nullptr;
  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (std::int64_t first = 0; first < rows; first += slice) {
      const std::int64_t count = std::min(slice, rows - first);
      void* source = data_as<std::byte>(weight) + (matrix * rows + first) * row_bytes;
      if (staging) context.gpu().upload(source, staging.get(), count * row_bytes);
      launch_over_tiles(context, fmt::format("Pack<{}>", tile_type(weight.dtype())),
                        ceil_div(count, kBandRows), weight.size(-1),
                        RepackParams{bands_of(packed, matrix * bands + first / kBandRows, count),
                                     staging ? staging.get() : source});
    }
  }
  // A graph packs anew at each replay.
  if (!context.is_recording()) freeze(packed);
  return packed;
}

void unpack(Context& context, const Tensor& weight, std::int64_t first_row, const Tensor& out) {
  launch_over_tiles(
      context, fmt::format("Unpack<{}, {}, {}>", tile_type(weight.dtype()), out.dtype(), kWarps),
      ceil_div(out.size(0), kBandRows), out.size(1),
      RepackParams{bands_of(weight, first_row / kBandRows, out.size(0)), out.data()});
}

void look_up(Context& context, const Tensor& table, const Tensor& index, const Tensor& out) {
  launch_over_tiles(
      context,
      fmt::format("Lookup<{}, {}, {}>", tile_type(table.dtype()), index.dtype(), out.dtype()),
      index.numel(), table.size(1),
      LookupParams{bands_of(table, 0, table.size(0)), index.data(), out.data(), index.numel(),
                   context.index_fault()});
}

}  // namespace wick::cuda::launch

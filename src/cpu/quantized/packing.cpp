#include "cpu/quantized/packing.h"

#include <cstring>

#include "core/block_formats.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "cpu/memory.h"
#include "cpu/thread_pool.h"

namespace wick::cpu {
namespace {

using blocks::Byte;

TileLayout layout_of(DType dtype) {
  return with_block_format(dtype, []<typename Format>(Format) { return tile_layout<Format>(); });
}

Index panel_bytes(const Tensor& weight) {
  return byte_size({kPanelRows, weight.size(-1)}, weight.dtype());
}

template <int kBytes>
void gather_pieces(const Byte* first, Index stride, Index count, Byte* out) {
  for (Index i = 0; i < count; ++i) std::memcpy(out + i * kBytes, first + i * stride, kBytes);
}

void pack_panel(const TileLayout& layout, Rows<const Byte> source, Index rows, Byte* tile) {
  if (rows < kPanelRows) std::memset(tile, 0, kPanelRows * source.stride);
  for (const Byte* block = source[0]; block < source[1]; block += layout.block_bytes) {
    for (int byte = 0; byte < layout.block_bytes; byte += layout.piece_bytes(byte)) {
      const int size = layout.piece_bytes(byte);
      const auto gather = size == 1   ? gather_pieces<1>
                          : size == 2 ? gather_pieces<2>
                                      : gather_pieces<kWordBytes>;
      gather(block + byte, source.stride, rows, tile + layout.piece_at(byte));
    }
    tile += layout.tile_bytes();
  }
}

}  // namespace

Tensor pack(const Tensor& weight) {
  if (!is_quantized(weight.dtype())) return weight;
  const Index rows = weight.size(-2);
  const Index per_matrix = ceil_div(rows, kPanelRows);
  const Index count = (weight.dim() == 3 ? weight.size(0) : 1) * per_matrix;
  Tensor packed = wrap_memory(allocate(count * panel_bytes(weight)), weight.shape(),
                              contiguous_strides(weight.shape()), weight.dtype(), Device::cpu());
  const Panels panels(packed);
  const TileLayout layout = layout_of(weight.dtype());
  const Rows<const Byte> source{data_as<const Byte>(weight), panels.bytes_each / kPanelRows};
  parallel_for(count, panels.bytes_each, [&](Index begin, Index end) {
    for (Index panel = begin; panel < end; ++panel) {
      const Index row = panel % per_matrix * kPanelRows;
      pack_panel(layout, source.from(panel / per_matrix * rows + row),
                 std::min<Index>(kPanelRows, rows - row), panels[panel]);
    }
  });
  freeze(packed);
  TensorImpl::of(packed).storage->packed = true;
  return packed;
}

Tensor expert_of(const Tensor& experts, Index expert) {
  if (!is_packed(experts)) return experts.select(0, expert);
  const Panels panels(experts);
  const Shape shape = {experts.size(1), experts.size(2)};
  return TensorImpl::make({TensorImpl::of(experts).storage,
                           reinterpret_cast<std::byte*>(panels[expert * panels.count]), shape,
                           contiguous_strides(shape), experts.dtype()});
}

Panels::Panels(const Tensor& packed)
    : dtype(packed.dtype()),
      data(data_as<Byte>(packed)),
      rows(packed.size(-2)),
      count(ceil_div(rows, kPanelRows)),
      bytes_each(panel_bytes(packed)) {}

void Panels::unpack_row(Index row, Byte* out) const {
  const TileLayout layout = layout_of(dtype);
  const Index panel = row / kPanelRows;
  for (const Byte* tile = (*this)[panel]; tile < (*this)[panel + 1]; tile += layout.tile_bytes()) {
    for (int byte = 0; byte < layout.block_bytes; byte += layout.piece_bytes(byte)) {
      const int size = layout.piece_bytes(byte);
      std::memcpy(out + byte, tile + layout.piece_at(byte) + row % kPanelRows * size, size);
    }
    out += layout.block_bytes;
  }
}

}  // namespace wick::cpu

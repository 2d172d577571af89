#include "backends/cpu/quantized/packing.h"

#include <cstring>

#include "backends/cpu/memory.h"
#include "backends/cpu/thread_pool.h"
#include "core/block_formats.h"
#include "core/files.h"
#include "core/layout.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

using blocks::Byte;

/// About as much of a weight is in memory twice while it is packed.
constexpr Index kSlabBytes = Index{8} << 20;

template <int kBytes>
void gather_pieces(const Byte* first, Index stride, Index count, Byte* out) {
  for (Index i = 0; i < count; ++i) std::memcpy(out + i * kBytes, first + i * stride, kBytes);
  std::fill(out + count * kBytes, out + Index{kPanelRows} * kBytes, 0);
}

void pack_matrix(const Byte* source, Index row_bytes, bool release, const Panels& panels) {
  const Index panel_bytes = kPanelRows * row_bytes;
  const Index slab = ceil_div(kSlabBytes, panel_bytes);
  for (Index first = 0; first < panels.count(); first += slab) {
    const Index count = std::min(slab, panels.count() - first);
    parallel_for(count, panel_bytes, [&](Index begin, Index end) {
      for (Index panel = begin; panel < end; ++panel) panels.write_panel(first + panel, source);
    });
    const Index end = std::min((first + count) * panel_bytes, panels.rows() * row_bytes);
    if (release) {
      MappedFile::release(std::as_bytes(std::span(source + first * panel_bytes, source + end)));
    }
  }
}

}  // namespace

Index packed_matrix_bytes(const Tensor& weight) {
  return byte_size({round_up(weight.size(-2), kPanelRows), weight.size(-1)}, weight.dtype());
}

Tensor pack(const Tensor& weight) {
  const Index matrices = weight.dim() == 3 ? weight.size(0) : 1;
  Tensor packed =
      wrap_memory(allocate_in_huge_pages(matrices * packed_matrix_bytes(weight)), weight.shape(),
                  contiguous_strides(weight.shape()), weight.dtype(), Device::cpu());
  freeze(packed);
  TensorImpl::of(packed).storage->packed = true;

  const Index row_bytes = byte_size({weight.size(-1)}, weight.dtype());
  for (Index i = 0; row_bytes > 0 && i < matrices; ++i) {
    pack_matrix(data_as<const Byte>(weight) + i * weight.size(-2) * row_bytes, row_bytes,
                is_frozen(weight), Panels(expert_of(packed, i)));
  }
  return packed;
}

Panels::Panels(const Tensor& packed)
    : dtype_(packed.dtype()),
      layout_(
          with_block_format(dtype_, []<typename Format>(Format) { return tile_layout<Format>(); })),
      data_(data_as<Byte>(packed)),
      rows_(packed.size(0)),
      count_(ceil_div(rows_, kPanelRows)),
      tiles_each_(packed.size(1) / block_size(dtype_)) {}

void Panels::write_panel(Index panel, const Byte* matrix) const {
  const Index row_bytes = tiles_each_ * layout_.block_bytes;
  const Index rows = std::min<Index>(kPanelRows, rows_ - panel * kPanelRows);
  const Byte* from = matrix + panel * kPanelRows * row_bytes;
  for (Index index = 0; index < tiles_each_; ++index, from += layout_.block_bytes) {
    const PanelTile to = tile(panel, index);
    for (int byte = 0; byte < layout_.block_bytes;) {
      const TileLayout::Piece piece = layout_.piece(byte);
      const auto gather = piece.size == 1   ? gather_pieces<1>
                          : piece.size == 2 ? gather_pieces<2>
                                            : gather_pieces<kWordBytes>;
      gather(from + byte, row_bytes, rows, to.shares[piece.plane] + piece.at);
      byte += piece.size;
    }
  }
}

void Panels::read_row(Index row, Byte* out) const {
  for (Index index = 0; index < tiles_each_; ++index, out += layout_.block_bytes) {
    const PanelTile from = tile(row / kPanelRows, index);
    for (int byte = 0; byte < layout_.block_bytes;) {
      const auto [plane, at, size, within] = layout_.piece(byte);
      std::memcpy(out + byte, from.shares[plane] + at + row % kPanelRows * size, size);
      byte += size;
    }
  }
}

}  // namespace wick::cpu

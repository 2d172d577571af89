#include "backends/cpu/quantized/packing.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/memory.h"
#include "backends/cpu/thread_pool.h"
#include "core/backend.h"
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

TileLayout layout_of(DType dtype) {
  return with_block_format(dtype, []<typename Format>(Format) { return tile_layout<Format>(); });
}

/// Pieces of one size that follow each other in a plane, and are evenly spaced in a block.
struct PieceRun {
  TileLayout::Piece first;
  int byte, count, spacing;
};

std::vector<PieceRun> runs_of(const TileLayout& layout) {
  std::vector<PieceRun> runs;
  for (int byte = 0; byte < layout.block_bytes; byte += layout.piece(byte).size) {
    const TileLayout::Piece piece = layout.piece(byte);
    const auto run = std::ranges::find_if(runs, [&](const PieceRun& other) {
      return other.first.plane == piece.plane && other.byte + other.count * other.spacing == byte;
    });
    if (run != runs.end()) {
      ++run->count;
    } else {
      runs.push_back(
          {piece, byte, 1, piece.plane == kWordPlanes ? piece.size : kWordPlanes * kWordBytes});
    }
  }
  return runs;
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

Tensor send_unpacked(const Tensor& packed, Device target) {
  Backend& backend = Backend::of(target);
  const Index matrices = packed.dim() == 3 ? packed.size(0) : 1;
  const Index matrix_bytes = packed_matrix_bytes(packed);
  const Tensor sent = Tensor::empty({matrices * matrix_bytes}, DType::u8, target);
  if (!backend.is_preparing()) backend.upload(packed.data(), sent.data(), sent.numel());

  const TileLayout layout = layout_of(packed.dtype());
  const Index rows = packed.size(-2);
  const Index tiles = packed.size(-1) / block_size(packed.dtype());
  const Index row_bytes = tiles * layout.block_bytes;
  Tensor plain = Tensor::empty(packed.shape(), packed.dtype(), target);
  const Tensor bytes = reinterpret(plain, DType::u8);
  for (const PieceRun& run : runs_of(layout)) {
    const Index size = run.first.size;
    const Index share = layout.share_bytes(run.first.plane);
    Index start = run.first.at;
    for (int plane = 0; plane < run.first.plane; ++plane)
      start += ceil_div(rows, kPanelRows) * tiles * layout.share_bytes(plane);
    const auto copy_panels = [&](Index first, Index panels, Index rows_each) {
      if (panels * rows_each == 0) return;
      const Shape shape{matrices, panels, rows_each, tiles, run.count, size};
      backend.copy(
          {as_strided(sent, shape, {matrix_bytes, tiles * share, size, share, kPanelRows * size, 1},
                      start + first * tiles * share),
           as_strided(bytes, shape,
                      {rows * row_bytes, kPanelRows * row_bytes, row_bytes, layout.block_bytes,
                       run.spacing, 1},
                      run.byte + first * kPanelRows * row_bytes)});
    };
    copy_panels(0, rows / kPanelRows, kPanelRows);
    copy_panels(rows / kPanelRows, 1, rows % kPanelRows);
  }
  return plain;
}

Panels::Panels(const Tensor& packed)
    : dtype_(packed.dtype()),
      layout_(layout_of(dtype_)),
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

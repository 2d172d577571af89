#include "backends/cpu/patch.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/gemm.h"

namespace wick::cpu {
namespace {

/// A tile's sums, for a block of channels, stay in the L2 cache.
constexpr Index kMaxTileWindows = 256;

/// The size of the fewest equal parts that are no larger than `most`.
Index even_part(Index total, Index most) { return ceil_div(total, ceil_div(total, most)); }

}  // namespace

Tiling::Tiling(Index height, Index width)
    : height_(height),
      width_(width),
      rows_(even_part(height, std::max<Index>(kMaxTileWindows / width, 1))),
      columns_(even_part(width, kMaxTileWindows)),
      across_(ceil_div(width, columns_)),
      count_(across_ * ceil_div(height, rows_)) {}

Tiling::Tile Tiling::operator[](Index index) const {
  const Index row = index / across_ * rows_;
  const Index column = index % across_ * columns_;
  return {row, column, std::min(rows_, height_ - row), std::min(columns_, width_ - column)};
}

Patch::Axis::Axis(const Window& along, Index window_count) : window(along), windows(window_count) {
  const Index spanned = (windows - 1) * window.stride + window.span();
  size = std::min<Index>(spanned, windows * window.size);
  is_by_tap = size < spanned;
  window_step = is_by_tap ? 1 : window.stride;
  tap_step = is_by_tap ? windows : window.dilation;
}

std::vector<Patch::Axis::Run> Patch::Axis::runs(Index first_window, Index side) const {
  const Index length = is_by_tap ? windows : size;
  const Index step = is_by_tap ? window.stride : 1;
  std::vector<Run> inside;
  for (Index tap = 0; tap * length < size; ++tap) {
    const Index start = window.start(first_window) + tap * window.dilation;
    const Index begin = start < 0 ? ceil_div(-start, step) : 0;
    const Index end = start < side ? std::min(length, ceil_div(side - start, step)) : 0;
    if (begin >= end) continue;
    inside.push_back({start + begin * step, step, tap * length + begin, end - begin});
  }
  return inside;
}

Patch::Patch(const Window& rows, const Window& columns, const Tiling::Tile& tile, Index channels)
    : rows_(rows, tile.rows),
      columns_(columns, tile.columns),
      channels_(channels),
      memory_(channels * rows_.size * columns_.size) {
  for (Index i = 0; i < tile.rows; ++i) {
    for (Index j = 0; j < tile.columns; ++j) {
      windows_.push_back(i * rows_.window_step * columns_.size + j * columns_.window_step);
    }
  }
  taps_.reserve(channels * rows.size * columns.size);
  for (Index channel = 0; channel < channels; ++channel) {
    for (Index i = 0; i < rows.size; ++i) {
      const Index row = channel * rows_.size + i * rows_.tap_step;
      for (Index j = 0; j < columns.size; ++j) {
        taps_.push_back(row * columns_.size + j * columns_.tap_step);
      }
    }
  }
}

void Patch::load(const Tensor& images, Index image, Index first_channel, const Tiling::Tile& tile) {
  const Index height = images.size(2);
  const Index width = images.size(3);
  const Index first_plane = image * images.size(1) + first_channel;
  const Rows<float> copy{memory_.data(), columns_.size};
  // Under the same tile, every image has its padding in the same places.
  if (std::exchange(padded_for_, tile) != tile) {
    kernels().fill(0, channels_ * rows_.size * columns_.size, copy.data);
  }
  const std::vector<Axis::Run> across = columns_.runs(tile.column, width);
  for (const Axis::Run& rows : rows_.runs(tile.row, height)) {
    for (const Axis::Run& columns : across) {
      Matrix block{Elements(images, columns.step), rows.step * width, rows.count, columns.count};
      const Elements corner = block.elements + (rows.source * width + columns.source);
      for (Index channel = 0; channel < channels_; ++channel) {
        block.elements = corner + (first_plane + channel) * height * width;
        pack(block, copy.from(channel * rows_.size + rows.target, columns.target));
      }
    }
  }
}

}  // namespace wick::cpu

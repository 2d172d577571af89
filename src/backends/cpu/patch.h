#pragma once

#include <vector>

#include "backends/cpu/elements.h"
#include "core/window.h"

// A convolution is a product whose one factor has a row for each window. That matrix is never
// built: its elements are read, through two tables of offsets, from a padded f32 copy of the part
// of the image that a tile of windows covers.
namespace wick::cpu {

/// Cuts a plane of windows into tiles, each of which is a run in row-major order.
class Tiling {
 public:
  struct Tile {
    Index row, column, rows, columns;

    Index size() const { return rows * columns; }
    bool operator==(const Tile&) const = default;
  };

  Tiling(Index height, Index width);

  Index count() const { return count_; }
  /// The first is the largest.
  Tile operator[](Index index) const;

 private:
  Index height_, width_;
  Index rows_, columns_;
  Index across_, count_;
};

class Patch {
 public:
  /// Of `channels` under a tile as large as `tile`.
  Patch(const Window& rows, const Window& columns, const Tiling::Tile& tile, Index channels);

  /// Copies from contiguous [batch, channels, height, width].
  void load(const Tensor& images, Index image, Index first_channel, const Tiling::Tile& tile);

  /// What a tap sees in a window is data()[windows[i] + taps[j]].
  const float* data() const { return memory_.data(); }
  Offsets windows(Index count) const { return Offsets(windows_).first(count); }
  /// In the order of a filter's elements.
  Offsets taps(Index count) const { return Offsets(taps_).first(count); }

 private:
  /// One dimension of the copy. It holds all that the windows span, or, if they leave so many gaps
  /// that this is shorter, what each tap sees.
  struct Axis {
    /// `count` elements of the image, `step` apart, and where they go.
    struct Run {
      Index source, step, target, count;
    };

    Axis(const Window& along, Index window_count);
    std::vector<Run> runs(Index first_window, Index side) const;

    Window window;
    Index windows, size;
    bool is_by_tap;
    Index window_step, tap_step;
  };

  Axis rows_, columns_;
  Index channels_;
  Scratch memory_;
  Tiling::Tile padded_for_{};
  std::vector<Index> windows_, taps_;
};

}  // namespace wick::cpu

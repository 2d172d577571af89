#pragma once

#include <functional>
#include <span>

namespace wick {

/// A stretch of one channel. It lasts until the next is asked for, and is empty only at the end.
struct MonoBlock {
  std::span<const float> samples;
  int rate = 0;
};

/// Fills the buffer, unless the recording ends, and says how many samples it wrote.
using SampleReader = std::function<std::size_t(std::span<float>)>;

/// The blocks at one rate. Those that have it already pass unchanged, and need no FFmpeg.
SampleReader resampled(std::function<MonoBlock()> next_block, int rate);

}  // namespace wick

#pragma once

// Which elements a sliding window covers. The CPU and CUDA kernels both compile this file, so it
// includes nothing.
namespace wick {

/// Along one dimension, tap t of window i lies at start(i) + t × dilation.
struct Window {
  long long size = 1, stride = 1, padding = 0, dilation = 1;

  constexpr long long start(long long index) const { return index * stride - padding; }
  /// From the first tap to the last.
  constexpr long long span() const { return (size - 1) * dilation + 1; }
};

struct Interval {
  long long begin, end;

  constexpr long long size() const { return end - begin; }
  constexpr Interval below(long long limit) const { return {begin, end < limit ? end : limit}; }
};

/// One dimension of a pooling.
struct PoolAxis {
  Window window;
  /// The windows divide the inputs evenly instead.
  bool is_adaptive = false;
  /// An average counts the padding as zeros.
  bool counts_padding = false;
  long long inputs = 1, outputs = 1;

  /// The inputs in a window, `window.dilation` apart.
  constexpr Interval inputs_of(long long output) const {
    if (is_adaptive) return share(output, outputs, inputs);
    const long long start = window.start(output);
    const long long outside = start < 0 ? (window.dilation - 1 - start) / window.dilation : 0;
    return Interval{start + outside * window.dilation, start + window.span()}.below(inputs);
  }

  /// The windows that reach over an input.
  constexpr Interval outputs_of(long long input) const {
    if (is_adaptive) return share(input, inputs, outputs);
    const long long place = input + window.padding;
    const long long first = place < window.span() ? 0 : (place - window.span()) / window.stride + 1;
    return Interval{first, place / window.stride + 1}.below(outputs);
  }

  constexpr long long divisor(long long output) const {
    if (!counts_padding) return inputs_of(output).size();
    const long long start = window.start(output);
    return Interval{start, start + window.size}.below(inputs + window.padding).size();
  }

 private:
  /// What one of `parts` equal parts of `total` elements touches.
  static constexpr Interval share(long long part, long long parts, long long total) {
    return {part * total / parts, ((part + 1) * total + parts - 1) / parts};
  }
};

}  // namespace wick

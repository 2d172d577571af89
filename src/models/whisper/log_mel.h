#pragma once

#include <cstdint>

#include "wick/tensor.h"

namespace wick::whisper {

/// The spectrogram that Whisper hears. Its Fourier transform is one matrix product, on the model's
/// device.
class LogMel {
 public:
  LogMel(std::int64_t bins, Device device);

  /// From f32 [kWindowSamples] to f32 [kFrames, bins].
  Tensor operator()(const Tensor& samples) const;

 private:
  /// The windowed cosines of each frequency, and then the sines.
  Tensor waves_;
  Tensor filters_;
};

}  // namespace wick::whisper

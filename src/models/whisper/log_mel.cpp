#include "models/whisper/log_mel.h"

#include <cmath>
#include <numbers>

#include "models/whisper/config.h"
#include "wick/ops.h"

namespace wick::whisper {
namespace {

constexpr std::int64_t kFrameSamples = 400;
constexpr std::int64_t kHop = kWindowSamples / kFrames;
constexpr std::int64_t kFrequencies = kFrameSamples / 2 + 1;

Tensor make_waves() {
  const Tensor phases = arange(kFrameSamples, DType::f64) * (2 * std::numbers::pi / kFrameSamples);
  const Tensor hann = 0.5 - 0.5 * cos(phases);
  const Tensor angles = arange(kFrequencies, DType::f64).unsqueeze(1) * phases;
  return cat({cos(angles), sin(angles)}) * hann;
}

/// Triangles of equal area, evenly spaced on Slaney's scale: linear up to 1 kHz, then logarithmic.
Tensor make_filters(std::int64_t bins) {
  constexpr double kKneeHertz = 1000;
  constexpr double kKneeMel = 15;
  constexpr double kHighestHertz = kSampleRate / 2.0;
  const double log_step = std::log(6.4) / 27;
  const Tensor mels =
      linspace(0, kKneeMel + std::log(kHighestHertz / kKneeHertz) / log_step, bins + 2, DType::f64);
  const Tensor corners = where(lt(mels, kKneeMel), mels * (kKneeHertz / kKneeMel),
                               kKneeHertz * exp((mels - kKneeMel) * log_step))
                             .unsqueeze(1);
  const Tensor low = corners.narrow(0, 0, bins);
  const Tensor peak = corners.narrow(0, 1, bins);
  const Tensor high = corners.narrow(0, 2, bins);
  const Tensor hertz = linspace(0, kHighestHertz, kFrequencies, DType::f64);
  return relu(minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))) * 2 /
         (high - low);
}

}  // namespace

LogMel::LogMel(std::int64_t bins, Device device)
    : waves_(make_waves().to(DType::f32).to(device)),
      filters_(make_filters(bins).to(DType::f32).to(device)) {}

Tensor LogMel::operator()(const Tensor& samples) const {
  constexpr double kDecades = 8;
  // A frame is centred on its hop, and spans two and a half of them.
  constexpr std::int64_t kMargin = kFrameSamples / 2;
  const Tensor hops = pad(samples.view({1, 1, -1}), {kMargin, 2 * kHop - kMargin}, PadMode::reflect)
                          .view({-1, kHop});
  const Tensor frames = cat({hops.narrow(0, 0, kFrames), hops.narrow(0, 1, kFrames),
                             hops.narrow(0, 2, kFrames).narrow(1, 0, kFrameSamples - 2 * kHop)},
                            1);
  const Tensor amplitudes = linear(frames, waves_);
  const Tensors squares = chunk(amplitudes * amplitudes, 2, 1);
  const Tensor levels =
      log(maximum(linear(squares[0] + squares[1], filters_), 1e-10)) / std::numbers::ln10;
  return (maximum(levels, amax(levels) - kDecades) + 4) / 4;
}

}  // namespace wick::whisper

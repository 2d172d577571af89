#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "io/resampling.h"

namespace wick {

/// A recording as one channel at the rate that was asked for, read once from start to end.
struct AudioStream {
  SampleReader read;
  /// For some files only an estimate, which gets better as more is read.
  std::function<double()> seconds;
  /// `read` passes over damage. This gives a message about the first, or nothing.
  std::function<std::string()> damage = [] { return std::string(); };
};

// These throw if the file is empty or holds no audio that can be decoded.

AudioStream open_audio(const std::filesystem::path& path, int rate);
/// The bytes of a file. They outlive the stream, and `name` stands for them in messages.
AudioStream open_audio_bytes(std::string_view bytes, std::string name, int rate);

/// The samples outlive the stream.
AudioStream open_samples(std::span<const float> samples, int their_rate, int rate);

/// Throws now what the first file would if FFmpeg is not installed.
void require_audio_libraries();

}  // namespace wick

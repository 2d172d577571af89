#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

namespace wick {

/// A recording, read once from start to end, with its channels averaged.
struct AudioStream {
  static constexpr int kLowestRate = 1000;
  static constexpr int kHighestRate = 1'000'000;

  /// Fills the buffer, unless the recording ends, and says how many samples it wrote.
  std::function<std::size_t(std::span<float>)> read;
  /// Samples in a second.
  int rate = 0;
  /// For some MP3 files, only an estimate.
  double seconds = 0;
};

// These take what libsndfile does, such as WAV, FLAC, Ogg and MP3. They throw if it is empty, cut
// short or no audio, and `read` throws where it finds damage.

AudioStream open_audio(const std::filesystem::path& path);
/// The bytes of a file. They outlive the stream, and `name` stands for them in errors.
AudioStream open_audio_bytes(std::string_view bytes, std::string name);

}  // namespace wick

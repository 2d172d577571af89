#include "io/audio_file.h"

#include <algorithm>
#include <memory>

#include "core/fail.h"
#include "core/file_watch.h"
#include "core/files.h"
#include "formats/json.h"
#include "io/audio_decoder.h"
#include "io/audio_limits.h"
#include "io/audio_mixer.h"

namespace wick {
namespace {

struct DecodedFile {
  DecodedFile(std::string_view bytes, std::string name, std::shared_ptr<MappedFile> mapping)
      : file(std::move(mapping)), watch(bytes.data()), decoder(bytes, std::move(name)) {}

  MonoBlock next_block() {
    const bool has_more = decoder.read(block);
    watch.check_readable();
    if (!has_more) return {};
    return {mixer.mix(block.channels, block.rate), block.rate};
  }

  /// Null if the caller keeps the bytes.
  std::shared_ptr<MappedFile> file;
  FileWatch watch;
  AudioDecoder decoder;
  AudioBlock block;
  AudioMixer mixer;
};

AudioStream open_recording(std::string_view bytes, std::string name, int rate,
                           std::shared_ptr<MappedFile> file) {
  if (bytes.empty()) fail("{}: the file is empty", name);
  refuse_lfs_pointer(bytes, name);
  const auto recording = std::make_shared<DecodedFile>(bytes, std::move(name), std::move(file));
  return {resampled(std::bind_front(&DecodedFile::next_block, recording), rate),
          [recording] { return recording->decoder.expected_seconds(); },
          [recording] { return recording->decoder.damage(); }};
}

}  // namespace

AudioStream open_audio_bytes(std::string_view bytes, std::string name, int rate) {
  return open_recording(bytes, std::move(name), rate, nullptr);
}

AudioStream open_audio(const std::filesystem::path& path, int rate) {
  auto file = MappedFile::watched(path);
  const std::string_view bytes(reinterpret_cast<const char*>(file->bytes().data()),
                               file->bytes().size());
  return open_recording(bytes, to_string(path), rate, std::move(file));
}

AudioStream open_samples(std::span<const float> samples, int their_rate, int rate) {
  check_sample_rate(their_rate, "transcribe");
  if (!is_all_sound(samples)) {
    fail("transcribe: the audio has samples that are not numbers between about -1 and 1");
  }
  const auto next_second = [rest = samples, their_rate]() mutable {
    const std::span second = rest.first(std::min<std::size_t>(rest.size(), their_rate));
    rest = rest.subspan(second.size());
    return MonoBlock{second, their_rate};
  };
  const double seconds = static_cast<double>(samples.size()) / their_rate;
  return {resampled(next_second, rate), [seconds] { return seconds; }};
}

void require_audio_libraries() { ffmpeg::api(); }

}  // namespace wick

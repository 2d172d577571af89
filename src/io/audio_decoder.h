#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/audio_demuxer.h"

namespace wick {

/// A stretch of sound with one rate.
struct AudioBlock {
  int rate = 0;
  std::vector<std::vector<float>> channels;
};

/// Decodes all that can be of a file, and of any that were joined to it, and keeps account of what
/// cannot.
class AudioDecoder {
 public:
  /// The bytes outlive this. Throws if they hold no audio at all.
  AudioDecoder(std::string_view bytes, std::string name);

  /// About a second. False at the end.
  bool read(AudioBlock& block);
  /// An estimate, which gets better as more is read.
  double expected_seconds() const;
  /// A message about the first damage so far, or nothing.
  const std::string& damage() const { return damage_; }

 private:
  /// One of the files that may have been joined.
  struct Part {
    Part(std::string_view bytes, const std::string& name, double start_time)
        : demuxer(bytes, name), start(start_time) {}

    AudioDemuxer demuxer;
    ffmpeg::Owned<AVCodecContext> codec;
    double start;
    /// How far the container's clock is ahead of what has been heard of this part.
    double clock_lead = 0;
    /// Faults since the last frame. One alone may be where the file was cut.
    int faults = 0;
    /// When bytes were first passed over that should not be there even in a cut file.
    std::optional<double> first_gap;
    /// Whether an MP3's tag is being passed over.
    bool is_in_tag = false;
  };

  void advance();
  bool next_frame();
  bool feed_codec();
  void open_codec();
  void inspect_mp3(const AVPacket& packet);
  void note_faults(int count);
  bool accept_frame();
  void note_pause();
  void check_end();
  bool open_next_part();
  void note_damage(double seconds);

  std::string name_;
  std::optional<Part> part_;
  ffmpeg::Owned<AVFrame> frame_;
  /// Whether `frame_` is yet to be read.
  bool has_frame_ = false;
  /// The samples of silence that come before it.
  std::size_t pause_ = 0;
  /// Of all that has been decoded, and of the pauses among that.
  double seconds_ = 0;
  double paused_seconds_ = 0;
  int rate_ = 0;
  int rate_changes_ = 0;
  std::string damage_;
};

}  // namespace wick

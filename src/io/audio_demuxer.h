#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/ffmpeg.h"

namespace wick {

/// The packets of a file's audio track. FFmpeg sees these bytes, and can open nothing else.
class AudioDemuxer {
 public:
  /// What the length in a header is worth.
  enum class Length : std::uint8_t {
    /// There is none, or it is a guess.
    unstated,
    /// Programs write it before the audio, and files of the kind are often cut.
    advisory,
    /// A file that falls short of it is damaged.
    binding,
  };
  struct Container;

  /// The bytes outlive this, and `name` stands for them in messages.
  AudioDemuxer(std::string_view bytes, const std::string& name);
  AudioDemuxer(const AudioDemuxer&) = delete;
  AudioDemuxer& operator=(const AudioDemuxer&) = delete;

  /// Null at the end. The packet lasts until the next call.
  const AVPacket* read();
  /// Whether the last `read` passed over bytes that made no sense.
  bool has_skipped() const { return has_skipped_; }
  /// Whether the bytes ended when more were wanted.
  bool has_run_out() const { return has_run_out_; }

  /// Null until a packet has been read, if only packets show what tracks there are.
  const AVStream* track() const { return track_; }
  bool is_a(std::string_view container) const;
  Length length() const;
  /// 0 if the header gives none.
  double stated_seconds() const;
  bool has_video() const;
  /// When a player would play what has this timestamp. Nothing unless the container keeps pauses.
  std::optional<double> seconds_at(std::int64_t timestamp) const;
  /// Of the bytes, from 0 to 1.
  double share_read() const;
  /// After the end: the next of several files that were joined, or nothing.
  std::string_view next_file() const;

 private:
  static int read_bytes(void* self, std::uint8_t* buffer, int count);
  static std::int64_t seek_bytes(void* self, std::int64_t offset, int from);
  void open(const std::string& name);
  void restart_io();
  void stop_before_next_file(std::int64_t count);
  void choose_track();
  void note_packet();
  void check_wav_size(const std::string& name);
  std::int64_t position() const;
  std::string_view signature() const;

  std::string_view bytes_;
  /// Those that FFmpeg may see: all, until another file is found among them.
  std::int64_t size_;
  std::int64_t place_ = 0;
  std::int64_t unreleased_ = 0;
  const Container* container_ = nullptr;
  ffmpeg::Owned<AVIOContext> io_;
  ffmpeg::Owned<AVFormatContext> format_;
  ffmpeg::Owned<AVPacket> packet_;
  const AVStream* track_ = nullptr;
  /// Where the latest packet ends in the file.
  std::int64_t packets_end_ = 1;
  std::int64_t packets_ = 0;
  /// When the next one is due, in seconds.
  std::optional<double> next_time_;
  bool has_skipped_ = false;
  bool has_run_out_ = false;
};

}  // namespace wick

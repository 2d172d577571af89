#include "io/audio_decoder.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>

#include "core/fail.h"
#include "io/audio_limits.h"
#include "io/sample_loops.h"

namespace wick {
namespace {

/// Counted as two, a fault is more than the broken last packet of a cut file.
constexpr int kCertainFault = 2;

std::size_t count_channels(const AVFrame& frame) {
#if WICK_FFMPEG_HAS_LAYOUTS
  return frame.ch_layout.nb_channels;
#else
  return frame.channels;
#endif
}

template <typename Sample>
void append_as(const AVFrame& frame, bool is_planar, AudioBlock& block) {
  constexpr bool kIsUnsigned = std::is_unsigned_v<Sample>;
  constexpr float kZero = kIsUnsigned ? 128 : 0;
  constexpr float kScale =
      std::is_integral_v<Sample> ? 1.0F / static_cast<float>(1ULL << (8 * sizeof(Sample) - 1)) : 1;
  const auto plane = [&](std::size_t index) {
    return [from = reinterpret_cast<const Sample*>(frame.extended_data[index])](std::size_t i) {
      return (static_cast<float>(from[i]) - kZero) * kScale;
    };
  };
  const auto room_in = [&](std::size_t channel) {
    std::vector<float>& samples = block.channels[channel];
    samples.resize(samples.size() + frame.nb_samples);
    return std::span(samples).last(frame.nb_samples);
  };
  const std::size_t count = block.channels.size();
  if (!is_planar && count == 2) return deal_samples(room_in(0), room_in(1), plane(0));
  for (std::size_t channel = 0; channel < count; ++channel) {
    if (is_planar || count == 1) {
      fill_samples(room_in(channel), plane(channel));
    } else {
      fill_samples(room_in(channel),
                   [=, all = plane(0)](std::size_t i) { return all(i * count + channel); });
    }
  }
}

void append_frame(const AVFrame& frame, AudioBlock& block) {
  const auto format = static_cast<AVSampleFormat>(frame.format);
  const AVSampleFormat packed = ffmpeg::api().av_get_packed_sample_fmt(format);
  const bool is_planar = packed != format;
  switch (packed) {
    case AV_SAMPLE_FMT_U8: return append_as<std::uint8_t>(frame, is_planar, block);
    case AV_SAMPLE_FMT_S16: return append_as<std::int16_t>(frame, is_planar, block);
    case AV_SAMPLE_FMT_S32: return append_as<std::int32_t>(frame, is_planar, block);
    case AV_SAMPLE_FMT_S64: return append_as<std::int64_t>(frame, is_planar, block);
    case AV_SAMPLE_FMT_FLT: return append_as<float>(frame, is_planar, block);
    case AV_SAMPLE_FMT_DBL: return append_as<double>(frame, is_planar, block);
    default: fail("audio: FFmpeg gave samples of the unknown type {}", frame.format);
  }
}

}  // namespace

AudioDecoder::AudioDecoder(std::string_view bytes, std::string name)
    : name_(std::move(name)),
      part_(std::in_place, bytes, name_, 0),
      frame_(ffmpeg::own(ffmpeg::api().av_frame_alloc())) {
  has_frame_ = next_frame();
  if (!has_frame_) {
    fail("{}: the recording is empty, or is truncated or damaged before its first sound", name_);
  }
}

double AudioDecoder::expected_seconds() const {
  if (!has_frame_) return seconds_;
  const double stated = part_->demuxer.stated_seconds();
  return part_->start +
         (stated > 0 ? stated : (seconds_ - part_->start) / part_->demuxer.share_read());
}

bool AudioDecoder::read(AudioBlock& block) {
  constexpr std::size_t kMaxValues = 1 << 20;
  if (!has_frame_) return false;
  block.rate = frame_->sample_rate;
  block.channels.resize(count_channels(*frame_));
  for (std::vector<float>& samples : block.channels) samples.clear();
  const double start = seconds_ - static_cast<double>(frame_->nb_samples) / block.rate;
  const std::size_t enough = std::min<std::size_t>(block.rate, kMaxValues / block.channels.size());
  if (pause_ > 0) {
    for (std::vector<float>& samples : block.channels) samples.resize(std::min(pause_, enough));
    pause_ -= block.channels[0].size();
    return true;
  }
  do {
    append_frame(*frame_, block);
    advance();
  } while (has_frame_ && pause_ == 0 && block.channels[0].size() < enough &&
           frame_->sample_rate == block.rate && count_channels(*frame_) == block.channels.size());

  for (std::vector<float>& samples : block.channels) {
    if (is_all_sound(samples)) continue;
    for (float& sample : samples) {
      if (is_sound(sample)) continue;
      sample = 0;
      note_damage(start + static_cast<double>(&sample - samples.data()) / block.rate);
    }
  }
  return true;
}

/// What would have refused the file at its start ends it here, and spares what came before.
void AudioDecoder::advance() {
  try {
    has_frame_ = next_frame();
  } catch (const Error& error) {
    has_frame_ = false;
    if (damage_.empty()) damage_ = fmt::format("{} (at {:.1f} s)", error.what(), seconds_);
  }
}

bool AudioDecoder::next_frame() {
  const ffmpeg::Quiet quiet;
  for (;;) {
    const int status = part_->codec
                           ? ffmpeg::api().avcodec_receive_frame(part_->codec.get(), frame_.get())
                           : AVERROR(EAGAIN);
    if (status >= 0) {
      if (accept_frame()) return true;
    } else if (status != AVERROR(EAGAIN) && status != AVERROR_EOF) {
      note_faults(1);
    } else if (status == AVERROR_EOF || !feed_codec()) {
      check_end();
      if (!open_next_part()) return false;
    }
  }
}

/// False if there was never anything to give it.
bool AudioDecoder::feed_codec() {
  const AVPacket* const packet = part_->demuxer.read();
  if (part_->demuxer.has_skipped()) note_faults(kCertainFault);
  if (!part_->codec) {
    if (packet == nullptr) return false;
    open_codec();
  }
  if (packet != nullptr && part_->demuxer.is_a("mp3")) inspect_mp3(*packet);
  // Without a packet, the codec gives what it still holds, and then ends.
  const int status = ffmpeg::api().avcodec_send_packet(part_->codec.get(), packet);
  if (status == AVERROR_EOF) return false;
  if (status < 0) note_faults(1);
  return true;
}

void AudioDecoder::open_codec() {
  const ffmpeg::Api& api = ffmpeg::api();
  const AVStream& track = *part_->demuxer.track();
  const AVCodecID id = track.codecpar->codec_id;
  const AVCodec* const codec = api.avcodec_find_decoder(id);
  if (codec == nullptr || codec->type != AVMEDIA_TYPE_AUDIO) {
    fail("{}: this system's FFmpeg has no decoder for its audio, which is {}", name_,
         api.avcodec_get_name(id));
  }
  ffmpeg::Owned<AVCodecContext> context = ffmpeg::own(api.avcodec_alloc_context3(codec));
  int status = api.avcodec_parameters_to_context(context.get(), track.codecpar);
  context->pkt_timebase = track.time_base;
  // Encoders of other formats are known to write wrong checksums.
  if (id == AV_CODEC_ID_FLAC) context->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
  if (status >= 0) status = api.avcodec_open2(context.get(), codec, nullptr);
  if (status < 0) {
    fail("{}: cannot decode its {} audio; it may be truncated or damaged: {}", name_,
         api.avcodec_get_name(id), ffmpeg::describe(status));
  }
  part_->codec = std::move(context);
}

/// Whatever lies between two frames comes with the second. Where files were joined, that is their
/// tags and padding, which the codec refuses as it does damage.
void AudioDecoder::inspect_mp3(const AVPacket& packet) {
  const std::string_view bytes(reinterpret_cast<const char*>(packet.data), packet.size);
  if (bytes.starts_with('\xFF')) return;
  const std::string_view rest = bytes.substr(std::min(bytes.find_first_not_of('\0'), bytes.size()));
  part_->is_in_tag |= rest.starts_with("ID3") || rest.starts_with("TAG") ||
                      rest.starts_with("LYRICS") || rest.find("APETAGEX") != std::string_view::npos;
  if (!part_->is_in_tag && !part_->first_gap) part_->first_gap = seconds_;
}

void AudioDecoder::note_faults(int count) {
  if (part_->is_in_tag) return;
  part_->faults = std::min(part_->faults + count, kCertainFault);
  if (part_->faults == kCertainFault && !part_->first_gap) part_->first_gap = seconds_;
}

/// False if it holds nothing to hear.
bool AudioDecoder::accept_frame() {
  // Each takes a new filter, which can cost far more than the few bytes that ask for it.
  constexpr int kFreeRateChanges = 100;
  if (frame_->nb_samples <= 0 || count_channels(*frame_) == 0) return false;
  if (frame_->sample_rate != rate_) {
    check_sample_rate(frame_->sample_rate, name_);
    if (rate_ != 0 && ++rate_changes_ > kFreeRateChanges + seconds_) {
      fail("{}: its sample rate changes {} times in {:.1f} s; convert it to one rate", name_,
           rate_changes_, seconds_);
    }
    rate_ = frame_->sample_rate;
  }
  // A recording of a broadcast starts anywhere, even within a packet.
  if (part_->faults > 0 &&
      (seconds_ > part_->start || part_->demuxer.length() == AudioDemuxer::Length::binding)) {
    note_damage(seconds_);
  }
  note_pause();
  part_->faults = 0;
  part_->is_in_tag = false;
  seconds_ += static_cast<double>(frame_->nb_samples) / rate_;
  return true;
}

/// Where a track starts after its video, or was muted, subtitles have to stay in step.
void AudioDecoder::note_pause() {
  constexpr double kShortestPause = 0.5;
  // A few bytes can ask for any length.
  constexpr double kMaxPausedSeconds = 3600;
  const std::optional<double> due = part_->demuxer.seconds_at(frame_->pts);
  const double pause = due ? *due - part_->clock_lead - (seconds_ - part_->start) : 0;
  if (pause < kShortestPause) return;
  // Without video, a file starts with its sound, even if it was cut from a longer stream.
  const bool has_begun = seconds_ > part_->start || part_->demuxer.has_video();
  if (!has_begun || part_->faults > 0 || paused_seconds_ + pause > kMaxPausedSeconds) {
    part_->clock_lead += pause;
    return;
  }
  pause_ = static_cast<std::size_t>(pause * rate_);
  paused_seconds_ += pause;
  seconds_ += pause;
}

void AudioDecoder::check_end() {
  if (rate_ == 0) return;
  const AudioDemuxer& demuxer = part_->demuxer;
  if (demuxer.length() == AudioDemuxer::Length::unstated) {
    // Programs append all manner of things to an MP3.
    if (part_->faults == kCertainFault && !demuxer.is_a("mp3")) note_damage(seconds_);
    return;
  }
  // A header may count an encoder's padding, of up to two frames.
  const double slack = 0.1 + 2304.0 / rate_;
  const double found = seconds_ - part_->start;
  if (found + slack >= demuxer.stated_seconds()) return;
  if (part_->first_gap) return note_damage(*part_->first_gap);
  if (!demuxer.has_run_out()) return;
  const std::string message =
      fmt::format("{}: the file is truncated: it has {:.1f} s of the {:.1f} s that it states",
                  name_, found, demuxer.stated_seconds());
  if (demuxer.length() == AudioDemuxer::Length::advisory) return warn("{}", message);
  if (damage_.empty()) damage_ = message;
}

bool AudioDecoder::open_next_part() {
  const std::string_view rest = part_->demuxer.next_file();
  if (rest.empty()) return false;
  part_.emplace(rest, name_, seconds_);
  return true;
}

void AudioDecoder::note_damage(double seconds) {
  if (!damage_.empty()) return;
  damage_ = fmt::format("{}: the file is damaged, first at {:.1f} s, so some of its audio is lost",
                        name_, seconds);
}

}  // namespace wick

#include "io/audio_demuxer.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/fail.h"
#include "core/files.h"
#include "core/interrupt.h"
#include "io/ascii.h"

namespace wick {

struct AudioDemuxer::Container {
  /// The first of FFmpeg's names for it.
  std::string_view name;
  Length length = Length::unstated;
  /// The bytes with which a file of the same kind would start too. None where FFmpeg reads on
  /// by itself.
  std::size_t signature_at = 0;
  std::size_t signature_size = 0;
};

namespace {

using Length = AudioDemuxer::Length;

/// These hold their audio themselves, unlike playlists and scripts.
constexpr auto kContainers = std::to_array<AudioDemuxer::Container>({
    {"aac"},
    {"ac3"},
    {"aiff", Length::advisory},
    {"amr"},
    {"asf"},
    {"au"},
    {"avi"},
    {"caf", Length::advisory},
    {"eac3"},
    {"flac", Length::binding},
    {"flv"},
    {"matroska", Length::binding, 0, 8},
    {"mov", Length::binding, 4, 8},
    {"mp3", Length::advisory},
    {"mpeg"},
    {"mpegts"},
    {"nistsphere"},
    {"ogg", Length::unstated, 0, 6},
    {"voc"},
    {"w64"},
    {"wav", Length::unstated, 8, 8},
    {"wv", Length::binding},
});

const AudioDemuxer::Container* find_container(std::string_view names) {
  const auto found = std::ranges::find(kContainers, names.substr(0, names.find(',')),
                                       &AudioDemuxer::Container::name);
  return found == kContainers.end() ? nullptr : &*found;
}

bool is_audio(const AVStream* stream) { return stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO; }

template <typename Integer>
Integer integer_at(std::string_view bytes, std::size_t at) {
  Integer value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value, at);
  return value;
}

bool starts_with_metadata(std::string_view bytes) {
  constexpr std::size_t kChunkHeader = 8;
  return bytes.size() < kChunkHeader || bytes.starts_with("ID3") || bytes.starts_with("TAG") ||
         (ascii::is_word(bytes.substr(0, 4), " _") &&
          integer_at<std::uint32_t>(bytes, 4) <= bytes.size());
}

}  // namespace

AudioDemuxer::AudioDemuxer(std::string_view bytes, const std::string& name)
    : bytes_(bytes),
      size_(std::ssize(bytes)),
      packet_(ffmpeg::own(ffmpeg::api().av_packet_alloc())) {
  const ffmpeg::Quiet quiet;
  open(name);
  choose_track();
  if (track_ == nullptr && (format_->ctx_flags & AVFMTCTX_NOHEADER) == 0) {
    fail("{}: the file has no audio track", name);
  }
  if (is_a("wav")) check_wav_size(name);
}

int AudioDemuxer::read_bytes(void* self, std::uint8_t* buffer, int count) {
  AudioDemuxer& demuxer = *static_cast<AudioDemuxer*>(self);
  if (demuxer.place_ < demuxer.size_) demuxer.stop_before_next_file(count);
  if (demuxer.place_ >= demuxer.size_) return AVERROR_EOF;
  const std::string_view own = demuxer.bytes_.substr(0, demuxer.size_);
  const auto copied =
      static_cast<int>(own.copy(reinterpret_cast<char*>(buffer), count, demuxer.place_));
  demuxer.place_ += copied;
  // So a long file never lies in memory whole.
  constexpr std::int64_t kReleasedAtOnce = 4 << 20;
  demuxer.unreleased_ += copied;
  if (demuxer.unreleased_ >= kReleasedAtOnce) {
    MappedFile::release(std::as_bytes(std::span(demuxer.bytes_)));
    demuxer.unreleased_ = 0;
  }
  return copied;
}

std::int64_t AudioDemuxer::seek_bytes(void* self, std::int64_t offset, int from) {
  AudioDemuxer& demuxer = *static_cast<AudioDemuxer*>(self);
  if (from == AVSEEK_SIZE) return demuxer.size_;
  // FFmpeg turns every other kind into this one.
  if (from != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  return demuxer.place_ = offset;
}

/// FFmpeg would take the start of a joined file for damage, or for more of this one.
void AudioDemuxer::stop_before_next_file(std::int64_t count) {
  if (container_ == nullptr || signature().empty()) return;
  const std::size_t at = container_->signature_at;
  // Each of an Ogg file's tracks opens with the signature.
  const std::size_t first = std::max<std::size_t>(place_, is_a("ogg") ? 512 : 1);
  const std::size_t found =
      bytes_.substr(0, place_ + count + at + signature().size()).find(signature(), first + at);
  if (found != std::string_view::npos)
    size_ = std::min(size_, static_cast<std::int64_t>(found - at));
}

void AudioDemuxer::restart_io() {
  constexpr int kBufferSize = 1 << 15;
  const ffmpeg::Api& api = ffmpeg::api();
  auto* const buffer = static_cast<unsigned char*>(api.av_malloc(kBufferSize));
  if (buffer == nullptr) throw std::bad_alloc();
  io_ = ffmpeg::own(
      api.avio_alloc_context(buffer, kBufferSize, 0, this, read_bytes, nullptr, seek_bytes));
  place_ = 0;
}

void AudioDemuxer::open(const std::string& name) {
  const ffmpeg::Api& api = ffmpeg::api();
  restart_io();
  decltype(format_->iformat) kind = nullptr;
  if (api.av_probe_input_buffer2(io_.get(), &kind, "", nullptr, 0, 0) >= 0) {
    container_ = find_container(kind->name);
  }
  if (container_ == nullptr) {
    fail(
        "{}: not an audio file that wick reads, such as WAV, FLAC, Ogg, MP3, M4A, MP4 or WebM, or "
        "one that is truncated at its very start",
        name);
  }

  restart_io();  // What was read ahead may reach into a joined file.
  AVFormatContext* format = ffmpeg::own(api.avformat_alloc_context()).release();
  format->pb = io_.get();
  format->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  // A context that this one makes inherits the list, but not the function.
  api.av_opt_set(format, "protocol_whitelist", "none", 0);
  // It frees the context if it fails.
  if (const int status = api.avformat_open_input(&format, "", kind, nullptr); status < 0) {
    fail("{}: cannot read it as audio; it may be truncated or damaged: {}", name,
         ffmpeg::describe(status));
  }
  format_.reset(format);
}

/// The one that a player would choose. No other is parsed.
void AudioDemuxer::choose_track() {
  const auto is_default = [](const AVStream* stream) {
    return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0;
  };
  const std::span streams(format_->streams, format_->nb_streams);
  for (const AVStream* stream : streams) {
    if (!is_audio(stream)) continue;
    if (track_ == nullptr || (is_default(stream) && !is_default(track_))) track_ = stream;
  }
  if (track_ == nullptr) return;
  for (AVStream* stream : streams) {
    if (stream != track_) stream->discard = AVDISCARD_ALL;
  }
}

/// A recorder that was stopped short leaves a size that is too small, and FFmpeg would trust it.
void AudioDemuxer::check_wav_size(const std::string& name) {
  // Programs that write to a pipe state a size near 2 or 4 GiB for lack of a better one.
  constexpr std::uint64_t kUnknownSize = 0x7F000000;
  constexpr std::size_t kLongSizeAt = 28;
  const bool is_long = bytes_.starts_with("RF64") || bytes_.starts_with("BW64");
  if (!is_long && !bytes_.starts_with("RIFF")) return;
  const auto start = static_cast<std::size_t>(std::min(position(), size_));
  const std::string_view data = bytes_.substr(start, size_ - start);
  const std::uint64_t stated = is_long ? integer_at<std::uint64_t>(bytes_, kLongSizeAt)
                                       : integer_at<std::uint32_t>(bytes_, start - 4);
  if (stated > data.size() && stated < kUnknownSize) {
    warn("{}: the file ends after {} of the {} of audio that its header states", name,
         format_bytes(std::ssize(data)), format_bytes(static_cast<std::int64_t>(stated)));
  }
  // Not all programs pad an odd size.
  if (stated < data.size() && !starts_with_metadata(data.substr(stated)) &&
      !starts_with_metadata(data.substr(stated + stated % 2))) {
    ffmpeg::api().av_opt_set(format_.get(), "ignore_length", "1", AV_OPT_SEARCH_CHILDREN);
  }
}

std::int64_t AudioDemuxer::position() const {
  return ffmpeg::api().avio_seek(io_.get(), 0, SEEK_CUR);
}

const AVPacket* AudioDemuxer::read() {
  const ffmpeg::Api& api = ffmpeg::api();
  has_skipped_ = false;
  const auto note_error = [this](const void* context) {
    if (context == format_.get()) (io_->eof_reached != 0 ? has_run_out_ : has_skipped_) = true;
  };
  for (;;) {
    poll_interrupt();
    const ffmpeg::Quiet quiet(note_error);
    api.av_packet_unref(packet_.get());
    const std::int64_t before = position();
    const int status = api.av_read_frame(format_.get(), packet_.get());
    if (status >= 0) {
      const AVStream* const stream = format_->streams[packet_->stream_index];
      if (track_ == nullptr && is_audio(stream)) track_ = stream;
      if (stream != track_ || packet_->size == 0) continue;
      note_packet();
      return packet_.get();
    }
    if (status != AVERROR_EOF) note_error(format_.get());
    const bool can_go_on = status == AVERROR_INVALIDDATA || status == AVERROR(EAGAIN);
    if (can_go_on && position() > before) continue;
    // Matroska's reader looks past the end of whole files too, and logs an error for the others.
    has_run_out_ |= io_->eof_reached != 0 && !is_a("matroska");
    return nullptr;
  }
}

void AudioDemuxer::note_packet() {
  // A WAV's usual 4 KiB cost more to hand on than to decode. But FFmpeg searches its first 32
  // packets for other codecs, which is slower still.
  if (++packets_ == 32 && is_a("wav")) {
    ffmpeg::api().av_opt_set(format_.get(), "max_size", "65536", AV_OPT_SEARCH_CHILDREN);
  }
  if (packet_->pos >= 0) packets_end_ = std::max(packets_end_, packet_->pos + packet_->size);
  if (!is_a("mpegts") && !is_a("mpeg")) return;
  if (packet_->pts == AV_NOPTS_VALUE || packet_->duration <= 0) return next_time_.reset();
  // Only the clock shows what a broadcast has lost. After a longer leap, it is another clock.
  constexpr double kShortestLoss = 0.2;
  constexpr double kLongestLoss = 10;
  const double tick = av_q2d(track_->time_base);
  const double time = static_cast<double>(packet_->pts) * tick;
  const double gap = time - next_time_.value_or(time);
  has_skipped_ |= gap > kShortestLoss && gap < kLongestLoss;
  next_time_ = time + static_cast<double>(packet_->duration) * tick;
}

bool AudioDemuxer::is_a(std::string_view container) const { return container_->name == container; }

AudioDemuxer::Length AudioDemuxer::length() const {
  return stated_seconds() > 0 ? container_->length : Length::unstated;
}

double AudioDemuxer::stated_seconds() const {
  if (track_ != nullptr && track_->duration > 0) {
    return static_cast<double>(track_->duration) * av_q2d(track_->time_base);
  }
  return format_->duration > 0 ? static_cast<double>(format_->duration) / AV_TIME_BASE : 0;
}

bool AudioDemuxer::has_video() const {
  return std::ranges::any_of(
      std::span(format_->streams, format_->nb_streams),
      [](const AVStream* stream) { return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO; });
}

std::optional<double> AudioDemuxer::seconds_at(std::int64_t timestamp) const {
  if (timestamp == AV_NOPTS_VALUE || !(is_a("matroska") || is_a("mov"))) return std::nullopt;
  return static_cast<double>(timestamp) * av_q2d(track_->time_base);
}

double AudioDemuxer::share_read() const {
  return static_cast<double>(packets_end_) / static_cast<double>(bytes_.size());
}

std::string_view AudioDemuxer::signature() const {
  return bytes_.substr(std::min(container_->signature_at, bytes_.size()),
                       container_->signature_size);
}

std::string_view AudioDemuxer::next_file() const {
  if (signature().empty()) return {};
  const std::size_t at = container_->signature_at;
  const std::size_t found = bytes_.find(signature(), std::min(packets_end_, size_) + at);
  return found == std::string_view::npos ? "" : bytes_.substr(found - at);
}

}  // namespace wick

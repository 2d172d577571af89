#include "io/audio_file.h"

#include <sndfile.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <vector>

#include "core/fail.h"
#include "core/files.h"
#include "formats/json.h"
#include "io/audio_framing.h"

namespace wick {
namespace {

/// Bytes in memory, as libsndfile reads a file.
struct ByteCursor {
  static ByteCursor& of(void* self) { return *static_cast<ByteCursor*>(self); }

  static sf_count_t size(void* self) { return std::ssize(of(self).bytes); }
  static sf_count_t tell(void* self) { return of(self).place; }
  static sf_count_t seek(sf_count_t offset, int from, void* self) {
    if (from == SEEK_END && of(self).hides_end) return -1;
    const sf_count_t base = from == SEEK_SET ? 0 : (from == SEEK_CUR ? tell(self) : size(self));
    return of(self).place = base + std::clamp(offset, -base, size(self) - base);
  }
  static sf_count_t read(void* buffer, sf_count_t count, void* self) {
    ByteCursor& cursor = of(self);
    const auto copied =
        static_cast<sf_count_t>(cursor.bytes.copy(static_cast<char*>(buffer), count, cursor.place));
    cursor.place += copied;
    // So a long file never lies in memory whole.
    constexpr sf_count_t kReleasedAtOnce = 4 << 20;
    cursor.unreleased += copied;
    if (cursor.unreleased >= kReleasedAtOnce) {
      MappedFile::release(std::as_bytes(std::span(cursor.bytes)));
      cursor.unreleased = 0;
    }
    return copied;
  }

  std::string_view bytes;
  sf_count_t place = 0;
  sf_count_t unreleased = 0;
  bool hides_end = false;
};

/// libsndfile goes on with what there is, and only logs "data : STATED (should be FOUND)".
bool logs_missing_data(std::string_view log) {
  // Programs that write to a pipe state a size near 2 or 4 GiB for lack of a better one.
  constexpr std::uint64_t kUnknownSize = 0x7F000000;
  for (const std::string_view chunk : {"\ndata : ", " SSND : "}) {
    const std::size_t at = log.find(chunk);
    if (at == std::string_view::npos) continue;
    std::uint64_t stated = 0;
    const char* const end = log.data() + log.size();
    const char* const rest = std::from_chars(log.data() + at + chunk.size(), end, stated).ptr;
    if (stated < kUnknownSize && std::string_view(rest, end).starts_with(" (should be"))
      return true;
  }
  return false;
}

/// libsndfile names it from 1.1 on.
constexpr int kMpegFormat = 0x230000;

/// Of those that users expect, the ones that this libsndfile was built with.
std::string readable_formats() {
  std::vector<std::string_view> names = {"WAV"};
  int count = 0;
  sf_command(nullptr, SFC_GET_FORMAT_MAJOR_COUNT, &count, sizeof count);
  for (int i = 0; i < count; ++i) {
    SF_FORMAT_INFO info{.format = i};
    sf_command(nullptr, SFC_GET_FORMAT_MAJOR, &info, sizeof info);
    if (info.format == SF_FORMAT_FLAC) names.emplace_back("FLAC");
    if (info.format == SF_FORMAT_OGG) names.emplace_back("Ogg");
    if (info.format == kMpegFormat) names.emplace_back("MP3");
  }
  return listed(names, " or ");
}

class AudioDecoder {
 public:
  AudioDecoder(std::string_view bytes, std::string name) : name_(std::move(name)), cursor_{bytes} {
    if (bytes.empty()) fail("{}: the file is empty", name_);
    refuse_lfs_pointer(bytes, name_);
    if (is_cut_short(bytes)) fail_truncated();
    open();
    std::array<char, 8192> log{};
    sf_command(file_.get(), SFC_GET_LOG_INFO, log.data(), log.size() - 1);
    if (logs_missing_data(log.data())) fail_truncated();
    if (constexpr std::size_t kMostHeaderBytes = 4096;
        info_.frames == 0 && bytes.size() > kMostHeaderBytes) {
      fail("{}: its header says that the recording is empty; it may not have been finished", name_);
    }
    if (info_.frames == 0) fail("{}: the recording is empty", name_);
    if (info_.samplerate < AudioStream::kLowestRate ||
        info_.samplerate > AudioStream::kHighestRate) {
      fail("{}: the sample rate must be from {} to {} Hz, but is {}", name_,
           AudioStream::kLowestRate, AudioStream::kHighestRate, info_.samplerate);
    }
    const bool is_guessed =
        (info_.format & SF_FORMAT_TYPEMASK) == kMpegFormat && !states_mp3_length(bytes);
    knows_length_ = info_.frames != SF_COUNT_MAX && !is_guessed;
    seconds_ = info_.frames == SF_COUNT_MAX ? 0 : static_cast<double>(info_.frames) / rate();
    if (!is_guessed) return;
    // libsndfile would stop at its guess. It makes none for a file whose end it cannot seek.
    cursor_ = {.bytes = bytes, .hides_end = true};
    info_ = {};
    open();
  }

  int rate() const { return info_.samplerate; }
  double seconds() const { return seconds_; }

  std::size_t read(std::span<float> samples) {
    constexpr std::size_t kBufferedValues = 1 << 16;
    const auto channels = static_cast<std::size_t>(info_.channels);
    std::vector<float> frames(kBufferedValues);
    std::size_t done = 0;
    while (done < samples.size()) {
      const auto wanted =
          static_cast<sf_count_t>(std::min(samples.size() - done, frames.size() / channels));
      const sf_count_t count = sf_readf_float(file_.get(), frames.data(), wanted);
      for (sf_count_t i = 0; i < count; ++i) {
        const float* const frame = &frames[i * channels];
        samples[done++] =
            std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
      }
      frames_read_ += count;
      if (count == wanted) continue;
      check_end();
      break;
    }
    return done;
  }

 private:
  struct Close {
    void operator()(SNDFILE* file) const { sf_close(file); }
  };

  void open() {
    static SF_VIRTUAL_IO access{ByteCursor::size, ByteCursor::seek, ByteCursor::read, nullptr,
                                ByteCursor::tell};
    // The reason for a failure is kept in a global.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    file_.reset(sf_open_virtual(&access, SFM_READ, &info_, &cursor_));
    if (file_) return;
    if (sf_error(nullptr) == SF_ERR_UNRECOGNISED_FORMAT) {
      fail("{}: not an audio file in a format that this build of wick reads; convert it to {}",
           name_, readable_formats());
    }
    fail("{}: cannot read it as audio; it may be truncated or damaged: {}", name_,
         sf_strerror(nullptr));
  }

  [[noreturn]] void fail_truncated() const {
    fail("{}: the file is truncated: it ends before its audio does; copy it again", name_);
  }

  void check_end() const {
    // Decoders may disagree with a header about an encoder's padding.
    const sf_count_t slack = rate() / 10;
    if (knows_length_ && frames_read_ + slack < info_.frames) {
      fail(
          "{}: the file is truncated or damaged: it has {:.1f} s of the {:.1f} s that it promises; "
          "copy it again",
          name_, static_cast<double>(frames_read_) / rate(), seconds());
    }
    if (frames_read_ == 0) fail("{}: the recording is empty", name_);
  }

  std::string name_;
  ByteCursor cursor_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, Close> file_;
  bool knows_length_ = false;
  double seconds_ = 0;
  sf_count_t frames_read_ = 0;
};

/// All that a file holds, one after the other.
class Recordings {
 public:
  Recordings(std::string_view bytes, std::string name)
      : name_(std::move(name)),
        parts_(split_recordings(bytes)),
        decoder_(std::in_place, parts_[0], name_),
        rate_(decoder_->rate()),
        seconds_(decoder_->seconds()) {
    for (const std::string_view part : std::span(parts_).subspan(1)) {
      const AudioDecoder later(part, name_);
      if (later.rate() != rate_) {
        fail("{}: it joins recordings at {} and at {} Hz; convert it to one rate", name_, rate_,
             later.rate());
      }
      seconds_ += later.seconds();
    }
  }

  int rate() const { return rate_; }
  double seconds() const { return seconds_; }

  std::size_t read(std::span<float> samples) {
    std::size_t done = decoder_->read(samples);
    while (done < samples.size() && ++part_ < parts_.size()) {
      done += decoder_.emplace(parts_[part_], name_).read(samples.subspan(done));
    }
    return done;
  }

 private:
  std::string name_;
  std::vector<std::string_view> parts_;
  std::size_t part_ = 0;
  std::optional<AudioDecoder> decoder_;
  int rate_;
  double seconds_;
};

}  // namespace

AudioStream open_audio_bytes(std::string_view bytes, std::string name) {
  const auto recordings = std::make_shared<Recordings>(bytes, std::move(name));
  return {std::bind_front(&Recordings::read, recordings), recordings->rate(),
          recordings->seconds()};
}

AudioStream open_audio(const std::filesystem::path& path) {
  struct Opened {
    explicit Opened(const std::filesystem::path& path)
        : file(path),
          stream(open_audio_bytes(
              {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()},
              to_string(path))) {}

    MappedFile file;
    AudioStream stream;
  };
  const auto opened = std::make_shared<Opened>(path);
  return {[opened](std::span<float> samples) { return opened->stream.read(samples); },
          opened->stream.rate, opened->stream.seconds};
}

}  // namespace wick

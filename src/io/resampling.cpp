#include "io/resampling.h"

#include <soxr.h>

#include <memory>
#include <vector>

#include "core/fail.h"

namespace wick {
namespace {

class Resampler {
 public:
  Resampler(AudioStream source, int rate) : source_(std::move(source)) {
    soxr_error_t error = nullptr;
    filter_.reset(soxr_create(source_.rate, rate, 1, &error, nullptr, nullptr, nullptr));
    check(error);
  }

  std::size_t read(std::span<float> samples) {
    std::size_t done = 0;
    while (done < samples.size()) {
      if (pending_.empty() && !has_ended_) {
        pending_ = std::span(buffer_).first(source_.read(buffer_));
        has_ended_ = pending_.empty();
      }
      // Without an input, the filter gives what it still holds.
      std::size_t taken = 0;
      std::size_t made = 0;
      check(soxr_process(filter_.get(), has_ended_ ? nullptr : pending_.data(), pending_.size(),
                         &taken, &samples[done], samples.size() - done, &made));
      if (has_ended_ && made == 0) break;
      pending_ = pending_.subspan(has_ended_ ? 0 : taken);
      done += made;
    }
    return done;
  }

 private:
  struct Delete {
    void operator()(soxr_t filter) const { soxr_delete(filter); }
  };

  static void check(soxr_error_t error) {
    if (error != nullptr) fail("audio: cannot resample: {}", error);
  }

  AudioStream source_;
  std::unique_ptr<soxr, Delete> filter_;
  std::vector<float> buffer_ = std::vector<float>(1 << 14);
  std::span<float> pending_;
  bool has_ended_ = false;
};

}  // namespace

AudioStream resampled(AudioStream stream, int rate) {
  if (stream.rate == rate) return stream;
  const double seconds = stream.seconds;
  return {std::bind_front(&Resampler::read, std::make_shared<Resampler>(std::move(stream), rate)),
          rate, seconds};
}

}  // namespace wick

#include "io/resampling.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "core/fail.h"
#include "io/ffmpeg.h"

namespace wick {
namespace {

int check_resampling(int status) {
  if (status < 0) fail("audio: cannot resample: {}", ffmpeg::describe(status));
  return status;
}

ffmpeg::Owned<SwrContext> make_filter(int from, int to) {
  const ffmpeg::Api& api = ffmpeg::api();
  ffmpeg::Owned<SwrContext> filter = ffmpeg::own(api.swr_alloc());
  const auto set = [&](const char* option, const std::string& value) {
    check_resampling(api.av_opt_set(filter.get(), option, value.c_str(), 0));
  };
  set(WICK_FFMPEG_HAS_LAYOUTS ? "in_chlayout" : "in_channel_layout", "mono");
  set(WICK_FFMPEG_HAS_LAYOUTS ? "out_chlayout" : "out_channel_layout", "mono");
  set("in_sample_fmt", "fltp");
  set("out_sample_fmt", "fltp");
  set("in_sample_rate", std::to_string(from));
  set("out_sample_rate", std::to_string(to));
  // Both filters are flat over 90% of the band, and 100 dB down beyond it.
  set("resampler", "soxr");
  set("cheby", "1");
  if (api.swr_init(filter.get()) >= 0) return filter;
  // Some builds lack soxr. FFmpeg's own takes five times as long, or else folds the next 12% in.
  set("resampler", "swr");
  set("filter_size", "128");
  set("cutoff", "0.95");
  set("kaiser_beta", "10");
  check_resampling(api.swr_init(filter.get()));
  return filter;
}

class Resampler {
 public:
  Resampler(std::function<MonoBlock()> next_block, int rate)
      : next_block_(std::move(next_block)), rate_(rate), source_rate_(rate) {}

  std::size_t read(std::span<float> samples) {
    std::size_t done = 0;
    while (done < samples.size() && (taken_ < ready_.size() || refill())) {
      const std::size_t count = std::min(samples.size() - done, ready_.size() - taken_);
      std::copy_n(ready_.data() + taken_, count, samples.data() + done);
      taken_ += count;
      done += count;
    }
    return done;
  }

 private:
  /// False at the end.
  bool refill() {
    if (has_ended_) return false;
    ready_.clear();
    taken_ = 0;
    const MonoBlock block = next_block_();
    has_ended_ = block.samples.empty();
    const ffmpeg::Quiet quiet;
    if (has_ended_ || block.rate != source_rate_) {
      if (filter_) convert({});
      filter_ = has_ended_ || block.rate == rate_ ? nullptr : make_filter(block.rate, rate_);
      source_rate_ = block.rate;
    }
    if (filter_) {
      convert(block.samples);
    } else {
      ready_.insert(ready_.end(), block.samples.begin(), block.samples.end());
    }
    return true;
  }

  /// Without samples, the filter gives what it still holds.
  void convert(std::span<const float> samples) {
    const ffmpeg::Api& api = ffmpeg::api();
    const auto count = static_cast<int>(samples.size());
    const int room = check_resampling(api.swr_get_out_samples(filter_.get(), count));
    const std::size_t kept = ready_.size();
    ready_.resize(kept + room);
    const auto* in = reinterpret_cast<const std::uint8_t*>(samples.data());
    auto* out = reinterpret_cast<std::uint8_t*>(ready_.data() + kept);
    const int made = api.swr_convert(filter_.get(), &out, room, count > 0 ? &in : nullptr, count);
    ready_.resize(kept + check_resampling(made));
  }

  std::function<MonoBlock()> next_block_;
  int rate_;
  int source_rate_;
  /// Null while the two are equal.
  ffmpeg::Owned<SwrContext> filter_;
  std::vector<float> ready_;
  std::size_t taken_ = 0;
  bool has_ended_ = false;
};

}  // namespace

SampleReader resampled(std::function<MonoBlock()> next_block, int rate) {
  return std::bind_front(&Resampler::read,
                         std::make_shared<Resampler>(std::move(next_block), rate));
}

}  // namespace wick

#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libswresample/swresample.h>
}

#include <functional>
#include <memory>
#include <new>
#include <string>

// The part of FFmpeg, from 4.4 on, that wick uses. A system's copy needs a hundred more libraries,
// so it is opened on first use and not linked.
namespace wick::ffmpeg {

// clang-format off
#define WICK_FFMPEG_FUNCTIONS(X) \
  X(avutil, av_frame_alloc) \
  X(avutil, av_frame_free) \
  X(avutil, av_free) \
  X(avutil, av_get_packed_sample_fmt) \
  X(avutil, av_log_default_callback) \
  X(avutil, av_log_set_callback) \
  X(avutil, av_malloc) \
  X(avutil, av_opt_set) \
  X(avutil, av_strerror) \
  X(swresample, swr_alloc) \
  X(swresample, swr_convert) \
  X(swresample, swr_free) \
  X(swresample, swr_get_out_samples) \
  X(swresample, swr_init) \
  X(avcodec, av_packet_alloc) \
  X(avcodec, av_packet_free) \
  X(avcodec, av_packet_unref) \
  X(avcodec, avcodec_alloc_context3) \
  X(avcodec, avcodec_find_decoder) \
  X(avcodec, avcodec_free_context) \
  X(avcodec, avcodec_get_name) \
  X(avcodec, avcodec_open2) \
  X(avcodec, avcodec_parameters_to_context) \
  X(avcodec, avcodec_receive_frame) \
  X(avcodec, avcodec_send_packet) \
  X(avformat, av_probe_input_buffer2) \
  X(avformat, av_read_frame) \
  X(avformat, avformat_alloc_context) \
  X(avformat, avformat_close_input) \
  X(avformat, avformat_open_input) \
  X(avformat, avio_alloc_context) \
  X(avformat, avio_context_free) \
  X(avformat, avio_seek)
// clang-format on

struct Api {
  Api();

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WICK_DECLARE_FFMPEG_FUNCTION(library, name) decltype(&::name) name = nullptr;
  WICK_FFMPEG_FUNCTIONS(WICK_DECLARE_FFMPEG_FUNCTION)
};

/// Throws an error that says what to install.
const Api& api();

/// FFmpeg 5.1 replaced the counts and masks of channels with layouts.
#define WICK_FFMPEG_HAS_LAYOUTS (LIBAVUTIL_VERSION_INT >= AV_VERSION_INT(57, 28, 100))

struct Free {
  void operator()(AVCodecContext* codec) const { api().avcodec_free_context(&codec); }
  void operator()(AVFormatContext* format) const { api().avformat_close_input(&format); }
  void operator()(AVFrame* frame) const { api().av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { api().av_packet_free(&packet); }
  void operator()(SwrContext* filter) const { api().swr_free(&filter); }
  void operator()(AVIOContext* io) const {
    api().av_free(io->buffer);
    api().avio_context_free(&io);
  }
};

template <typename T>
using Owned = std::unique_ptr<T, Free>;

/// Takes what an allocating function gave.
template <typename T>
Owned<T> own(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return Owned<T>(object);
}

std::string describe(int status);

/// While one lives, FFmpeg prints nothing on this thread. The program's own use of FFmpeg logs as
/// usual.
class Quiet {
 public:
  /// `on_error` is given each context that logs one, which is all that tells of some damage.
  explicit Quiet(std::function<void(const void*)> on_error = {});
  ~Quiet();
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;

 private:
  friend Api;
  static void log(void* context, int level, const char* format, va_list arguments);

  std::function<void(const void*)> on_error_;
  Quiet* outer_;
};

}  // namespace wick::ffmpeg

#include "io/ffmpeg.h"

#include <array>
#include <utility>

#include "core/fail.h"
#include "core/os/library.h"
#include "core/os/system.h"

namespace wick::ffmpeg {
namespace {

thread_local Quiet* innermost = nullptr;

/// Only the major version of the headers lays out its structs as they do.
os::Library open_library(std::string_view name, int major) {
  const std::string file = os::kIsWindows ? fmt::format("{}-{}.dll", name, major)
                                          : fmt::format("lib{}.so.{}", name, major);
  os::Library library = os::Library::open(file);
  if (library.handle != nullptr) return library;
  if (!library.problem.empty()) fail("audio: FFmpeg's {} did not load: {}", file, library.problem);
  constexpr int kRelease = LIBAVFORMAT_VERSION_MAJOR - 54;
  if (os::kIsWindows) {
    fail("audio: {} was not found; put the DLLs of FFmpeg {} beside the program", file, kRelease);
  }
  fail(
      "audio: {} was not found; install FFmpeg {}, which is the package libavformat{} for apt and "
      "libavformat-free for dnf. To use another release, install its headers and build wick again",
      file, kRelease, LIBAVFORMAT_VERSION_MAJOR);
}

template <typename Function>
void bind(Function*& function, const os::Library& library, const char* symbol) {
  function = reinterpret_cast<Function*>(library.find(symbol));
  if (function == nullptr) fail("audio: {} lacks {}; install FFmpeg again", library.path(), symbol);
}

}  // namespace

Api::Api() {
  const os::Library avutil = open_library("avutil", LIBAVUTIL_VERSION_MAJOR);
  const os::Library swresample = open_library("swresample", LIBSWRESAMPLE_VERSION_MAJOR);
  const os::Library avcodec = open_library("avcodec", LIBAVCODEC_VERSION_MAJOR);
  const os::Library avformat = open_library("avformat", LIBAVFORMAT_VERSION_MAJOR);
#define WICK_BIND_FFMPEG_FUNCTION(library, name) bind(name, library, #name);
  WICK_FFMPEG_FUNCTIONS(WICK_BIND_FFMPEG_FUNCTION)
  av_log_set_callback(Quiet::log);
}

const Api& api() {
  static const Api instance;
  return instance;
}

std::string describe(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  api().av_strerror(status, text.data(), text.size());
  return text.data();
}

Quiet::Quiet(std::function<void(const void*)> on_error)
    : on_error_(std::move(on_error)), outer_(std::exchange(innermost, this)) {}

Quiet::~Quiet() { innermost = outer_; }

void Quiet::log(void* context, int level, const char* format, va_list arguments) {
  if (innermost == nullptr) {
    api().av_log_default_callback(context, level, format, arguments);
  } else if (level <= AV_LOG_ERROR && innermost->on_error_) {
    innermost->on_error_(context);
  }
}

}  // namespace wick::ffmpeg

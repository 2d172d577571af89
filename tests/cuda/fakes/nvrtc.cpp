// A library with NVRTC's functions that compiles nothing, at once. It is version
// 13.FAKE_NVRTC_MINOR, and crashes on a source that contains FAKE_NVRTC_CRASH. Outside Windows, it
// is killed on one with FAKE_NVRTC_KILL, and in the middle of its next write on one with
// FAKE_NVRTC_KILL_WRITER.
#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

namespace {

constexpr std::array kArchitectures = {75, 80, 86, 89, 90, 100, 120};
constexpr std::string_view kCode = "fake code";

bool mentions(const std::string& source, const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr && source.find(text) != std::string::npos;
}

int give(std::size_t value, std::size_t* out) {
  *out = value;
  return 0;
}

int give(const auto& values, auto* out) {
  std::ranges::copy(values, out);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  const char* given = std::getenv("FAKE_NVRTC_MINOR");
  *major = 13;
  *minor = given != nullptr ? std::stoi(given) : 0;
  return 0;
}

int nvrtcCreateProgram(std::string** program, const char* source, const char*, int, void*, void*) {
  *program = std::make_unique<std::string>(source).release();
  return 0;
}

int nvrtcDestroyProgram(std::string** program) {
  const std::unique_ptr<std::string> destroyed(*program);
  return 0;
}

int nvrtcCompileProgram(const std::string* source, int, void*) {
#ifndef _WIN32
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  if (mentions(*source, "FAKE_NVRTC_KILL")) std::raise(SIGKILL);
  if (mentions(*source, "FAKE_NVRTC_KILL_WRITER")) {
    const rlimit few_bytes{20, 20};
    setrlimit(RLIMIT_FSIZE, &few_bytes);
    std::signal(SIGXFSZ, SIG_DFL);
  }
#endif
  if (mentions(*source, "FAKE_NVRTC_CRASH")) {
    volatile int* volatile nowhere = nullptr;
    *nowhere = 0;
  }
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return 0;
}

const char* nvrtcGetErrorString(int) { return "no error"; }
int nvrtcGetSupportedArchs(int* out) { return give(kArchitectures, out); }
int nvrtcGetProgramLogSize(void*, std::size_t* size) { return give(std::size_t{0}, size); }
int nvrtcGetProgramLog(void*, char*) { return 0; }
int nvrtcGetCUBINSize(void*, std::size_t* size) { return give(kCode.size(), size); }
int nvrtcGetCUBIN(void*, char* out) { return give(kCode, out); }
int nvrtcGetPTXSize(void*, std::size_t* size) { return give(kCode.size(), size); }
int nvrtcGetPTX(void*, char* out) { return give(kCode, out); }
}
// NOLINTEND(readability-identifier-naming)

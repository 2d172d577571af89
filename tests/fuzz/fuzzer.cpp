// libFuzzer's entry points. WICK_FUZZ_TARGET names the target; scripts/fuzz sets it.

#include <cstdint>
#include <cstdlib>

#include "targets.h"
#include "wick/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const wick::fuzz::Target target = [] {
    const char* name = std::getenv("WICK_FUZZ_TARGET");
    return wick::fuzz::find_target(name != nullptr ? name : "");
  }();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const wick::Error&) {
    // Refusing is what a parser should do with nearly all of these.
  }
  return 0;
}

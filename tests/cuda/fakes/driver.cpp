// A driver with one GPU of sm_86, on which every call succeeds and does nothing. It runs the CUDA
// version in FAKE_DRIVER_VERSION, as 12040 stands for 12.4.
#include "backends/cuda/api/driver.h"

#include <cstdlib>
#include <string>
#include <string_view>

namespace {

namespace driver = wick::cuda::driver;

/// Answers the few questions that matter, each of which has a pointer first.
int answer(std::string_view function, int* out, int which) {
  if (function == "get_version") {
    const char* given = std::getenv("FAKE_DRIVER_VERSION");
    *out = given != nullptr ? std::stoi(given) : 13000;
  } else if (function == "device_count") {
    *out = 1;
  } else if (function == "device_attribute") {
    *out = which == driver::kIntegrated ? 0 : which == driver::kComputeCapabilityMinor ? 6 : 8;
  } else if (function == "pinned_allocate") {
    *reinterpret_cast<void**>(out) = operator new(which);
  }
  return 0;
}

}  // namespace

// Callers pass more or fewer arguments than these, which no C calling convention minds.
#define WICK_FAKE_FUNCTION(name, symbol, ...) \
  extern "C" int symbol(int* out, int which) { return answer(#name, out, which); }
WICK_DRIVER_FUNCTIONS(WICK_FAKE_FUNCTION)

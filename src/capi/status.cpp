#include "capi/status.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "core/utf8.h"
#include "wick/error.h"

namespace wick::capi {
namespace {

/// Of a fixed size, so that even a lack of memory can be reported. A compiler's log may be cut.
thread_local std::array<char, 8192> last_error{};

}  // namespace

void set_last_error(const char* message) noexcept {
  const std::string_view kept = cut_between_characters(message, last_error.size() - 1);
  *std::ranges::copy(kept, last_error.begin()).out = '\0';
}

}  // namespace wick::capi

const char* wick_last_error() { return wick::capi::last_error.data(); }

wick_status wick_set_warning_handler(wick_warning_handler handler, void* context) {
  return wick::capi::guarded([&](wick_status& failure) {
    failure = WICK_FAILED;
    wick::set_warning_handler([=](std::string_view message) {
      if (handler != nullptr) handler(std::string(message).c_str(), context);
    });
  });
}

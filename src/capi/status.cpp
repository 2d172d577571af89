#include "capi/status.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "wick/error.h"

namespace wick::capi {
namespace {

/// Of a fixed size, so that even a lack of memory can be reported. A compiler's log may be cut.
thread_local std::array<char, 8192> last_error{};

bool continues_a_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

}  // namespace

void set_last_error(const char* message) noexcept {
  std::size_t length = std::min(std::strlen(message), last_error.size() - 1);
  while (length > 0 && continues_a_character(message[length])) --length;
  *std::copy_n(message, length, last_error.begin()) = '\0';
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

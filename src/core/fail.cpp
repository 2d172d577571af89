#include "core/fail.h"

#include <array>
#include <mutex>

#include "core/utf8.h"

namespace wick {
namespace {

struct WarningSink {
  std::mutex mutex;
  std::function<void(std::string_view)> handler;
};

WarningSink& warning_sink() {
  static WarningSink sink;
  return sink;
}

}  // namespace

void set_warning_handler(std::function<void(std::string_view)> handler) {
  const std::lock_guard lock(warning_sink().mutex);
  warning_sink().handler = std::move(handler);
}

void throw_error(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

void emit_warning(fmt::string_view format, fmt::format_args args) {
  std::unique_lock lock(warning_sink().mutex);
  const auto handler = warning_sink().handler;
  lock.unlock();  // The handler may call back into wick.
  if (handler) handler(fmt::vformat(format, args));
}

void fail_file(const std::filesystem::path& path, std::string_view action, std::error_code error) {
  // The condition has the same words on every system.
  fail("{}: cannot {}: {}", path, action, error.default_error_condition().message());
}

std::string escape_controls(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7F) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kMaxBytes = 120;
  const std::string_view shown = cut_between_characters(text, kMaxBytes);
  return fmt::format("\"{}{}\"", escape_controls(shown), shown.size() < text.size() ? "..." : "");
}

std::string format_bytes(std::int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  while (value >= 1024) {
    value /= 1024;
    ++unit;
  }
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string to_string(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return escape_controls({reinterpret_cast<const char*>(text.data()), text.size()});
}

}  // namespace wick

#include "cli/console.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/environment.h"
#include "core/fail.h"
#include "core/os/system.h"
#include "io/output_guard.h"
#include "text/tokenizer/unicode.h"

namespace wick::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Spells out all that a terminal would act on, but for tabs and line ends. A byte that is not part
/// of a whole character is spelt out too, so two texts cannot join into a control character.
std::string made_visible(std::string_view text) {
  std::string visible;
  while (!text.empty()) {
    const tokenization::Utf8Prefix prefix = tokenization::scan_utf8(text);
    tokenization::for_each_char(text.substr(0, prefix.valid), [&](tokenization::Char c) {
      const std::string_view bytes = text.substr(c.begin, c.end - c.begin);
      if (c.code >= 0x7F && c.code < 0xA0) {
        // JSON leaves these as they are, and stays valid in this spelling.
        visible += fmt::format("\\u{:04x}", std::uint32_t{c.code});
      } else if (c.code == '\t' || c.code == '\n' || text.substr(c.begin).starts_with("\r\n")) {
        visible += bytes;
      } else {
        visible += escape_controls(bytes);
      }
    });
    if (prefix.valid == text.size()) break;
    visible += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[prefix.valid]));
    text.remove_prefix(prefix.valid + 1);
  }
  return visible;
}

void write_output(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  // Windows' C library takes a closed pipe for an invalid argument.
  if (errno == EPIPE || (os::kIsWindows && errno == EINVAL)) throw OutputClosed();
  fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

/// Stderr, which a progress bar shares with messages from any thread.
class StatusStream {
 public:
  void line(std::string_view text) {
    const std::lock_guard lock(mutex_);
    end_bar();
    write(fmt::format("{}\n", terminal_ ? made_visible(text) : text));
  }

  void aside(std::string_view text) {
    const std::lock_guard lock(mutex_);
    end_bar();
    aside_open_ = true;
    const std::string shown = terminal_ ? made_visible(text) : std::string(text);
    write(has_styles_ ? fmt::format("\x1b[2m{}\x1b[22m", shown) : shown);
  }

  void end_aside() {
    const std::lock_guard lock(mutex_);
    if (std::exchange(aside_open_, false)) write("\n\n");
  }

  void show(const Progress& progress) {
    const auto& [action, file, done, total, unit] = progress;
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (file != task_.file) {
      end_bar();
      task_ = {.file = std::string(file), .started = now, .resumed_at = done};
    }
    const bool known = total > 0;
    const double share =
        known ? std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0) : 0;
    const int tenth = static_cast<int>(share * 10);
    const bool advanced = tenth != task_.tenth;
    const bool due = terminal_ ? now - task_.shown >= kRedrawInterval
                               : advanced && now - task_.shown >= kLineInterval;
    if (!(tenth == 10 ? advanced : due)) return;
    task_.tenth = tenth;
    task_.shown = now;

    const std::string name = escape_controls(file);
    const std::string whole =
        unit.empty() ? format_bytes(total) : fmt::format("{} {}", total, unit);
    const std::string amount =
        known ? fmt::format("{:3}% of {}", static_cast<int>(share * 100), whole)
              : format_bytes(done);
    if (!terminal_) return write(fmt::format("{} {}: {}\n", action, name, amount));
    // Less than 80 columns in all, because a line that wraps cannot be redrawn.
    const std::string bar(static_cast<std::size_t>(share * 14), '#');
    const std::string speed = unit.empty() ? rate(done, now) : "";
    write(fmt::format("\r{:.32} [{:<14}] {}{}\x1b[K", made_visible(name), bar, amount, speed));
    bar_open_ = true;
    if (tenth == 10) end_bar();
  }

 private:
  static constexpr std::chrono::milliseconds kRedrawInterval{100};
  static constexpr std::chrono::seconds kLineInterval{1};

  struct Task {
    std::string file;
    Clock::time_point started;
    std::int64_t resumed_at = 0;
    Clock::time_point shown;
    int tenth = -1;
  };

  /// A failure to write to stderr has nowhere to be told.
  static void write(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

  void end_bar() {
    if (std::exchange(bar_open_, false)) write("\n");
  }

  std::string rate(std::int64_t done, Clock::time_point now) const {
    if (now - task_.started < kRedrawInterval || done < task_.resumed_at) return {};
    const double seconds = std::chrono::duration<double>(now - task_.started).count();
    const double bytes = static_cast<double>(done - task_.resumed_at) / seconds;
    return fmt::format(" {:.0f} MB/s", bytes / 1e6);
  }

  std::mutex mutex_;
  bool terminal_ = os::is_terminal(stderr);
  bool has_styles_ = terminal_ && !env("NO_COLOR") && env("TERM") != "dumb";
  bool bar_open_ = false;
  bool aside_open_ = false;
  Task task_;
};

StatusStream& status_stream() {
  static StatusStream stream;
  return stream;
}

}  // namespace

void print(std::string_view text) {
  static const bool is_terminal = os::is_terminal(stdout);
  if (!is_terminal) return write_output(text);
  // A carriage return waits until the next text shows whether it ends a line.
  static std::string pending;
  pending += text;
  const std::size_t ready = pending.size() - (pending.ends_with('\r') ? 1 : 0);
  write_output(made_visible(std::string_view(pending).substr(0, ready)));
  pending.erase(0, ready);
}

void print_json(const nlohmann::ordered_json& result) {
  // A path need not be UTF-8.
  print(result.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n");
}

void report(std::string_view line) { status_stream().line(line); }

void report_aside(std::string_view text) { status_stream().aside(text); }
void end_aside() { status_stream().end_aside(); }

void print_summary(const std::filesystem::path& output, std::string_view line) {
  is_standard_output(output) ? report(line) : print(fmt::format("{}\n", line));
}

void report_progress(const Progress& progress) { status_stream().show(progress); }

}  // namespace wick::cli

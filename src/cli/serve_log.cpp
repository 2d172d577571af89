#include "cli/serve_log.h"

#include <array>
#include <chrono>
#include <cmath>
#include <ctime>

#include "cli/console.h"
#include "cli/process.h"
#include "core/fail.h"
#include "core/os/system.h"
#include "formats/json.h"

namespace wick::cli {
namespace {

std::string timestamp() {
  using namespace std::chrono;
  const auto now = floor<milliseconds>(system_clock::now());
  const std::tm parts = os::universal_time(system_clock::to_time_t(now));
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts);
  return fmt::format("{}.{:03}Z", text.data(), now.time_since_epoch().count() % 1000);
}

/// A log that nobody reads must not keep the server from stopping.
void write_log_line(std::string_view line) {
  if (await_room_in_stderr()) report(line);
}

void report_json(std::string_view level, const OrderedJson& fields) {
  OrderedJson line = {{"timestamp", timestamp()}, {"level", level}};
  line.update(fields);
  write_log_line(line.dump(-1, ' ', false, OrderedJson::error_handler_t::replace));
}

}  // namespace

void ServeLog::note(std::string_view message) const {
  if (json_) return report_json("INFO", {{"message", message}});
  write_log_line(message);
}

void ServeLog::warning(std::string_view message) const {
  if (json_) return report_json("WARN", {{"message", message}});
  write_log_line(fmt::format("warning: {}", message));
}

void ServeLog::request(const ServedRequest& entry) const {
  const auto& [client, method, path, status, complete, seconds, is_routine] = entry;
  const bool is_dull = is_routine && status == 200;
  if (status < 500 && level_ < (is_dull ? LogLevel::all_requests : LogLevel::requests)) return;
  const double milliseconds = std::round(seconds * 1e4) / 10;
  if (json_) {
    return report_json(status < 500 ? "INFO" : "ERROR", {{"client", client},
                                                         {"method", method},
                                                         {"path", path},
                                                         {"status", status},
                                                         {"complete", complete},
                                                         {"milliseconds", milliseconds}});
  }
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
  write_log_line(fmt::format("{} {} {} {} {} {:.1f} ms{}", timestamp(), client, or_dash(method),
                             or_dash(path), status == 0 ? "-" : std::to_string(status),
                             milliseconds, complete ? "" : " (disconnected)"));
}

}  // namespace wick::cli

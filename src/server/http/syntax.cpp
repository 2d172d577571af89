#include "server/http/syntax.h"

#include <algorithm>
#include <array>
#include <boost/beast/http/status.hpp>
#include <charconv>
#include <chrono>

#include "core/fail.h"
#include "io/ascii.h"

namespace wick::server {
namespace {

std::string current_date() {
  using namespace std::chrono;
  constexpr std::array kDays = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
  constexpr std::array kMonths = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                  "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
  const auto now = floor<seconds>(system_clock::now());
  const sys_days today = floor<days>(now);
  const year_month_day date(today);
  const hh_mm_ss time(now - today);
  return fmt::format("{}, {:02} {} {} {:02}:{:02}:{:02} GMT", kDays[weekday(today).c_encoding()],
                     static_cast<unsigned>(date.day()),
                     kMonths[static_cast<unsigned>(date.month()) - 1],
                     static_cast<int>(date.year()), time.hours().count(), time.minutes().count(),
                     time.seconds().count());
}

}  // namespace

bool equal_in_any_case(std::string_view a, std::string_view b) {
  return a.size() == b.size() && ascii::lower(a) == ascii::lower(b);
}

std::string target_path(std::string_view target) {
  target = target.substr(0, target.find_first_of("?#"));
  if (const std::size_t scheme = target.find("://");
      !target.starts_with('/') && scheme != std::string_view::npos) {
    const std::size_t slash = target.find('/', scheme + 3);
    target = slash == std::string_view::npos ? "/" : target.substr(slash);
  }
  std::string path;
  while (!target.empty()) {
    unsigned char byte = 0;
    const char* const at = target.data();
    const bool encoded =
        target.size() >= 3 && *at == '%' && std::from_chars(at + 1, at + 3, byte, 16).ptr == at + 3;
    path += encoded ? static_cast<char>(byte) : *at;
    target.remove_prefix(encoded ? 3 : 1);
  }
  return path;
}

std::string printable(std::string_view bytes) {
  constexpr std::size_t kMaxBytes = 200;
  std::string text;
  for (const char c : bytes.substr(0, kMaxBytes)) {
    if (c > ' ' && c <= '~' && c != '%') {
      text += c;
    } else {
      text += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return bytes.size() > kMaxBytes ? text + "..." : text;
}

std::string format_head(int status, const Headers& headers) {
  namespace http = boost::beast::http;
  const auto reason = http::obsolete_reason(http::int_to_status(static_cast<unsigned>(status)));
  std::string head = fmt::format("HTTP/1.1 {} {}\r\nDate: {}\r\n", status,
                                 std::string_view(reason.data(), reason.size()), current_date());
  for (const auto& [name, value] : headers) {
    head += fmt::format("{}: {}\r\n", escape_controls(name), escape_controls(value));
  }
  return head + "\r\n";
}

}  // namespace wick::server

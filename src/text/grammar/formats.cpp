#include "text/grammar/formats.h"

#include <fmt/core.h>

#include <map>

namespace wick::grammar {
namespace {

std::string date_pattern() {
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string day =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, by_four);
}

std::string time_pattern() {
  return fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
}

/// RFC 3339 skips no unit between two that it names.
std::string duration_pattern() {
  const std::string count = R"(\d{1,5})";
  const std::string days = fmt::format("({0}D|{0}M({0}D)?|{0}Y({0}M({0}D)?)?)", count);
  const std::string hours = fmt::format("T({0}S|{0}M({0}S)?|{0}H({0}M({0}S)?)?)", count);
  return fmt::format("P({0}({1})?|{1}|{2}W)", days, hours, count);
}

std::string uuid_pattern(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version,
                     variant);
}

std::string ipv6_pattern() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    return most == 0 ? "" : fmt::format("({0}(:{0}){{{1},{2}}})", group, least - 1, most - 1);
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before < 8; ++before) {
    pattern += fmt::format("|{}::({})?", groups(before, before), groups(1, 7 - before));
  }
  return pattern;
}

std::map<std::string_view, std::string> make_formats() {
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string label = "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,19}";
  const std::string domain = fmt::format(R"(({}\.){{1,3}}[a-zA-Z]{{2,12}})", label);
  const std::string in_path = R"(([\w.~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2}))";
  std::map<std::string_view, std::string> formats = {
      {"date", date_pattern()},
      {"time", time_pattern()},
      {"date-time", date_pattern() + "T" + time_pattern()},
      {"duration", duration_pattern()},
      {"uuid", uuid_pattern("[0-9a-fA-F]", "[0-9a-fA-F]")},
      {"uuid4", uuid_pattern("4", "[89abAB]")},
      {"ipv4", fmt::format(R"({0}(\.{0}){{3}})", octet)},
      {"ipv6", ipv6_pattern()},
      {"hostname", fmt::format(R"({0}(\.{0}){{0,4}})", label)},
      {"email", R"(\w([.+-]?\w){0,31}@)" + domain},
      {"uri", fmt::format(R"(https?://({0}|localhost)(:[1-9]\d{{0,3}})?(/{1}*(\?{1}*)?(#{1}*)?)?)",
                          domain, in_path)},
  };
  for (auto& [name, pattern] : formats) pattern = fmt::format("^({})$", pattern);
  for (const char* name : {"binary", "password", "path", "int32", "int64", "float", "double"}) {
    formats[name] = "";
  }
  return formats;
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view format) {
  static const std::map<std::string_view, std::string> formats = make_formats();
  const auto found = formats.find(format);
  return found != formats.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace wick::grammar

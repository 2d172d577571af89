#include "text/grammar/formats.h"

#include <fmt/core.h>

#include <map>
#include <mutex>
#include <string>

namespace wick::grammar {
namespace {

constexpr std::string_view kHexDigit = "[0-9a-fA-F]";
/// The blocks of letters beyond ASCII, as the members of a class. The hundreds of ranges
/// of \p{L} would be multiplied by the states of any pattern beside the format.
constexpr std::string_view kAnyLetter = R"(\xc0-\u1fff\u3005\u3041-\ud7ff\u{20000}-\u{3ffff})";

// Times, by RFC 3339.

constexpr std::string_view kYear = R"((?!0000)\d{4})";
constexpr std::string_view kHourAndMinute = R"(([01]\d|2[0-3]):[0-5]\d)";
constexpr std::string_view kLeapSecond = R"(23:59:60(\.\d+)?Z)";

std::string date_pattern() {
  const std::string day =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", kYear, day, by_four);
}

std::string time_pattern(bool needs_seconds, bool needs_offset) {
  return fmt::format(R"({0}(:[0-5]\d(\.\d+)?){1}(Z|[+-]{0}){2})", kHourAndMinute,
                     needs_seconds ? "" : "?", needs_offset ? "" : "?");
}

std::string date_time_pattern(bool is_lax) {
  const std::string usual = fmt::format("{}T{}", date_pattern(), time_pattern(!is_lax, !is_lax));
  return is_lax ? usual : fmt::format("{}|{}-(06-30|12-31)T{}", usual, kYear, kLeapSecond);
}

/// ISO 8601, as Pydantic and Zod write it: units may be skipped, and the last may have a fraction.
/// The digits reach for decades of seconds, and stop before Python's timedelta overflows.
std::string duration_pattern() {
  const auto unit = [](char letter, int digits) {
    return fmt::format(R"((\d{{1,{}}}([.,]\d+(?=.$))?{}))", digits, letter);
  };
  return fmt::format(R"(-?P({}|(?=.){}?{}?{}?(T(?=.){}?{}?{}?)?))", unit('W', 7), unit('Y', 6),
                     unit('M', 7), unit('D', 8), unit('H', 6), unit('M', 7), unit('S', 9));
}

// Addresses.

std::string uuid_pattern(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", kHexDigit, version,
                     variant);
}

std::string ipv4_pattern() {
  return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
}

/// RFC 4291. An IPv4 address may stand for the last two groups.
std::string ipv6_pattern() {
  const std::string group = fmt::format("{}{{1,4}}", kHexDigit);
  const auto groups = [&](int least, int most) {
    return most == 0 ? "" : fmt::format("({0}(:{0}){{{1},{2}}})", group, least - 1, most - 1);
  };
  std::string hexadecimal = groups(8, 8), before_ipv4 = groups(6, 6) + ":";
  for (int before = 0; before < 8; ++before) {
    const std::string start = groups(before, before);
    hexadecimal += fmt::format("|{}::({})?", start, groups(1, 7 - before));
    if (before < 6) before_ipv4 += fmt::format("|{}::({}:){{0,{}}}", start, group, 5 - before);
  }
  return fmt::format("({}|({}){})", hexadecimal, before_ipv4, ipv4_pattern());
}

constexpr std::string_view kLabel = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";

/// Its limit is on its Punycode, which no pattern can count.
std::string international_label() {
  return fmt::format(R"([a-zA-Z\d{0}]+(-+[a-zA-Z\d{0}]+)*)", kAnyLetter);
}

/// RFC 5321, and RFC 6531 as Pydantic takes it.
std::string email_pattern(bool is_international) {
  const std::string atom =
      fmt::format(R"([\w!#$%&'*+/=?^`{{|}}~{}-]+)", is_international ? kAnyLetter : "");
  const std::string dotted = fmt::format(R"({0}(\.{0})*)", atom);
  if (is_international) return fmt::format(R"({0}@{1}(\.{1})+)", dotted, international_label());
  return fmt::format(
      R"(((?=[^@]{{1,64}}@){0}|"([ !#-\[\]-~]|\\[ -~])*")@({1}(\.{1})*|\[({2}|IPv6:{3})\]))",
      dotted, kLabel, ipv4_pattern(), ipv6_pattern());
}

/// The parts of RFC 3986, or of RFC 3987 if they are international.
class UriPatterns {
 public:
  /// Browsers leave some characters unescaped that the RFCs do not. A lax path or query has those.
  UriPatterns(bool is_international, bool is_lax)
      : letters_(is_international ? kAnyLetter : ""),
        beyond_ascii_(is_international ? R"(\xa1-\u{10ffff})" : ""),
        in_path_(is_lax ? R"(:@/\[\]{}|^)" : ":@/"),
        in_fragment_(is_lax ? "#" : "") {}

  /// These schemes need a host, and one that ends in a number has to be an IPv4 address.
  std::string web(std::string_view schemes) const {
    const std::string name =
        fmt::format(R"(([\w{0}-]+\.)*\d*[a-zA-Z_{0}-][\w{0}-]*\.?|{1})", letters_, ipv4_pattern());
    return fmt::format("(?i:{}):{}{}", schemes, authority_and_path(name), query_and_fragment());
  }

  std::string absolute() const {
    constexpr std::string_view kWeb = "https?|wss?|ftp";
    return fmt::format(R"({}|(?!(?i:{}):)[a-zA-Z][a-zA-Z0-9+.-]*:{})", web(kWeb), kWeb, relative());
  }

  std::string reference() const { return fmt::format("{}|(?![^/?#]*:){}", absolute(), relative()); }

 private:
  /// Any number of the characters that all parts have, and of `more`.
  std::string text(std::string_view more) const {
    return fmt::format(R"(([\w.~!$&'()*+,;={}{}-]|%{}{{2}})*)", beyond_ascii_, more, kHexDigit);
  }

  std::string authority_and_path(std::string_view name) const {
    constexpr std::string_view kPort =
        R"(6553[0-5]|655[0-2]\d|65[0-4]\d\d|6[0-4]\d{3}|[1-5]?\d{0,4})";
    return fmt::format(R"(//({}@)?({}|\[{}\])(:({}))?(/{})?)", text(":"), name, ipv6_pattern(),
                       kPort, text(in_path_));
  }

  std::string query_and_fragment() const {
    return fmt::format(R"((\?{})?(#{})?)", text(fmt::format("?{}", in_path_)),
                       text(fmt::format("?{}{}", in_path_, in_fragment_)));
  }

  std::string relative() const {
    return fmt::format("({}|(?!//){}){}", authority_and_path(text("")), text(in_path_),
                       query_and_fragment());
  }

  std::string_view letters_;
  std::string_view beyond_ascii_;
  std::string_view in_path_;
  std::string_view in_fragment_;
};

std::optional<std::string> format_pattern(std::string_view name, bool is_lax) {
  const auto up_to = [](int chars, const std::string& pattern) {
    return fmt::format("^(?=.{{1,{}}}$)({})$", chars, pattern);
  };
  const auto whole = [](const std::string& pattern) { return fmt::format("^({})$", pattern); };
  const UriPatterns uri(is_lax || name.starts_with("iri"), is_lax);

  if (name == "date") return whole(date_pattern());
  if (name == "date-time") return whole(date_time_pattern(is_lax));
  // RFC 3339 wants an offset, but Python's times seldom have one, and Zod's must not.
  if (name == "time" && is_lax) return whole(time_pattern(false, false));
  if (name == "time") return whole(fmt::format("{}|{}", time_pattern(true, false), kLeapSecond));
  if (name == "duration") return whole(duration_pattern());
  if (name == "uuid") return whole(uuid_pattern(kHexDigit, kHexDigit));
  if (name.size() == 5 && name >= "uuid1" && name <= "uuid8") {
    return whole(uuid_pattern(name.substr(4), "[89abAB]"));
  }
  if (name == "ipv4") return whole(ipv4_pattern());
  if (name == "ipv6") return whole(ipv6_pattern());
  if (name == "ip" || name == "ipvanyaddress") return whole(ipv4_pattern() + "|" + ipv6_pattern());
  if (name == "hostname" || name == "idn-hostname") {
    const std::string label = name == "hostname" ? std::string(kLabel) : international_label();
    return up_to(253, fmt::format(R"({0}(\.{0})*{1})", label, is_lax ? R"(\.?)" : ""));
  }
  if (name == "email") return up_to(254, email_pattern(is_lax));
  if (name == "idn-email") return up_to(254, email_pattern(true) + "|" + email_pattern(false));
  if (name == "uri" || name == "iri") return whole(uri.absolute());
  if (name == "uri-reference" || name == "iri-reference") return whole(uri.reference());
  if (name == kHttpUrlFormat) return whole(uri.web("https?"));
  if (name == "json-pointer") return whole("(/([^~]|~[01])*)?");
  return std::nullopt;
}

}  // namespace

std::optional<Strings> format_strings(std::string_view format, bool is_lax) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, bool>, Strings> known;
  const std::pair key(std::string(format), is_lax);
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  const std::optional<std::string> pattern = format_pattern(format, is_lax);
  if (!pattern) return std::nullopt;
  Budget budget;
  return known[key] = compile_pattern(*pattern, Dialect::kStandard, budget);
}

}  // namespace wick::grammar

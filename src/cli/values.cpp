#include "cli/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "core/fail.h"
#include "core/files.h"
#include "engine/engine_options.h"
#include "io/ascii.h"
#include "tasks/quantization.h"

namespace wick::cli {
namespace {

/// Nothing unless all of `text` is one number.
template <typename Number>
std::optional<Number> read(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

[[noreturn]] void reject(std::string_view text, std::string_view expected) {
  fail("expected {}, found {}", expected, quote(text));
}

using ascii::trim;

std::optional<double> bytes_per_unit(const std::string& unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t prefix = std::string_view("kmgt").find(unit.front());
  const std::string rest = unit.substr(1);
  const bool binary = rest.empty() || rest == "i" || rest == "ib";
  if (prefix == std::string_view::npos || (!binary && rest != "b")) return std::nullopt;
  return std::pow(binary ? 1024.0 : 1000.0, static_cast<double>(prefix + 1));
}

}  // namespace

float parse_number(std::string_view text, NumberRange range) {
  const std::optional<float> number = read<float>(text);
  if (number && *number >= static_cast<float>(range.min) &&
      *number <= static_cast<float>(range.max)) {
    return *number;
  }
  reject(text, fmt::format("a number from {} to {}", range.min, range.max));
}

std::int64_t parse_count(std::string_view text, CountRange range) {
  const std::optional<std::int64_t> count = read<std::int64_t>(text);
  if (count && *count >= range.min && *count <= range.max) return *count;
  reject(text, fmt::format("a whole number from {} to {}", range.min, range.max));
}

std::int64_t parse_context(std::string_view text) {
  return text == "0" ? 0 : parse_count(text, EngineOptions::kContext);
}

std::uint64_t parse_seed(std::string_view text) {
  if (const std::optional<std::uint64_t> seed = read<std::uint64_t>(text)) return *seed;
  reject(text, "a whole number from 0 to 2^64 - 1");
}

std::int64_t parse_size(std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const double bytes = read<double>(text.substr(0, digits)).value_or(0) *
                       bytes_per_unit(ascii::lower(trim(text.substr(digits)))).value_or(0);
  if (bytes < 1 || bytes >= 0x1p63) reject(text, "a size such as 512M or 2GiB");
  return static_cast<std::int64_t>(bytes);
}

std::vector<TokenId> parse_ids(std::string_view text) {
  std::string_view rest = trim(text);
  if (rest.starts_with('[') && rest.ends_with(']')) rest = trim(rest.substr(1, rest.size() - 2));
  std::vector<TokenId> ids;
  do {
    const std::string_view word = rest.substr(0, rest.find_first_of(", \t\r\n"));
    const std::optional<TokenId> id = read<TokenId>(word);
    if (!id || *id < 0) reject(word.empty() ? text : word, "token ids such as 1,2,3");
    ids.push_back(*id);
    rest = trim(rest.substr(word.size()));
    if (rest.starts_with(',')) rest = trim(rest.substr(1));
  } while (!rest.empty());
  return ids;
}

std::string format_ids(const std::vector<TokenId>& ids) {
  return listed(ids, ",", [](TokenId id) { return std::to_string(id); });
}

std::string parse_device(std::string_view text) {
  constexpr std::string_view kIndexed = "cuda:";
  const bool indexed =
      text.starts_with(kIndexed) && read<std::uint16_t>(text.substr(kIndexed.size()));
  if (indexed || text == "auto" || text == "cpu" || text == "cuda") return std::string(text);
  reject(text, "auto, cpu, cuda or cuda:N");
}

std::optional<DType> parse_dtype(std::string_view text) {
  if (text == "f32" || text == "float32") return DType::f32;
  if (text == "f16" || text == "float16") return DType::f16;
  if (text == "bf16" || text == "bfloat16") return DType::bf16;
  if (text != "auto") reject(text, "auto, f32, f16 or bf16");
  return std::nullopt;
}

TranscriptFormat parse_transcript_format(std::string_view text) {
  if (text == "text") return TranscriptFormat::text;
  if (text == "srt") return TranscriptFormat::srt;
  if (text == "vtt") return TranscriptFormat::vtt;
  if (text == "json") return TranscriptFormat::json;
  fail("expected text, srt, vtt or json, but got {}", quote(text));
}

std::pair<std::int64_t, std::int64_t> parse_image_size(std::string_view text) try {
  constexpr CountRange kSides{1, 1 << 30};
  const std::size_t times = text.find_first_of("xX");
  const std::int64_t width = parse_count(text.substr(0, times), kSides);
  return {width,
          times == std::string_view::npos ? width : parse_count(text.substr(times + 1), kSides)};
} catch (const Error&) {
  fail("expected a size in pixels, such as 512 or 768x512, but got {}", quote(text));
}

std::string parse_png_name(std::string_view text) {
  const std::string extension = ascii::lower(std::filesystem::path(text).extension().string());
  if (!extension.empty() && extension != ".png" && !is_stream(text)) {
    fail("expected a name that ends in .png, the format that is written, but got {}", quote(text));
  }
  return parse_nonempty(text);
}

std::string parse_quantization(std::string_view text) {
  return std::string(Quantization::named(text).name);
}

std::string parse_nonempty(std::string_view text) {
  if (text.empty()) fail("must not be empty");
  return std::string(text);
}

}  // namespace wick::cli

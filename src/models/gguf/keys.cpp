#include "models/gguf/keys.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"

namespace wick::gguf {

std::string KeyReader::operator[](std::string_view name) const {
  return fmt::format("{}.{}", prefix_, name);
}

template <typename T>
T KeyReader::checked(std::string_view name, std::optional<T> value, Config::Range<T> range,
                     std::optional<T> fallback) const {
  if (!value) value = fallback;
  if (!value) metadata_.fail_missing((*this)[name]);
  if (*value >= range.min && *value <= range.max) return *value;
  refuse(name, fmt::format("must be from {} to {}, but is {}; download or convert the model again",
                           range.min, range.max, *value));
}

std::int64_t KeyReader::integer(std::string_view name, limits::Integers range,
                                std::optional<std::int64_t> fallback) const {
  return checked(name, metadata_.integer((*this)[name]), range, fallback);
}

double KeyReader::number(std::string_view name, limits::Numbers range,
                         std::optional<double> fallback) const {
  return checked(name, metadata_.number((*this)[name]), range, fallback);
}

void KeyReader::refuse(std::string_view name, std::string_view complaint) const {
  fail("{}: {} {}", metadata_.source(), (*this)[name], complaint);
}

std::string KeyWriter::key(std::string_view name) const {
  return fmt::format("{}.{}", prefix_, name);
}

void KeyWriter::integer(std::string_view name, std::int64_t value) const {
  constexpr std::int64_t kMax = std::numeric_limits<std::uint32_t>::max();
  set(name, static_cast<std::uint32_t>(std::min(value, kMax)));
}

void KeyWriter::warn_if_run_elsewhere(std::string_view name) const {
  warn("{}: this model needs {}, which wick reads but llama.cpp ignores", metadata_.source(),
       key(name));
}

void KeyWriter::refuse(std::string_view feature) const {
  fail(
      "{}: GGUF's {} architecture cannot express {}; run the model from its safetensors, with "
      "--quant",
      metadata_.source(), prefix_, feature);
}

}  // namespace wick::gguf

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/gguf_metadata.h"
#include "models/families.h"

namespace wick::gguf {

/// Reads the keys under one prefix, such as "llama", and checks each value against its range.
/// A key that is left out gives `fallback`, and is an error without one.
class KeyReader {
 public:
  KeyReader(const Metadata& metadata, std::string_view prefix)
      : metadata_(metadata), prefix_(prefix) {}

  const Metadata& metadata() const { return metadata_; }
  /// The whole key.
  std::string operator[](std::string_view name) const;
  bool has(std::string_view name) const { return metadata_.has((*this)[name]); }

  std::int64_t integer(std::string_view name, limits::Integers range,
                       std::optional<std::int64_t> fallback = {}) const;
  double number(std::string_view name, limits::Numbers range,
                std::optional<double> fallback = {}) const;

  /// Throws "<file>: <key> <complaint>".
  [[noreturn]] void refuse(std::string_view name, std::string_view complaint) const;

 private:
  template <typename T>
  T checked(std::string_view name, std::optional<T> value, Config::Range<T> range,
            std::optional<T> fallback) const;

  const Metadata& metadata_;
  std::string_view prefix_;
};

/// Writes the keys under one prefix, in the types that llama.cpp insists on.
class KeyWriter {
 public:
  KeyWriter(Metadata& metadata, std::string_view prefix) : metadata_(metadata), prefix_(prefix) {}

  void integer(std::string_view name, std::int64_t value) const;
  void number(std::string_view name, double value) const { set(name, static_cast<float>(value)); }
  void set(std::string_view name, const auto& value) const { metadata_.set(key(name), value); }

  /// Says that a key which was needed means nothing to llama.cpp in this architecture.
  void warn_if_run_elsewhere(std::string_view name) const;
  /// Throws, for a model that has something which the architecture cannot express.
  [[noreturn]] void refuse(std::string_view feature) const;

 private:
  std::string key(std::string_view name) const;

  Metadata& metadata_;
  std::string_view prefix_;
};

}  // namespace wick::gguf

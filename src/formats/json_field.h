#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "formats/json.h"

namespace wick {

/// A value in a JSON document, which may be absent, with the path that leads to it. Reading it as
/// what it is not calls `Self::expected(what)`, which throws in the form of its file or API.
template <typename Self, typename Document = Json>
class JsonField {
 public:
  // NOLINTBEGIN(bugprone-crtp-constructor-accessibility): `Self` inherits them, as they are.
  explicit JsonField(const Document& root) : value_(&root) {}
  JsonField(const Document* value, std::string path) : value_(value), path_(std::move(path)) {}
  // NOLINTEND(bugprone-crtp-constructor-accessibility)

  /// False if the value is absent or null.
  explicit operator bool() const { return !json().is_null(); }
  const Document& json() const {
    static const Document null;
    return value_ != nullptr ? *value_ : null;
  }
  const std::string& path() const { return path_; }
  /// The value in a few words, for messages.
  std::string found() const {
    if (value_ == nullptr) return "missing";
    if (value_->is_string()) return quote(string());
    // JSON has no spelling for these, but a GGUF file's keys may hold them.
    if (value_->is_number_float() && !std::isfinite(value_->template get<double>()))
      return "not finite";
    return value_->is_structured() ? fmt::format("an {}", value_->type_name()) : value_->dump();
  }

  /// Absent if this is. In an OrderedJson it takes linear time, so never call it for each key.
  Self operator[](std::string_view key) const {
    const Document* member = nullptr;
    if (*this) {
      if (const auto entry = object().find(key); entry != value_->end()) member = &*entry;
    }
    return Self(member, path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key));
  }
  Self item(std::size_t index) const {
    return Self(&json()[index], fmt::format("{}[{}]", path_, index));
  }
  std::vector<Self> items() const {
    require(json().is_array(), "an array");
    std::vector<Self> all;
    all.reserve(json().size());
    for (std::size_t i = 0; i < json().size(); ++i) all.push_back(item(i));
    return all;
  }

  const Document& object() const {
    require(json().is_object(), "an object");
    return json();
  }
  const std::string& string() const {
    require(json().is_string(), "a string");
    return json().template get_ref<const std::string&>();
  }
  std::int64_t integer(std::int64_t least,
                       std::int64_t most = std::numeric_limits<std::int64_t>::max()) const {
    const std::optional<std::int64_t> value = integer_in(json(), least, most);
    if (!value) self().expected(fmt::format("an integer from {} to {}", least, most));
    return *value;
  }
  double number(double least, double most) const {
    const double value = json().is_number() ? json().template get<double>() : NAN;
    if (value >= least && value <= most) return value;
    self().expected(fmt::format("a number from {:g} to {:g}", least, most));
  }
  /// It makes no path for an id that is right, as there may be millions.
  std::vector<std::int32_t> token_ids(std::int64_t vocabulary) const {
    require(json().is_array() || !*this, "an array of token ids");
    std::vector<std::int32_t> ids;
    for (const Document& value : json()) {
      const std::optional<std::int64_t> id = integer_in(value, 0, vocabulary - 1);
      if (!id) item(ids.size()).expected(fmt::format("a token id from 0 to {}", vocabulary - 1));
      ids.push_back(static_cast<std::int32_t>(*id));
    }
    return ids;
  }

  // These give `fallback` for a value that is absent or null.

  bool boolean_or(bool fallback) const {
    require(json().is_boolean() || !*this, "true or false");
    return *this ? json().template get<bool>() : fallback;
  }
  std::string string_or(std::string_view fallback) const {
    return *this ? string() : std::string(fallback);
  }
  std::int64_t integer_or(std::int64_t fallback, std::int64_t least, std::int64_t most) const {
    return *this ? integer(least, most) : fallback;
  }
  float number_or(float fallback, double least, double most) const {
    return *this ? static_cast<float>(number(least, most)) : fallback;
  }

 private:
  const Self& self() const { return static_cast<const Self&>(*this); }
  void require(bool holds, std::string_view what) const {
    if (!holds) self().expected(what);
  }

  /// Some languages write every number with a fraction.
  static std::optional<std::int64_t> integer_in(const Document& json, std::int64_t least,
                                                std::int64_t most) {
    if (json.is_number_float()) {
      const auto number = json.template get<double>();
      if (number != std::trunc(number) || std::abs(number) > 0x1p53) return std::nullopt;
    } else if (!json.is_number() ||
               (json.is_number_unsigned() &&
                !std::in_range<std::int64_t>(json.template get<std::uint64_t>()))) {
      return std::nullopt;
    }
    const auto value = json.template get<std::int64_t>();
    return value >= least && value <= most ? std::optional(value) : std::nullopt;
  }

  const Document* value_;
  std::string path_;
};

}  // namespace wick

#pragma once

#include <span>
#include <string>

#include "formats/json.h"

// Writing JSON. Vectors go straight into text, without a tree of values.
namespace wick::server::tei {

/// A float and its comma take no more, as in "-12345678848000.0,".
inline constexpr std::size_t kMaxFloatBytes = 18;

/// Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const OrderedJson& value);

/// The shortest decimal that reads back as this finite float. It always has a point or an exponent,
/// so that no client takes it for an integer.
void append_float(std::string& text, float value);
void append_floats(std::string& text, std::span<const float> values);
/// A JSON string with the base64 of the little-endian bytes.
void append_base64(std::string& text, std::span<const float> values);

/// Appends `[...]`, having `append_item(i)` write each of the items.
template <typename AppendItem>
void append_array(std::string& text, std::size_t count, AppendItem append_item) {
  text += '[';
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) text += ',';
    append_item(i);
  }
  text += ']';
}

}  // namespace wick::server::tei

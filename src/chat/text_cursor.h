#pragma once

#include <optional>
#include <string_view>

#include "chat/markers.h"

namespace wick {

/// Reads a text that may yet grow. A `take` that fails reads nothing.
class TextCursor {
 public:
  explicit TextCursor(std::string_view text) : text_(text) {}

  std::size_t position() const { return position_; }
  /// Whether more text could have changed any answer so far.
  bool needs_more() const { return needs_more_; }

  /// Zero at the end.
  char peek() { return has(position_) ? text_[position_] : '\0'; }
  std::optional<char> take_char() {
    return has(position_) ? std::optional(text_[position_++]) : std::nullopt;
  }

  std::string_view take_bytes(std::size_t count) { return take_to(position_ + count); }
  std::string_view take_spaces() { return take_to(text_.find_first_not_of(kSpaces, position_)); }
  /// All that comes before one of these characters.
  std::string_view take_before(std::string_view stops) {
    return take_to(text_.find_first_of(stops, position_));
  }

  /// Whether `literal` comes next, whatever the spacing of the two.
  bool take(std::string_view literal) {
    std::size_t at = position_;
    for (const char c : literal) {
      if (is_space(c)) continue;
      while (has(at) && is_space(text_[at])) ++at;
      if (!has(at) || text_[at] != c) return false;
      ++at;
    }
    position_ = at;
    return true;
  }

  /// The same, but it reads nothing.
  bool sees(std::string_view literal) {
    const std::size_t start = position_;
    const bool is_next = take(literal);
    position_ = start;
    return is_next;
  }

  /// Passes the next `marker`, if it is within reach, and returns what stood before it.
  std::optional<std::string_view> take_through(std::string_view marker,
                                               std::size_t reach = std::string_view::npos) {
    const std::string_view window = text_.substr(position_, reach);
    const std::size_t size = window.find(marker);
    if (size == std::string_view::npos) {
      needs_more_ = needs_more_ || window.size() < reach;
      return std::nullopt;
    }
    position_ += size + marker.size();
    return window.substr(0, size);
  }

 private:
  bool has(std::size_t at) {
    needs_more_ = needs_more_ || at >= text_.size();
    return at < text_.size();
  }

  std::string_view take_to(std::size_t end) {
    const std::size_t begin = std::exchange(position_, has(end) ? end : text_.size());
    return text_.substr(begin, position_ - begin);
  }

  std::string_view text_;
  std::size_t position_ = 0;
  bool needs_more_ = false;
};

}  // namespace wick

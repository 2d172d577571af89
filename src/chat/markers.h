#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace wick {

inline constexpr std::string_view kSpaces = " \t\r\n";
inline bool is_space(char c) { return kSpaces.find(c) != std::string_view::npos; }

inline std::string_view without_outer_spaces(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  return text.empty() ? text : text.substr(text.find_first_not_of(kSpaces));
}

/// The bracketed parts of these texts, which a tokenizer may have as special tokens.
inline std::vector<std::string_view> markers_in(std::initializer_list<std::string_view> texts) {
  using Brackets = std::pair<std::string_view, std::string_view>;
  std::vector<std::string_view> markers;
  for (const std::string_view text : texts) {
    for (const auto& [left, right] : {Brackets{"<", ">"}, {"[", "]"}, {"｜", "｜"}}) {
      for (std::size_t at = text.find(left); at != text.npos; at = text.find(left, at + 1)) {
        const std::size_t end = text.find(right, at + 1);
        if (end != text.npos) markers.push_back(text.substr(at, end + right.size() - at));
      }
    }
  }
  return markers;
}

/// Passes text on until a marker appears, and withholds what may be its start or the white space
/// before it. The marker's first character must not occur in it again.
class MarkerScanner {
 public:
  explicit MarkerScanner(std::string_view marker) : marker_(marker) {}

  /// Returns whether `c` completes the marker, in which case `take` has to follow.
  bool push(char c, std::string& passed) {
    if (matched_ > 0 && c != marker_[matched_]) passed += take();
    withheld_ += c;
    if (c == marker_[matched_]) return ++matched_ == marker_.size();
    if (!is_space(c)) passed += take();
    return false;
  }

  /// What is withheld.
  std::string take() {
    matched_ = 0;
    return std::exchange(withheld_, {});
  }

  bool is_within_marker() const { return matched_ > 0; }

 private:
  std::string_view marker_;
  std::string withheld_;
  std::size_t matched_ = 0;
};

}  // namespace wick

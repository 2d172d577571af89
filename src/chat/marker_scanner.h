#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace wick {

inline constexpr std::string_view kSpaces = " \t\r\n";
inline bool is_space(char c) { return kSpaces.find(c) != std::string_view::npos; }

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

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wick {

/// Passes streamed text on until a stop string appears, and withholds whatever could be the start
/// of one. The first stop string to be complete counts, however the text is cut into pieces.
class StopFilter {
 public:
  /// Throws if one of them is empty or not UTF-8.
  explicit StopFilter(std::vector<std::string> stops);

  /// The text that is now known to come before any stop string.
  std::string push(std::string_view text);
  /// What is still withheld, once no more text will come.
  std::string finish();
  bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string withheld_;
  bool stopped_ = false;
};

}  // namespace wick

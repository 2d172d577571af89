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
  /// The same for text that can be part of a stop string, but is never passed on.
  std::string push_hidden(std::string_view text);
  /// What is still withheld, once no more text will come.
  std::string finish();
  bool stopped() const { return !found_.empty(); }
  /// The stop string that ended the text, or nothing.
  const std::string& found() const { return found_; }
  /// Whether a stop string has all of `text` in it.
  bool spells_out(std::string_view text) const;

 private:
  std::string append(std::string_view text, bool is_hidden);
  /// Gives up so many of the withheld bytes, and returns those that are not hidden.
  std::string release(std::size_t size);

  std::vector<std::string> stops_;
  std::string withheld_;
  /// For each withheld byte.
  std::vector<bool> is_hidden_;
  std::string found_;
};

}  // namespace wick

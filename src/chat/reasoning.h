#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/marker_scanner.h"

namespace wick {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

/// Whether a reply starts with reasoning.
enum class Reasoning : std::uint8_t { none, optional, opened_by_prompt };

/// What a model that can reason does after this prompt.
Reasoning reasoning_after(std::string_view prompt);

/// Finds where a reply's answer starts. The result is the same however the text is cut into pieces.
class ReasoningSplitter {
 public:
  struct Parts {
    /// What comes before the answer, as it was written.
    std::string preamble;
    /// The same without the markers and the white space beside them.
    std::string reasoning;
    std::string answer;
  };

  explicit ReasoningSplitter(Reasoning reasoning);

  /// Keeps the white space that comes next out of the reasoning and the answer.
  void skip_space() { skips_space_ = true; }
  /// What is now certain.
  Parts push(std::string_view text);
  /// The rest, once no more text will come.
  Parts finish();

 private:
  enum class State : std::uint8_t { start, reasoning, answer };

  void push_start(char c, Parts& parts);
  void enter(State state);

  State state_;
  bool skips_space_ = false;
  MarkerScanner opener_{kThinkOpen};
  MarkerScanner closer_{kThinkClose};
};

}  // namespace wick

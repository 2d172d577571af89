#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "chat/markers.h"

namespace wick {

/// How a model sets its reasoning off from its answer.
struct ReasoningSyntax {
  /// Whether a reply is a series of messages, each with a header that names its channel.
  bool has_channels() const { return !header_end.empty(); }
  /// All that leads from the reasoning to what follows it.
  std::string ending() const { return std::string(close).append(next_message); }
  /// What may be special tokens. The first is the syntax's own.
  std::vector<std::string_view> markers() const {
    return markers_in({open, close, next_message, format_marker});
  }

  /// The first character of `close` must not occur in it again, nor without channels `open`'s.
  std::string_view open, close;

  // Only with channels, where `close` ends every message.
  std::string_view next_message;
  std::string_view answer_header;
  /// In a header, these name the tool that is called and the format of the message.
  std::string_view recipient_marker, format_marker;
  std::string_view header_end;
};

inline constexpr ReasoningSyntax kThinkTags{.open = "<think>", .close = "</think>"};
inline constexpr ReasoningSyntax kMistralThoughts{.open = "[THINK]", .close = "[/THINK]"};
inline constexpr ReasoningSyntax kGemmaThoughts{.open = "<|channel>thought", .close = "<channel|>"};
inline constexpr ReasoningSyntax kHarmonyChannels{.open = "<|channel|>analysis<|message|>",
                                                  .close = "<|end|>",
                                                  .next_message = "<|start|>assistant",
                                                  .answer_header = "<|channel|>final<|message|>",
                                                  .recipient_marker = "to=",
                                                  .format_marker = "<|constrain|>",
                                                  .header_end = "<|message|>"};

/// The commonest is last, since a tokenizer may have it beside its own.
inline constexpr std::array kReasoningSyntaxes{&kHarmonyChannels, &kGemmaThoughts,
                                               &kMistralThoughts, &kThinkTags};

/// Whether a reply starts with reasoning.
struct Reasoning {
  /// Null if it does not.
  const ReasoningSyntax* syntax = nullptr;
  /// Whether the prompt has opened it. Otherwise that is up to the model.
  bool is_open = false;

  std::strong_ordering operator<=>(const Reasoning&) const = default;
};

/// What a model that can reason does after this prompt.
Reasoning reasoning_after(std::string_view prompt, const ReasoningSyntax& syntax);

/// The same for one that continues this much of its message.
Reasoning reasoning_within(std::string_view message, const ReasoningSyntax& syntax);

/// Tells a reply's reasoning from its answer. The result is the same however the text is cut into
/// pieces.
class ReasoningSplitter {
 public:
  struct Parts {
    /// What is no part of the answer, as it was written.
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

  bool is_reasoning() const { return state_ == State::reasoning; }

 private:
  /// An `answer` lasts to the end of the reply, and a `message` to the next header.
  enum class State : std::uint8_t { start, header, reasoning, message, answer };

  void push_start(char c, Parts& parts);
  void push_header(char c, Parts& parts);
  void push_reasoning(char c, Parts& parts);
  void push_message(char c, Parts& parts);
  bool may_be_header() const;
  void enter(State state);

  ReasoningSyntax syntax_;
  State state_ = State::answer;
  bool skips_space_ = false;
  MarkerScanner opener_{syntax_.open};
  MarkerScanner closer_{syntax_.close};
  std::string header_;
};

}  // namespace wick

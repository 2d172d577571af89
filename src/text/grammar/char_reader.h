#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "text/grammar/char_set.h"

namespace wick::grammar {

/// What a character that is only partly written can still become.
class Candidates {
 public:
  /// Adds the part of `range` that lies `within` another.
  void add(CodeRange range, CodeRange within) {
    range = {std::max(range.first, within.first), std::min(range.last, within.last)};
    if (range.first <= range.last) ranges_[size_++] = range;
  }

  std::span<const CodeRange> ranges() const { return {ranges_.data(), size_}; }

 private:
  std::array<CodeRange, 6> ranges_;
  std::size_t size_ = 0;
};

/// Turns the bytes inside a JSON string into characters. ASCII's letters and digits have no \u
/// escape here: no encoder writes one, and names and keywords then come out as they are declared.
class CharReader {
 public:
  enum class Result { kInvalid, kPartial, kChar, kClosed };

  /// After kPartial, the caller has to stop unless there are `candidates`.
  Result push(char byte) {
    const auto unit = static_cast<unsigned char>(byte);
    if (mode_ != Mode::kBetween || unit >= 0x80) return push_part(unit);
    if (byte == '\\') return expect(Mode::kEscape, 0);
    code_ = unit;
    return byte == '"' ? Result::kClosed : unit < ' ' ? Result::kInvalid : Result::kChar;
  }

  bool is_between_chars() const { return mode_ == Mode::kBetween; }
  /// After kChar.
  char32_t code() const { return code_; }
  /// After kPartial.
  Candidates candidates() const;

 private:
  enum class Mode : std::uint8_t { kBetween, kUtf8, kEscape, kHex, kPairGap, kPairHex };

  Result push_part(unsigned char byte);
  Result push_escape(unsigned char byte);
  Result push_hex(unsigned char byte);

  Result expect(Mode mode, std::uint8_t bytes) {
    mode_ = mode;
    missing_ = bytes;
    code_ = 0;
    return Result::kPartial;
  }

  Result finish(char32_t code) {
    mode_ = Mode::kBetween;
    code_ = code;
    return Result::kChar;
  }

  char32_t code_ = 0;   // The bits so far.
  char32_t floor_ = 0;  // The lowest code of this many bytes, or with this high surrogate.
  Mode mode_ = Mode::kBetween;
  std::uint8_t missing_ = 0;
};

}  // namespace wick::grammar

#include "text/grammar/char_reader.h"

#include <string_view>

#include "core/utf8.h"

namespace wick::grammar {
namespace {

/// The codes that start with `bits`, and have `missing` more.
CodeRange starting_with(char32_t bits, int missing) {
  return {bits << missing, ((bits + 1) << missing) - 1};
}

void add_characters(Candidates& candidates, CodeRange codes, char32_t floor) {
  candidates.add(codes, {floor, kFirstSurrogate - 1});
  candidates.add(codes, {std::max<char32_t>(floor, kLastSurrogate + 1), kLastCode});
}

bool is_letter_or_digit(char32_t code) {
  return (code >= '0' && code <= '9') || ((code | 0x20U) >= 'a' && (code | 0x20U) <= 'z');
}

/// Adds those of `codes` that have an escape.
void add_escaped(Candidates& candidates, CodeRange codes) {
  candidates.add(codes, {0, '0' - 1});
  candidates.add(codes, {'9' + 1, 'A' - 1});
  candidates.add(codes, {'Z' + 1, 'a' - 1});
  add_characters(candidates, codes, 'z' + 1);
}

}  // namespace

CharReader::Result CharReader::push_part(unsigned char byte) {
  switch (mode_) {
    case Mode::kBetween:
      if (byte < 0xC0 || byte >= 0xF8) return Result::kInvalid;
      expect(Mode::kUtf8, byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3);
      code_ = byte & (0x3FU >> missing_);
      floor_ = missing_ == 1 ? 0x80 : missing_ == 2 ? 0x800 : kFirstAstral;
      return Result::kPartial;
    case Mode::kUtf8:
      if (!is_continuation(static_cast<char>(byte))) return Result::kInvalid;
      code_ = code_ << 6 | (byte & 0x3FU);
      return --missing_ > 0 ? Result::kPartial : finish(code_);
    case Mode::kEscape: return push_escape(byte);
    case Mode::kPairGap:
      if (byte != (missing_ == 2 ? U'\\' : U'u')) return Result::kInvalid;
      return --missing_ > 0 ? Result::kPartial : expect(Mode::kPairHex, 4);
    default: return push_hex(byte);
  }
}

CharReader::Result CharReader::push_escape(unsigned char byte) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::u32string_view kCodes = U"\"\\/\b\f\n\r\t";
  if (byte == 'u') return expect(Mode::kHex, 4);
  const std::size_t index = kLetters.find(static_cast<char>(byte));
  return index != kLetters.npos ? finish(kCodes[index]) : Result::kInvalid;
}

CharReader::Result CharReader::push_hex(unsigned char byte) {
  const char32_t lower = byte | 0x20U;
  const bool is_digit = byte >= '0' && byte <= '9';
  if (!is_digit && (lower < 'a' || lower > 'f')) return Result::kInvalid;
  code_ = code_ << 4 | (is_digit ? lower - '0' : lower - 'a' + 10);
  if (--missing_ > 0) return Result::kPartial;
  if (mode_ == Mode::kPairHex) return finish(floor_ + code_ - kFirstLowSurrogate);
  if (is_letter_or_digit(code_)) return Result::kInvalid;
  if (!is_surrogate(code_)) return finish(code_);
  floor_ = first_with_high_surrogate(code_);
  return expect(Mode::kPairGap, 2);
}

Candidates CharReader::candidates() const {
  Candidates result;
  const CodeRange all = {0, kLastCode};
  const CodeRange units = mode_ == Mode::kPairGap ? all : starting_with(code_, 4 * missing_);
  if (mode_ == Mode::kUtf8) {
    add_characters(result, starting_with(code_, 6 * missing_), floor_);
  } else if (mode_ == Mode::kEscape) {
    add_escaped(result, all);
  } else if (mode_ == Mode::kHex) {
    add_escaped(result, units);
    const char32_t first = std::max(units.first, kFirstSurrogate);
    const char32_t end = std::min<char32_t>(units.last + 1, kFirstLowSurrogate);
    if (first < end) {
      result.add(all, {first_with_high_surrogate(first), first_with_high_surrogate(end) - 1});
    }
  } else {
    const char32_t first = std::max(units.first, kFirstLowSurrogate);
    const char32_t last = std::min(units.last, kLastSurrogate);
    if (first <= last) {
      result.add(all, {floor_ + first - kFirstLowSurrogate, floor_ + last - kFirstLowSurrogate});
    }
  }
  return result;
}

}  // namespace wick::grammar

#include "text/grammar/char_reader.h"

#include <string_view>

#include "core/utf8.h"

namespace wick::grammar {
namespace {

constexpr char32_t kFirstLowSurrogate = 0xDC00;
constexpr char32_t kFirstAstral = 0x10000;
constexpr int kSurrogateBits = 10;
constexpr char32_t kDelete = 0x7F;

/// The codes that start with `bits`, and have `missing` more.
CodeRange starting_with(char32_t bits, int missing) {
  return {bits << missing, ((bits + 1) << missing) - 1};
}

char32_t first_with_high_surrogate(char32_t unit) {
  return kFirstAstral + ((unit - kFirstSurrogate) << kSurrogateBits);
}

void add_characters(Candidates& candidates, CodeRange codes, char32_t floor) {
  candidates.add(codes, {floor, kFirstSurrogate - 1});
  candidates.add(codes, {std::max<char32_t>(floor, kLastSurrogate + 1), kLastCode});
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
  if (code_ >= ' ' && code_ < kDelete) return Result::kInvalid;
  if (code_ < kFirstSurrogate || code_ > kLastSurrogate) return finish(code_);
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
    result.add(all, {0, ' ' - 1});
    for (const char32_t code : {U'"', U'/', U'\\'}) result.add(all, {code, code});
    add_characters(result, all, kDelete);
  } else if (mode_ == Mode::kHex) {
    result.add(units, {0, ' ' - 1});
    add_characters(result, units, kDelete);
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

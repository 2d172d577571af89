#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/bounds.h"
#include "text/tokenizer/unicode.h"

namespace wick::tokenization {

/// A range of bytes.
struct Span {
  std::size_t begin;
  std::size_t end;

  bool empty() const { return begin == end; }
  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
};

/// UTF-8 on its way through the stages.
struct Text {
  std::string bytes;
  /// How many leading bytes stem from the input's first character.
  std::size_t head = 0;
  /// The size that no stage may exceed.
  std::size_t limit = 0;
  /// For each byte, the character of the input that it stems from. Empty unless they are tracked.
  std::vector<Span> origins;

  static Text from_input(std::string_view input, bool at_start) {
    return {std::string(input), at_start && !input.empty() ? char_at(input, 0).end : 0,
            std::min(kMaxGrowth * input.size() + kGrowthSlack, kMaxTextBytes)};
  }

  /// Starts to track origins. The text is still the input's, from `offset` on.
  void track_origins(std::size_t offset);
  /// The part of the input that some bytes stem from, if origins are tracked.
  Span origin_of(Span span) const;
  /// A part of this text, with its share of the room to grow.
  Text slice(Span span) const;
};

/// The parts of a text that a model encodes one by one. None is empty.
using Words = std::vector<Span>;

[[noreturn]] void fail_overgrown();

/// Builds the text that replaces another. Each write names the position that it stems from, so
/// this is the one place that knows how a result lines up with the input.
class Rewriter {
 public:
  explicit Rewriter(const Text& source) : source_(source), result_{.limit = source.limit} {
    result_.bytes.reserve(source.bytes.size());
  }

  std::string_view source() const { return source_.bytes; }
  std::size_t size() const { return result_.bytes.size(); }

  void copy(Span span) {
    if (span.begin < source_.head) {
      result_.head = size() + std::min(span.end, source_.head) - span.begin;
    }
    result_.bytes += span.of(source());
    check_size();
    if (!source_.origins.empty()) copy_origins(span);
  }

  void write(std::size_t origin, std::string_view bytes) {
    result_.bytes += bytes;
    record(origin);
  }

  void write(std::size_t origin, char32_t code) {
    append_utf8(result_.bytes, code);
    record(origin);
  }

  /// Starts the result with bytes that stand in for no character.
  void write_before_all(std::string_view bytes);

  /// Spells each byte of `span` as the character that byte-level vocabularies use for it.
  void write_printable(Span span) {
    for (std::size_t i = span.begin; i < span.end; ++i) write(i, byte_to_printable(source()[i]));
  }

  Text finish() { return std::move(result_); }

 private:
  void record(std::size_t origin) {
    if (origin < source_.head) result_.head = size();
    check_size();
    if (!source_.origins.empty()) repeat_origin(origin);
  }

  void copy_origins(Span span);
  void repeat_origin(std::size_t origin);

  void check_size() const {
    if (size() > result_.limit) fail_overgrown();
  }

  const Text& source_;
  Text result_;
};

}  // namespace wick::tokenization

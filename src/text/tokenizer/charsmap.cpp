#include <utf8proc.h>

#include <cstdint>
#include <optional>

#include "core/fail.h"
#include "text/tokenizer/normalizers.h"

namespace wick::tokenization::normalizers {
namespace {

constexpr std::size_t kUnitBytes = 4;

std::uint32_t read_unit(std::string_view bytes) {
  std::uint32_t value = 0;
  for (std::size_t i = kUnitBytes; i-- > 0;) {
    value = value << 8 | static_cast<unsigned char>(bytes[i]);
  }
  return value;
}

[[noreturn]] void fail_broken(std::string_view reason) {
  fail("the precompiled_charsmap is broken: {}", reason);
}

/// SentencePiece's table of replacements: a size, a double-array trie of that many bytes, and the
/// NUL-terminated strings that its leaves point to.
class Charsmap {
 public:
  explicit Charsmap(std::string_view blob) {
    if (blob.size() < kUnitBytes) fail_broken("it is too short to hold a size");
    const std::size_t trie_bytes = read_unit(blob);
    blob.remove_prefix(kUnitBytes);
    if (trie_bytes == 0 || trie_bytes > blob.size() || trie_bytes % kUnitBytes != 0) {
      fail_broken(
          fmt::format("it claims a trie of {} bytes and holds {}", trie_bytes, blob.size()));
    }
    units_.reserve(trie_bytes / kUnitBytes);
    for (std::size_t i = 0; i < trie_bytes; i += kUnitBytes) {
      units_.push_back({read_unit(blob.substr(i))});
    }
    replacements_ = blob.substr(trie_bytes);
    check_leaves();
  }

  void operator()(Rewriter& out, Matcher& /*matcher*/) const {
    std::size_t begin = 0;
    utf8proc_int32_t previous = 0;
    utf8proc_int32_t state = 0;
    for_each_char(out.source(), [&](Char c) {
      const auto code = static_cast<utf8proc_int32_t>(c.code);
      if (c.begin > 0 && utf8proc_grapheme_break_stateful(previous, code, &state)) {
        rewrite_grapheme(out, {begin, c.begin});
        begin = c.begin;
      }
      previous = code;
    });
    rewrite_grapheme(out, {begin, out.source().size()});
  }

 private:
  struct Unit {
    std::uint32_t bits;

    bool is_leaf() const { return (bits >> 31) != 0; }
    bool has_leaf() const { return (bits & 0x100) != 0; }
    std::uint32_t label() const { return bits & 0x800000FF; }
    std::uint32_t offset() const { return bits >> 10 << ((bits & 0x200) >> 6); }
    std::uint32_t value() const { return bits & 0x7FFFFFFF; }
  };

  void check_leaves() const {
    if (!is_utf8(replacements_)) fail_broken("its replacements are not UTF-8");
    for (std::size_t i = 0; i < units_.size(); ++i) {
      if (units_[i].is_leaf() || !units_[i].has_leaf()) continue;
      const std::size_t leaf = i ^ units_[i].offset();
      if (leaf >= units_.size() || units_[leaf].value() >= replacements_.size() ||
          is_continuation(replacements_[units_[leaf].value()])) {
        fail_broken("an entry points outside its replacements");
      }
    }
  }

  /// The replacement for the shortest key that `text` starts with.
  std::optional<std::string_view> find(std::string_view text) const {
    std::size_t node = units_[0].offset();
    for (const char byte : text) {
      const auto label = static_cast<unsigned char>(byte);
      node ^= label;
      if (label == 0 || node >= units_.size() || units_[node].label() != label) break;
      const Unit unit = units_[node];
      node ^= unit.offset();
      if (unit.has_leaf()) return replacements_.c_str() + units_[node].value();
    }
    return std::nullopt;
  }

  /// `tokenizers` replaces a short grapheme whole if any key starts it, and else each character.
  void rewrite_grapheme(Rewriter& out, Span span) const {
    constexpr std::size_t kMaxWholeBytes = 5;
    const std::string_view grapheme = span.of(out.source());
    // It also takes the first thing that is kept for the start of the text.
    const auto origin = [&](std::size_t offset) {
      return out.size() == 0 ? 0 : span.begin + offset;
    };
    if (const auto whole = grapheme.size() <= kMaxWholeBytes ? find(grapheme) : std::nullopt) {
      std::size_t offset =
          0;  // Old and new characters pair off, and the last old one takes the rest.
      return for_each_char(*whole, [&](Char c) {
        out.write(origin(offset), c.code);
        if (const std::size_t next = char_at(grapheme, offset).end; next < grapheme.size())
          offset = next;
      });
    }
    for_each_char(grapheme, [&](Char c) {
      const std::string_view bytes = grapheme.substr(c.begin, c.end - c.begin);
      out.write(origin(c.begin), find(bytes).value_or(bytes));
    });
  }

  std::vector<Unit> units_;
  std::string replacements_;
};

}  // namespace

Normalizer precompiled(std::string_view charsmap) { return Charsmap(charsmap); }

}  // namespace wick::tokenization::normalizers

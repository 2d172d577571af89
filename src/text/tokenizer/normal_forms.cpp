// utf8proc supplies the tables. Its whole-string functions are not used: they order a run of marks
// in quadratic time, and forget where each character came from.

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "text/tokenizer/normalizers.h"

namespace wick::tokenization::normalizers {
namespace {

using Code = utf8proc_int32_t;

/// The character that two compose into, or 0.
Code compose(Code first, Code second) {
  constexpr Code kFirstCombining = 0x300;
  constexpr Code kHangulVowelOYae = 0x11A7;  // utf8proc mistakes it for an empty final consonant.
  if (second < kFirstCombining || second == kHangulVowelOYae) return 0;
  std::array pair = {first, second};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  return utf8proc_normalize_utf32(pair.data(), 2, options) == 1 ? pair[0] : 0;
}

/// Takes decomposed characters and writes them in normal form, a starter and its marks at a time.
class Cluster {
 public:
  Cluster(Rewriter& out, bool composes) : out_(out), composes_(composes) {}

  /// `is_first` among the parts that one character of the source decomposes into.
  void add(Code code, bool is_first) {
    const int order = utf8proc_get_property(code)->combining_class;
    const Item item{code, order, 0, is_first ? 1U : 0U};
    if (order == 0) {
      settle();
      if (composes_ && items_.size() == 1 && absorb(item)) return;
      write();
    }
    items_.push_back(item);
    items_.back().arrival = items_.size();
  }

  void flush() {
    settle();
    write();
  }

  /// Passes on text that is in normal form already.
  void copy(Span span) {
    flush();
    out_.copy(span);
    replaced_ = span.end;
  }

 private:
  struct Item {
    Code code;
    int order;  // The canonical combining class.
    std::size_t arrival;
    std::size_t replaces;  // How many characters of the source.
  };

  bool absorb(const Item& item) {
    const Code composed = items_[0].order == 0 ? compose(items_[0].code, item.code) : 0;
    if (composed == 0) return false;
    items_[0].code = composed;
    items_[0].replaces += item.replaces;
    return true;
  }

  /// Orders the marks, and folds into the starter those that no equal mark blocks.
  void settle() {
    if (items_.size() < 2) return;
    if (!std::ranges::is_sorted(items_, {}, &Item::order)) {
      std::ranges::sort(items_, {},
                        [](const Item& item) { return std::pair(item.order, item.arrival); });
    }
    if (!composes_) return;
    std::size_t kept = 1;
    for (const Item item : std::span(items_).subspan(1)) {
      const bool blocked = items_[kept - 1].order == item.order;
      if (blocked || !absorb(item)) items_[kept++] = item;
    }
    items_.resize(kept);
  }

  /// As in `tokenizers`, origins keep their order even where marks change theirs.
  void write() {
    for (const Item& item : items_) {
      const std::size_t origin = item.replaces > 0 || replaced_ == 0 ? replaced_ : replaced_ - 1;
      out_.write(origin, static_cast<char32_t>(item.code));
      for (std::size_t i = 0; i < item.replaces; ++i) {
        replaced_ = char_at(out_.source(), replaced_).end;
      }
    }
    items_.clear();
  }

  Rewriter& out_;
  bool composes_;
  std::vector<Item> items_;
  std::size_t replaced_ = 0;  // How far into the source the written characters reach.
};

}  // namespace

Normalizer unicode(Form form) {
  const bool composes = form == Form::kNfc || form == Form::kNfkc;
  const bool compatible = form == Form::kNfkc || form == Form::kNfkd;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  return [composes, options](Rewriter& out, Matcher& /*matcher*/) {
    const std::string_view text = out.source();
    Cluster cluster(out, composes);
    for (std::size_t position = 0; position < text.size();) {
      // ASCII is in every form already, though its last character may take a mark.
      std::size_t end = position;
      while (end < text.size() && static_cast<unsigned char>(text[end]) < 0x80) ++end;
      if (end > position + 1) {
        cluster.copy({position, end - 1});
        position = end - 1;
      }
      const Char c = char_at(text, position);
      std::array<Code, 32> parts;  // The longest decomposition has 18.
      const utf8proc_ssize_t count = utf8proc_decompose_char(
          static_cast<Code>(c.code), parts.data(), parts.size(), options, nullptr);
      for (utf8proc_ssize_t i = 0; i < count; ++i) cluster.add(parts.at(i), i == 0);
      position = c.end;
    }
    cluster.flush();
  };
}

}  // namespace wick::tokenization::normalizers

#include "tasks/prequantized/scheme.h"

#include <algorithm>

#include "core/fail.h"
#include "text/tokenizer/unicode.h"

namespace wick::prequantized {
namespace {

constexpr std::string_view kRegexMark = "re:";

/// Whether `text` holds the pieces between the stars of `glob`, in their order.
bool holds_glob(std::string_view text, std::string_view glob) {
  while (true) {
    const std::string_view piece = glob.substr(0, glob.find('*'));
    const std::size_t start = text.find(piece);
    if (start == text.npos || piece.size() == glob.size()) return start != text.npos;
    text.remove_prefix(start + piece.size());
    glob.remove_prefix(piece.size() + 1);
  }
}

}  // namespace

Modules::Modules(std::string text) : text_(std::move(text)) {
  if (!text_.starts_with(kRegexMark)) return;
  // As Python's re.match does, which the tools call.
  regex_ =
      tokenization::Pattern::regex(fmt::format(R"(\A(?:{}))", text_.substr(kRegexMark.size())));
}

bool Modules::contains(std::string_view module, bool is_projection) const {
  if (regex_)
    return tokenization::is_utf8(module) &&
           !tokenization::Matcher().find_all(*regex_, module).empty();
  if (text_ == "Linear") return is_projection;
  // The dots keep a name from matching within a longer one.
  return holds_glob(fmt::format(".{}.", module), fmt::format(".{}.", text_));
}

Modules Modules::renamed(const StoredLayout& layout) const {
  return regex_ ? *this : Modules(layout.renamed(text_));
}

std::optional<Coding> Scheme::coding_of(std::string_view module, bool is_projection) const {
  const auto rule = std::ranges::find_if(
      rules, [&](const Rule& each) { return each.modules.contains(module, is_projection); });
  return rule != rules.end() ? rule->coding : std::nullopt;
}

std::vector<Coding> Scheme::codings() const {
  std::vector<Coding> all;
  for (const Rule& rule : rules) {
    if (rule.coding && std::ranges::count(all, *rule.coding) == 0) all.push_back(*rule.coding);
  }
  return all;
}

Scheme Scheme::renamed(const StoredLayout& layout) const {
  Scheme scheme = *this;
  for (Rule& rule : scheme.rules) rule.modules = rule.modules.renamed(layout);
  return scheme;
}

}  // namespace wick::prequantized

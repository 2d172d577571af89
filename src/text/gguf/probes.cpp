#include "text/gguf/probes.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace wick::tokenization {
namespace {

/// Longer than any token of white space.
constexpr std::size_t kLongestRun = 160;
/// Texts are tried many to a call, which is several times as fast.
constexpr std::size_t kBatchSize = 256;

class Prober {
 public:
  Prober(const Tokenizer& original, const Tokenizer& copy) : original_(original), copy_(copy) {}

  bool differs(std::string_view text) const {
    const std::vector<TokenId> ids = original_.encode(text);
    return ids != copy_.encode(text) || original_.decode(ids) != copy_.decode(ids);
  }

  std::optional<std::string> search(std::span<const std::string> texts) const {
    while (!texts.empty()) {
      const std::span batch = texts.first(std::min(texts.size(), kBatchSize));
      texts = texts.subspan(batch.size());
      std::string lines;
      for (const std::string& text : batch) lines.append(text).append("\n");
      if (!differs(lines)) continue;
      const auto alone =
          std::ranges::find_if(batch, [&](const auto& text) { return differs(text); });
      return alone != batch.end() ? *alone : lines;
    }
    return std::nullopt;
  }

 private:
  const Tokenizer& original_;
  const Tokenizer& copy_;
};

}  // namespace

std::optional<std::string> find_difference(const Tokenizer& original, const Tokenizer& copy,
                                           std::span<const AddedToken> added_tokens,
                                           std::int64_t rows) {
  const Prober prober(original, copy);
  for (const char* start : {"a", " a"}) {
    if (prober.differs(start)) return start;
  }
  std::vector<std::string> texts;
  for (const AddedToken& token : added_tokens) {
    if (original.token_to_id(token.content).value_or(0) >= rows) continue;
    texts.push_back(fmt::format("a{}b", token.content));
    texts.push_back(fmt::format("a {} b", token.content));
  }
  for (const char blank : {' ', '\n', '\t'}) {
    for (std::size_t size = 1; size <= kLongestRun; ++size) {
      texts.push_back(fmt::format("a{}b", std::string(size, blank)));
    }
  }
  for (TokenId id = 0; id < std::min(rows, original.vocab_size()); ++id) {
    // Twice over, since the first token of a text may lose its space.
    texts.push_back(original.decode(std::array{id, id}));
  }
  return prober.search(texts);
}

}  // namespace wick::tokenization

#include "text/tokenizer/model_input.h"

#include <algorithm>

#include "core/fail.h"
#include "text/tokenizer/tokenizer_impl.h"

namespace wick {
namespace {

using tokenization::Slot;

void keep_at_most(std::vector<TokenId>& ids, std::int64_t count, bool from_end) {
  const std::int64_t excess = std::ssize(ids) - count;
  if (excess <= 0) return;
  const auto start = from_end ? ids.begin() : ids.end() - excess;
  ids.erase(start, start + excess);
}

/// The shorter text keeps up to half of the room, and the longer one takes the rest.
void truncate_longest_first(std::vector<TokenId>& first, std::vector<TokenId>& second,
                            std::int64_t room, bool from_end) {
  const bool first_is_longer = first.size() > second.size();
  std::vector<TokenId>& longer = first_is_longer ? first : second;
  std::vector<TokenId>& shorter = first_is_longer ? second : first;
  keep_at_most(shorter, room / 2, from_end);
  keep_at_most(longer, room - std::ssize(shorter), from_end);
}

}  // namespace

ModelInput encode_input(const Tokenizer& tokenizer, std::string_view first,
                        std::optional<std::string_view> second, const ModelInputOptions& options) {
  const tokenization::PostProcessor& processor =
      TokenizerImpl::of(tokenizer).pipeline.post_processor;
  if (second && !processor.pair) {
    fail("tokenizer: its post_processor has no template for a pair of texts; pass one text");
  }
  const tokenization::Layout& layout = second ? *processor.pair : processor.single;
  constexpr EncodeOptions kBare{.add_special_tokens = false};
  std::vector<TokenId> first_ids = tokenizer.encode(first, kBare);
  std::vector<TokenId> second_ids = tokenizer.encode(second.value_or(""), kBare);

  ModelInput input;
  if (options.max_tokens > 0) {
    const std::int64_t markers = options.add_special_tokens
                                     ? std::ranges::count(layout, Slot::Kind::kMarker, &Slot::kind)
                                     : 0;
    if (markers > options.max_tokens) {
      fail("tokenizer: a limit of {} tokens has no room for the {} special ones",
           options.max_tokens, markers);
    }
    input.truncated = std::ssize(first_ids) + std::ssize(second_ids) + markers > options.max_tokens;
    truncate_longest_first(first_ids, second_ids, options.max_tokens - markers,
                           options.truncate_left);
  }

  for (const Slot& slot : layout) {
    if (slot.kind != Slot::Kind::kMarker) {
      const auto& ids = slot.kind == Slot::Kind::kFirstText ? first_ids : second_ids;
      input.ids.insert(input.ids.end(), ids.begin(), ids.end());
    } else if (options.add_special_tokens) {
      input.ids.push_back(slot.marker);
    }
    input.type_ids.resize(input.ids.size(), slot.type_id);
  }
  return input;
}

}  // namespace wick

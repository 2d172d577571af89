#include "text/tokenizer/post_processor.h"

namespace wick::tokenization {
namespace {

void append_wrapped(Layout& layout, const Markers& markers, Slot::Kind text, std::int32_t type_id) {
  for (const TokenId id : markers.before) layout.push_back({.marker = id, .type_id = type_id});
  layout.push_back({.kind = text, .type_id = type_id});
  for (const TokenId id : markers.after) layout.push_back({.marker = id, .type_id = type_id});
}

PostProcessor wrapping_each(const Markers& first, const Markers& second, std::int32_t second_type) {
  Layout single;
  append_wrapped(single, first, Slot::Kind::kFirstText, 0);
  Layout pair = single;
  append_wrapped(pair, second, Slot::Kind::kSecondText, second_type);
  return {.single = std::move(single), .pair = std::move(pair)};
}

}  // namespace

PostProcessor PostProcessor::wrapping(const Markers& markers) {
  return wrapping_each(markers, markers, 1);
}

PostProcessor PostProcessor::bert(TokenId cls, TokenId sep) {
  return wrapping_each({{cls}, {sep}}, {{}, {sep}}, 1);
}

PostProcessor PostProcessor::roberta(TokenId cls, TokenId sep) {
  return wrapping_each({{cls}, {sep}}, {{sep}, {sep}}, 0);
}

Markers PostProcessor::markers() const {
  Markers result;
  std::vector<TokenId>* side = &result.before;
  for (const Slot& slot : single) {
    if (slot.kind == Slot::Kind::kMarker) {
      side->push_back(slot.marker);
    } else {
      side = &result.after;
    }
  }
  return result;
}

}  // namespace wick::tokenization

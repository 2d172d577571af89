#pragma once

#include <string_view>

#include "support/files.h"
#include "walker.h"

namespace wick::test {

inline grammar::ReplyForm form_of(std::string_view schema, std::string prefix = "",
                                  std::string suffix = "") {
  return {OrderedJson::parse(schema), std::move(prefix), std::move(suffix)};
}

/// The ids of `text` in a vocabulary from `bytes_and`.
inline std::vector<TokenId> spelt(std::string_view text) {
  std::vector<TokenId> ids;
  for (const char byte : text) ids.push_back(static_cast<unsigned char>(byte));
  return ids;
}

inline Walker& byte_walker() {
  static Walker walker(bytes_and({}));
  return walker;
}

/// Whether the masks let a reply start with `text`.
inline bool starts(std::string_view schema, std::string_view text) {
  return byte_walker().follow(*byte_walker().compile(form_of(schema)), spelt(text));
}

/// Whether they let it be `text`.
inline bool accepts(const grammar::ReplyForm& form, std::string_view text,
                    const grammar::ConstraintOptions& options = {}) {
  std::vector<TokenId> ids = spelt(text);
  ids.push_back(byte_walker().end_token());
  return byte_walker().follow(*byte_walker().compile(form, options), ids);
}

inline bool accepts(std::string_view schema, std::string_view text) {
  return accepts(form_of(schema), text);
}

inline std::string times(std::size_t count, std::string_view text) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

}  // namespace wick::test

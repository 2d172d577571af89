#include "text/jinja/traced_text.h"

namespace wick::jinja {

void TracedText::append(std::string_view text, Origin origin) {
  if (text.empty()) return;
  if (bytes_.empty()) {
    first_ = origin;
  } else if (origin != (changes_.empty() ? first_ : changes_.back().origin)) {
    changes_.push_back({bytes_.size(), origin});
  }
  bytes_ += text;
}

TracedText TracedText::slice(std::string_view part) const {
  TracedText result;
  for_each_stretch(part,
                   [&](std::string_view text, Origin origin) { result.append(text, origin); });
  return result;
}

Origin TracedText::origin_of(std::string_view part) const {
  Origin least = Origin::model;
  for_each_stretch(part, [&](std::string_view, Origin origin) { least = std::max(least, origin); });
  return least;
}

}  // namespace wick::jinja

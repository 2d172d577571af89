#include "engine/stop_filter.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "text/tokenizer/unicode.h"

namespace wick {

StopFilter::StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) {
  for (const std::string& stop : stops_) {
    if (stop.empty()) fail("generate: a stop string is empty; give it text, or leave it out");
    if (!tokenization::is_utf8(stop)) fail("generate: a stop string is not UTF-8; convert it");
  }
}

std::string StopFilter::push(std::string_view text) {
  if (stopped_) return {};
  withheld_ += text;

  // The end and the start of the match that ends first.
  std::pair match{std::string::npos, std::string::npos};
  for (const std::string& stop : stops_) {
    if (const std::size_t start = withheld_.find(stop); start != std::string::npos) {
      match = std::min(match, {start + stop.size(), start});
    }
  }
  if (match.second != std::string::npos) {
    stopped_ = true;
    return finish().substr(0, match.second);
  }

  std::string_view rest = withheld_;
  const auto starts_with_rest = [&](const std::string& stop) { return stop.starts_with(rest); };
  while (!rest.empty() && std::ranges::none_of(stops_, starts_with_rest)) rest.remove_prefix(1);
  std::string released = withheld_.substr(0, withheld_.size() - rest.size());
  withheld_.erase(0, released.size());
  return released;
}

std::string StopFilter::finish() { return std::exchange(withheld_, {}); }

}  // namespace wick

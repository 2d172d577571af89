#include "tasks/generate/stop_filter.h"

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

std::string StopFilter::push(std::string_view text) { return append(text, false); }

std::string StopFilter::push_hidden(std::string_view text) { return append(text, true); }

std::string StopFilter::finish() { return stopped() ? "" : release(withheld_.size()); }

bool StopFilter::spells_out(std::string_view text) const {
  return std::ranges::any_of(
      stops_, [&](const std::string& stop) { return stop.find(text) != std::string::npos; });
}

std::string StopFilter::append(std::string_view text, bool is_hidden) {
  if (stopped()) return {};
  withheld_ += text;
  is_hidden_.resize(withheld_.size(), is_hidden);

  // The end and the start of the match that ends first.
  std::pair match{std::string::npos, std::string::npos};
  for (const std::string& stop : stops_) {
    if (const std::size_t start = withheld_.find(stop); start != std::string::npos) {
      match = std::min(match, {start + stop.size(), start});
    }
  }
  if (match.second != std::string::npos) {
    found_ = withheld_.substr(match.second, match.first - match.second);
    return release(match.second);
  }

  std::string_view rest = withheld_;
  const auto starts_with_rest = [&](const std::string& stop) { return stop.starts_with(rest); };
  while (!rest.empty() && std::ranges::none_of(stops_, starts_with_rest)) rest.remove_prefix(1);
  return release(withheld_.size() - rest.size());
}

std::string StopFilter::release(std::size_t size) {
  std::string shown;
  for (std::size_t i = 0; i < size; ++i) {
    if (!is_hidden_[i]) shown += withheld_[i];
  }
  withheld_.erase(0, size);
  is_hidden_.erase(is_hidden_.begin(), is_hidden_.end() - std::ssize(withheld_));
  return shown;
}

}  // namespace wick

#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace wick::jinja {

/// Who wrote some text, from the most trusted to the least.
enum class Origin : std::uint8_t { model, request, tool_result };

/// A string that knows the origin of each of its characters. Text of unstated origin counts as the
/// request's, so an operation that loses track can never add trust.
class TracedText {
 public:
  TracedText() = default;
  explicit TracedText(std::string bytes, Origin origin = Origin::request)
      : bytes_(std::move(bytes)), first_(origin) {}

  const std::string& bytes() const { return bytes_; }
  std::size_t memory() const { return bytes_.size() + changes_.size() * sizeof(Change); }

  void append(std::string_view text, Origin origin);

  // Each `part` is a view into `bytes()`.
  TracedText slice(std::string_view part) const;
  /// The least trusted origin in it.
  Origin origin_of(std::string_view part) const;

  /// Visits each stretch that has one origin, with that origin.
  template <typename Visit>
  void for_each_stretch(std::string_view part, Visit visit) const {
    if (part.empty()) return;
    auto at = static_cast<std::size_t>(part.data() - bytes_.data());
    auto next = std::ranges::upper_bound(changes_, at, {}, &Change::at);
    Origin origin = next == changes_.begin() ? first_ : (next - 1)->origin;
    for (; next != changes_.end() && next->at - at < part.size(); ++next) {
      visit(part.substr(0, next->at - at), origin);
      part.remove_prefix(next->at - at);
      at = next->at;
      origin = next->origin;
    }
    visit(part, origin);
  }

 private:
  struct Change {
    std::size_t at;
    Origin origin;
  };

  std::string bytes_;
  Origin first_ = Origin::request;
  std::vector<Change> changes_;
};

}  // namespace wick::jinja

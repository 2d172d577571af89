#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ostream>

#include "core/fail.h"
#include "core/tape.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// A tensor with more elements shows only kEdge at each end of each dimension.
constexpr std::int64_t kMaxShown = 1000;
constexpr std::int64_t kEdge = 3;
constexpr std::size_t kLineWidth = 80;
constexpr std::string_view kOpening = "tensor(";

/// All in one notation, which suits their range.
std::vector<std::string> spell_floats(const std::vector<double>& values) {
  double least = std::numeric_limits<double>::infinity();
  double most = 0;
  bool are_whole = true;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    most = std::max(most, std::abs(value));
    are_whole &= value == std::trunc(value);
  }
  const bool is_scientific = most > 1e8 || most > 1000 * least || least < 1e-4;
  std::vector<std::string> words;
  words.reserve(values.size());
  for (const double value : values) {
    words.push_back(std::isnan(value)   ? "nan"
                    : std::isinf(value) ? fmt::format("{}", value)
                    : is_scientific     ? fmt::format("{:.4e}", value)
                    : are_whole         ? fmt::format("{:.0f}.", value)
                                        : fmt::format("{:.4f}", value));
  }
  return words;
}

std::vector<std::string> spell_elements(const Tensor& x) {
  if (is_floating_point(x.dtype())) return spell_floats(x.to_vector<double>());
  std::vector<std::string> words;
  for (const std::int64_t value : x.to_vector<std::int64_t>()) {
    words.push_back(x.dtype() == DType::boolean ? fmt::format("{}", value != 0)
                                                : std::to_string(value));
  }
  return words;
}

class Printer {
 public:
  explicit Printer(const Tensor& x) : shape_(x.shape()), is_cut_(x.numel() > kMaxShown) {
    words_ = spell_elements(shown(x, 0).to(Device::cpu()));
    for (const std::string& word : words_) width_ = std::max(width_, word.size());
  }

  /// Appends the next slice that starts at dimension d.
  void append(int d, std::string& text) {
    if (d == shape_.rank()) {
      text += fmt::format("{:>{}}", words_[next_++], width_);
      return;
    }
    const std::string indent(kOpening.size() + d + 1, ' ');
    const auto breaks = static_cast<std::size_t>(shape_.rank() - 1 - d);
    const auto separate = [&] {
      const bool is_full = text.size() - (text.rfind('\n') + 1) + width_ + 3 > kLineWidth;
      text += breaks > 0 || is_full
                  ? "," + std::string(std::max<std::size_t>(breaks, 1), '\n') + indent
                  : ", ";
    };
    text += '[';
    for (std::int64_t i = 0; i < (has_gap(d) ? 2 * kEdge : shape_[d]); ++i) {
      if (i > 0) separate();
      if (has_gap(d) && i == kEdge) {
        text += "...";
        separate();
      }
      append(d + 1, text);
    }
    text += ']';
  }

 private:
  bool has_gap(int d) const { return is_cut_ && shape_[d] > 2 * kEdge; }

  /// x without its gaps from dimension d on. It copies nothing that is left out.
  Tensor shown(const Tensor& x, int d) const {
    if (d == x.dim()) return x.dtype() == DType::f8_e4m3 ? x.to(DType::f32) : x;
    if (!has_gap(d)) return shown(x, d + 1);
    return cat({shown(x.narrow(d, 0, kEdge), d + 1), shown(x.narrow(d, -kEdge, kEdge), d + 1)}, d);
  }

  Shape shape_;
  bool is_cut_;
  std::vector<std::string> words_;
  std::size_t width_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& x) {
  if (!x.defined()) return "tensor(undefined)";
  const NoGrad unrecorded;
  std::string text(kOpening);
  const bool shows_elements = x.numel() > 0 && !is_quantized(x.dtype());
  if (shows_elements) {
    Printer(x).append(0, text);
  } else {
    text += x.numel() == 0 ? "[]" : "...";
  }
  if (!shows_elements || x.numel() > kMaxShown) text += fmt::format(", shape={}", x.shape());
  if (x.dtype() != DType::f32) text += fmt::format(", dtype={}", x.dtype());
  if (!x.device().is_cpu()) text += ", device=" + x.device().name();
  if (x.requires_grad()) text += ", requires_grad";
  return text + ")";
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << to_string(x); }

}  // namespace wick

#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "formats/json.h"
#include "text/grammar/decimal.h"
#include "text/grammar/number_text.h"

namespace wick::grammar {

enum class Side { kLower, kUpper };

/// A bound as a schema gives it.
struct NumberBound {
  Side side;
  const OrderedJson* number;
  bool is_exclusive = false;
};

/// The size of a JSON number, in the fewest digits that read as it.
Decimal size_of(const OrderedJson& number);

/// The multiples of a step within an interval, or all of its numbers.
class NumberSet {
 public:
  /// The places where a Decimal may have its point, both ends included.
  struct Points {
    int first;
    int last;
  };

  /// Takes an inclusive bound, which `excludes_zero` or lies `size` beyond it.
  void bound(Side side, const Decimal& size, bool excludes_zero);
  void keep_up_to(const Decimal& size);
  void keep_multiples(Step step);
  void clear();

  bool divides() const { return step_ && step_->factor != 1; }
  bool has_zero() const { return sizes_[0].low.is_zero() && sizes_[1].low.is_zero(); }
  /// Whether a member has just `digits`, of which the first is no zero, or goes on from them to
  /// `most_digits` or fewer.
  bool has(bool is_negative, std::string_view digits, Points points, std::size_t most_digits) const;

 private:
  struct Sizes {
    Decimal low;
    Decimal high = Decimal::infinity();
  };

  std::array<Sizes, 2> sizes_;  // Above zero, and below.
  std::optional<Step> step_;
};

/// The numbers that a value may be. Parsers read digits alone as an integer, and all else as a
/// double, so the bounds of the first are exact, and those of the second survive rounding.
class NumberRule {
 public:
  NumberRule();

  void bound(const NumberBound& bound);
  void keep_multiples(Step step);
  /// Keeps the numbers that have neither a fraction nor an exponent.
  void keep_integers() { reals_.clear(); }

  /// Whether its multiples are found by long division.
  bool divides() const { return integers_.divides() || reals_.divides(); }
  bool is_empty() const;
  /// Whether `text`, which has these `digits`, starts one of the numbers.
  bool is_alive(const NumberText& text, std::string_view digits) const;
  bool accepts(const NumberText& text, std::string_view digits) const;

 private:
  bool takes_zero(const NumberText& text) const;
  bool is_alive_without_digits(const NumberText& text) const;
  bool is_alive_in_exponent(const NumberText& text, std::string_view digits) const;

  NumberSet integers_;
  NumberSet reals_;
};

}  // namespace wick::grammar

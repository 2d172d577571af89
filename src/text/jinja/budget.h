#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "text/jinja/traced_text.h"

// A template comes with a model and is not trusted. These limits bound what it can cost.
namespace wick::jinja {

inline constexpr std::size_t kMaxSourceBytes = std::size_t{1} << 20;
/// Blocks and brackets within one another.
inline constexpr int kMaxSyntaxDepth = 64;
/// Operators, filters and lookups applied to one another's results.
inline constexpr int kMaxExpressionDepth = 200;
/// Blocks, expressions and macro calls under way at once.
inline constexpr int kMaxEvaluationDepth = 500;
inline constexpr int kMaxValueDepth = 200;
/// A step is one statement, expression or item, or kBytesPerStep bytes of text copied or searched.
inline constexpr std::size_t kMaxSteps = 50'000'000;
inline constexpr std::size_t kBytesPerStep = 16;
/// Of any one string, the output included.
inline constexpr std::size_t kMaxTextBytes = std::size_t{32} << 20;
/// Of all the values that a rendering holds at once.
inline constexpr std::size_t kMaxMemoryBytes = std::size_t{256} << 20;
/// The same as in Jinja's sandbox.
inline constexpr std::int64_t kMaxRangeItems = 100'000;

/// Meters the rendering on this thread while it lives. It is found through the thread rather than
/// passed along so that values can pay for themselves, and no filter can forget to.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

 private:
  friend class Reservation;
  friend void spend_steps(std::size_t steps);

  std::size_t steps_ = 0;
  std::size_t memory_ = 0;
};

void spend_steps(std::size_t steps);
inline void spend_bytes(std::size_t bytes) { spend_steps(1 + bytes / kBytesPerStep); }

/// Counts memory against the thread's budget, if there is one, which has to outlive it.
class Reservation {
 public:
  explicit Reservation(std::size_t bytes = 0);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  void grow(std::size_t bytes);

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

/// A string under construction, which stops at kMaxTextBytes.
class TextBuilder {
 public:
  TextBuilder& operator<<(std::string_view text) { return append(text, Origin::request); }
  TextBuilder& operator<<(const TracedText& text) { return append(text, text.bytes()); }
  TextBuilder& append(std::string_view text, Origin origin);
  /// `part` is a view into `source`.
  TextBuilder& append(const TracedText& source, std::string_view part);
  void repeat(const TracedText& text, std::int64_t count);
  TracedText take() { return std::move(text_); }

 private:
  void check_room(std::size_t bytes, std::size_t times) const;

  TracedText text_;
  Reservation reservation_;
};

/// One level of a recursion that may go `limit` levels deep.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit, std::string_view what);
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

/// Throws unless `depth` is within `limit`. `what` is a plural: "lists and dicts".
void check_depth(int depth, int limit, std::string_view what);

/// Throws for something that Jinja has and this interpreter lacks.
[[noreturn]] void refuse(std::string_view construct);

}  // namespace wick::jinja

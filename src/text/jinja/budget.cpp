#include "text/jinja/budget.h"

#include "core/fail.h"

namespace wick::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget() { current_budget = this; }

Budget::~Budget() { current_budget = nullptr; }

void spend_steps(std::size_t steps) {
  Budget* budget = current_budget;
  if (budget == nullptr) return;
  if (steps > kMaxSteps - budget->steps_) {
    fail("rendering takes more than the limit of {} steps", kMaxSteps);
  }
  budget->steps_ += steps;
}

Reservation::Reservation(std::size_t bytes) : budget_(current_budget) { grow(bytes); }

Reservation::~Reservation() {
  if (budget_ != nullptr) budget_->memory_ -= bytes_;
}

void Reservation::grow(std::size_t bytes) {
  if (budget_ == nullptr) return;
  if (bytes > kMaxMemoryBytes - budget_->memory_) {
    fail("rendering needs more than the limit of {} of memory", format_bytes(kMaxMemoryBytes));
  }
  spend_bytes(bytes);
  budget_->memory_ += bytes;
  bytes_ += bytes;
}

TextBuilder& TextBuilder::operator<<(std::string_view text) {
  repeat(text, 1);
  return *this;
}

void TextBuilder::repeat(std::string_view text, std::int64_t count) {
  if (text.empty() || count <= 0) return;
  const auto times = static_cast<std::size_t>(count);
  if (times > (kMaxTextBytes - text_.size()) / text.size()) {
    fail("the output or a string grows beyond the limit of {}", format_bytes(kMaxTextBytes));
  }
  reservation_.grow(text.size() * times);
  for (std::size_t i = 0; i < times; ++i) text_ += text;
}

DepthGuard::DepthGuard(int& depth, int limit, std::string_view what) : depth_(depth) {
  check_depth(depth + 1, limit, what);
  ++depth_;
}

void check_depth(int depth, int limit, std::string_view what) {
  if (depth > limit) fail("{} are nested deeper than the limit of {} levels", what, limit);
}

void refuse(std::string_view construct) { fail("{} is not supported", construct); }

}  // namespace wick::jinja

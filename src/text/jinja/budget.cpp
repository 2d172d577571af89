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

TextBuilder& TextBuilder::append(std::string_view text, Origin origin) {
  if (text.empty()) return *this;
  check_room(text.size(), 1);
  const std::size_t before = text_.memory();
  text_.append(text, origin);
  reservation_.grow(text_.memory() - before);
  return *this;
}

TextBuilder& TextBuilder::append(const TracedText& source, std::string_view part) {
  source.for_each_stretch(part,
                          [&](std::string_view text, Origin origin) { append(text, origin); });
  return *this;
}

void TextBuilder::repeat(const TracedText& text, std::int64_t count) {
  if (text.bytes().empty() || count <= 0) return;
  check_room(text.bytes().size(), static_cast<std::size_t>(count));
  if (count % 2 == 1) *this << text;
  if (count < 2) return;
  // Doubling makes few and long copies of a short text.
  TextBuilder twice;
  repeat((twice << text << text).take(), count / 2);
}

void TextBuilder::check_room(std::size_t bytes, std::size_t times) const {
  if (times > (kMaxTextBytes - text_.bytes().size()) / bytes) {
    fail("the output or a string grows beyond the limit of {}", format_bytes(kMaxTextBytes));
  }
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

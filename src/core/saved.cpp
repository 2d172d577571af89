#include "core/saved.h"

#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "core/fail.h"
#include "core/file_watch.h"
#include "core/tensor_impl.h"
#include "wick/autograd.h"

namespace wick {
namespace {

thread_local std::string_view saving_op;
thread_local Replay* current_replay = nullptr;
/// From the outermost to the innermost.
thread_local std::vector<Replay::Surroundings> current_surroundings;
thread_local std::optional<FileWatch> unchecked_files;

[[noreturn]] void fail_to_repeat() {
  fail("checkpoint: the function did not do the same when backward called it again");
}

}  // namespace

struct Saved::Slot {
  std::string op;
  Shape shape;
  DType dtype;
  std::uint64_t version;
  /// Undefined for as long as `replay` is set.
  Tensor tensor;
  std::shared_ptr<Replay> replay;
  /// The tensor itself, if it is a leaf that requires a gradient, and how often it was replaced.
  Tensor leaf = {};
  std::uint32_t replacements = 0;
};

Saved::Saved(const Tensor& x) {
  if (!x.defined()) return;
  slot_ = std::make_shared<Slot>(
      Slot{std::string(saving_op), x.shape(), x.dtype(), version_of(x), x.detach()});
  if (current_replay != nullptr) {
    current_replay->take(slot_);
  } else if (x.requires_grad() && x.is_leaf()) {
    slot_->leaf = x;
    slot_->replacements = TensorImpl::of(x).age.replacements;
  }
}

Tensor Saved::operator*() const {
  if (!slot_) return {};
  if (const std::shared_ptr<Replay> replay = slot_->replay) replay->repeat();
  if (const Tensor& leaf = slot_->leaf;
      leaf.defined() && TensorImpl::of(leaf).age.replacements != slot_->replacements &&
      leaf.shape() == slot_->shape) {
    return leaf.detach().to(slot_->tensor.device()).to(slot_->dtype);
  }
  if (version_of(slot_->tensor) != slot_->version) {
    fail(
        "backward: the gradient of {} needs a {} {} tensor that has since been changed in place; "
        "change a clone of it, or change it after backward",
        slot_->op, slot_->dtype, slot_->shape);
  }
  // Only a model's weights lie in watched files, and they are frozen.
  if (is_frozen(slot_->tensor)) {
    if (!unchecked_files) unchecked_files.emplace();
    unchecked_files->add(FileWatch(TensorImpl::of(slot_->tensor).data));
  }
  return slot_->tensor;
}

void Saved::check_files() {
  if (unchecked_files) std::exchange(unchecked_files, std::nullopt)->check();
}

std::string_view Saved::name_op(std::string_view op) { return std::exchange(saving_op, op); }

class Replay::Scope {
 public:
  explicit Scope(Replay& replay) : outer_(std::exchange(current_replay, &replay)) {}
  ~Scope() { current_replay = outer_; }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  Replay* outer_;
};

void Replay::run(const std::function<void()>& work, std::function<void()> again) {
  const auto replay = std::make_shared<Replay>();
  for (const auto& outer : std::views::reverse(current_surroundings)) {
    again = [outer, inner = std::move(again)] { within(outer, inner); };
  }
  replay->again_ = std::move(again);
  replay->outer_ = current_replay;
  const Scope scope(*replay);
  work();
}

void Replay::within(const Surroundings& surroundings, const std::function<void()>& work) {
  struct Leave {
    ~Leave() { current_surroundings.pop_back(); }
  };
  current_surroundings.push_back(surroundings);
  const Leave at_the_end;
  surroundings(work);
}

bool Replay::is_repeating() {
  const Replay* replay = current_replay;
  while (replay != nullptr && !replay->is_repeating_) replay = replay->outer_;
  return replay != nullptr;
}

std::uint64_t Replay::seed(std::uint64_t (*draw)()) {
  std::vector<Replay*> first_runs;
  Replay* replay = current_replay;
  for (; replay != nullptr && !replay->is_repeating_; replay = replay->outer_) {
    first_runs.push_back(replay);
  }
  if (replay != nullptr && replay->next_seed_ == replay->seeds_.size()) fail_to_repeat();
  const std::uint64_t seed = replay != nullptr ? replay->seeds_[replay->next_seed_++] : draw();
  for (Replay* each : first_runs) each->seeds_.push_back(seed);
  return seed;
}

void Replay::take(const std::shared_ptr<Saved::Slot>& slot) {
  if (!is_repeating_) {
    slot->tensor = {};
    slot->replay = shared_from_this();
    slots_.push_back(slot);
    return;
  }
  if (next_slot_ == slots_.size()) fail_to_repeat();
  const std::shared_ptr<Saved::Slot> first = slots_[next_slot_++].lock();
  if (!first) return;
  if (first->shape != slot->shape || first->dtype != slot->dtype) fail_to_repeat();
  first->tensor = slot->tensor;
  first->replay = nullptr;
}

void Replay::repeat() {
  is_repeating_ = true;
  next_slot_ = next_seed_ = 0;
  const Scope scope(*this);
  const NoGrad restores_the_mode;
  set_grad_enabled(true);
  again_();
  if (next_slot_ != slots_.size()) fail_to_repeat();
}

}  // namespace wick

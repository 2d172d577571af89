#include "core/tape.h"

#include <atomic>
#include <utility>

#include "core/change.h"
#include "core/fail.h"

namespace wick {
namespace {

thread_local bool grad_enabled = true;
/// The rules that the outermost ~Node of this thread has still to destroy.
thread_local std::vector<std::vector<Rule>>* doomed_rules = nullptr;

std::uint64_t next_order() {
  static std::atomic<std::uint64_t> count = 0;
  return count.fetch_add(1, std::memory_order_relaxed);
}

/// Null if x is no leaf.
Node::Leaf* leaf_of(const Tensor& x) {
  const std::shared_ptr<Node>& node = TensorImpl::of(x).origin.node;
  return node ? node->leaf.get() : nullptr;
}

void check_is_no_result(std::string_view op, const Tensor& x) {
  if (x.is_leaf()) return;
  fail("{}: the tensor is a result of {}, not a leaf; detach it first", op,
       Input(x).origin().node->op);
}

void check_may_require_gradient(std::string_view op, const Tensor& x) {
  if (is_floating_point(x.dtype())) return;
  fail("{}: only floats have gradients, but the tensor is {}", op, x.dtype());
}

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
void set_grad_enabled(bool enabled) { grad_enabled = enabled; }

Input::Input(const Tensor& x) {
  if (!asks_for_gradient(x)) return;
  const TensorImpl& self = TensorImpl::of(x);
  origin_ = self.has_changed_base() ? origin_in_base(x) : self.origin;
}

Node::Node(std::string_view name) : op(name), order(next_order()) {}

Node::~Node() {
  if (doomed_rules != nullptr) {
    doomed_rules->push_back(std::move(rules));
    return;
  }
  std::vector<std::vector<Rule>> doomed;
  doomed_rules = &doomed;
  rules.clear();
  while (!doomed.empty()) {
    const std::vector<Rule> next = std::move(doomed.back());
    doomed.pop_back();
  }
  doomed_rules = nullptr;
}

void Recording::begin(std::string_view op) {
  node_ = std::make_shared<Node>(op);
  grad_enabled = false;
  outer_op_ = Saved::name_op(node_->op);
}

void Recording::end() const {
  Saved::name_op(outer_op_);
  grad_enabled = true;
}

void Recording::add(Rule rule) {
  node_->rules.push_back(std::move(rule));
  // The rule's input may be a view whose node was only just made.
  node_->order = next_order();
}

Tensor Recording::attach(const Tensor& out) {
  Tensor result = out.detach();
  const auto index = static_cast<int>(node_->results.size());
  node_->results.push_back({out.shape(), out.dtype(), out.device()});
  if (is_floating_point(out.dtype())) TensorImpl::edit(result).origin = {node_, index};
  return result;
}

Tensor Recording::view_result(const Tensor& x, Tensor out, bool is_opaque) {
  if (node_) out = attach(out);
  const TensorImpl& source = TensorImpl::of(x);
  const bool inherits = source.is_view() && source.view.is_opaque;
  TensorImpl::link(out, TensorImpl::root_of(x),
                   is_opaque || inherits || (!node_ && x.requires_grad()));
  return out;
}

void refuse_gradient(std::string_view op, std::initializer_list<Tensor> inputs) {
  if (!is_recorded(std::span(inputs.begin(), inputs.size()))) return;
  fail("{}: it has no gradient, but an input requires one; detach that, or use no_grad", op);
}

void replace_data(const Tensor& x, const Tensor& data) {
  const bool is_same_shape = x.shape() == data.shape();
  const bool is_alike = is_same_shape && x.dtype() == data.dtype() && x.device() == data.device();
  if (!is_alike) check_is_no_result("replace_data", x);
  const bool required = x.requires_grad();
  if (required) check_may_require_gradient("replace_data", data);

  TensorImpl& self = TensorImpl::edit(x);
  TensorImpl next = TensorImpl::of(data.detach());
  next.age.replacements = self.age.replacements + 1;
  if (leaf_of(x) == nullptr) {
    next.origin = Input(x).origin();
  } else if (is_same_shape && is_floating_point(data.dtype())) {
    if (!is_alike) x.set_grad({});
    next.origin = self.origin;
    next.origin.node->results[0] = {data.shape(), data.dtype(), data.device()};
  } else {
    self.origin.node->is_spent = true;
  }
  self = std::move(next);
  x.requires_grad_(required);
}

bool Tensor::requires_grad() const {
  const TensorImpl& self = TensorImpl::of(*this);
  const std::shared_ptr<Node>& node = self.origin.node;
  return (node && (!node->leaf || node->leaf->collects)) || self.has_changed_base();
}

bool Tensor::is_leaf() const { return !requires_grad() || leaf_of(*this) != nullptr; }

Tensor Tensor::requires_grad_(bool required) const {
  if (required == requires_grad()) return *this;
  check_is_no_result("requires_grad_", *this);
  if (Node::Leaf* leaf = leaf_of(*this)) {
    leaf->collects = required;
    return *this;
  }
  check_may_require_gradient("requires_grad_", *this);
  auto node = std::make_shared<Node>("leaf");
  node->results.push_back({shape(), dtype(), device()});
  node->leaf = std::make_unique<Node::Leaf>();
  TensorImpl& self = TensorImpl::edit(*this);
  self.origin = {.node = std::move(node)};
  self.view = {};
  return *this;
}

Tensor Tensor::grad() const {
  Node::Leaf* leaf = leaf_of(*this);
  if (leaf == nullptr) return {};
  const std::lock_guard lock(leaf->mutex);
  return leaf->grad;
}

void Tensor::set_grad(const Tensor& gradient) const {
  Node::Leaf* leaf = leaf_of(*this);
  if (leaf == nullptr && !gradient.defined()) return;
  if (leaf == nullptr) fail("set_grad: the tensor must be a leaf that requires a gradient");
  if (gradient.defined() && (gradient.shape() != shape() || gradient.dtype() != dtype() ||
                             gradient.device() != device())) {
    fail("set_grad: the gradient must be {} {} on {}, but is {} {} on {}", dtype(), shape(),
         device().name(), gradient.dtype(), gradient.shape(), gradient.device().name());
  }
  const std::lock_guard lock(leaf->mutex);
  leaf->grad = gradient.defined() ? gradient.detach() : Tensor();
}

Tensor Tensor::detach() const {
  const TensorImpl& self = TensorImpl::of(*this);
  return TensorImpl::make(self.storage, self.data, self.shape, self.strides, self.dtype);
}

}  // namespace wick

#include "core/tape.h"

#include <atomic>
#include <utility>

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
       TensorImpl::of(x).origin.node->op);
}

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
void set_grad_enabled(bool enabled) { grad_enabled = enabled; }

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

Tensor Recording::attach(const Tensor& out) {
  TensorImpl result = TensorImpl::of(out);
  const auto index = static_cast<int>(node_->results.size());
  node_->results.push_back({out.shape(), out.dtype(), out.device()});
  result.origin = is_floating_point(out.dtype()) ? Origin{node_, index} : Origin{};
  return TensorImpl::make(std::move(result));
}

void refuse_gradient(std::string_view op, std::initializer_list<Tensor> inputs) {
  if (!is_recorded(std::span(inputs.begin(), inputs.size()))) return;
  fail("{}: it has no gradient, but an input requires one; detach that, or use no_grad", op);
}

void replace_data(const Tensor& leaf, const Tensor& data) {
  check_is_no_result("replace_data", leaf);
  const bool required = leaf.requires_grad();
  TensorImpl::edit(leaf) = TensorImpl::of(data.detach());
  leaf.requires_grad_(required);
}

bool Tensor::requires_grad() const {
  const std::shared_ptr<Node>& node = TensorImpl::of(*this).origin.node;
  return node && (!node->leaf || node->leaf->collects);
}

bool Tensor::is_leaf() const { return !requires_grad() || leaf_of(*this) != nullptr; }

Tensor Tensor::requires_grad_(bool required) const {
  if (required == requires_grad()) return *this;
  check_is_no_result("requires_grad_", *this);
  if (Node::Leaf* leaf = leaf_of(*this)) {
    leaf->collects = required;
    return *this;
  }
  if (!is_floating_point(dtype())) {
    fail("requires_grad_: only floats have gradients, but the tensor is {}", dtype());
  }
  auto node = std::make_shared<Node>("leaf");
  node->results.push_back({shape(), dtype(), device()});
  node->leaf = std::make_unique<Node::Leaf>();
  TensorImpl::edit(*this).origin = {.node = std::move(node)};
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
  return TensorImpl::make({self.storage, self.data, self.shape, self.strides, self.dtype});
}

}  // namespace wick

#include <map>

#include "core/fail.h"
#include "core/interrupt.h"
#include "core/saved.h"
#include "core/tape.h"
#include "ops/arguments.h"
#include "ops/reduce.h"

namespace wick {
namespace {

/// Whether x may be changed in place.
bool is_ours(const Tensor& x) {
  return TensorImpl::is_sole(x) && x.is_contiguous() && !is_frozen(x);
}

Tensor owned(Tensor x) { return is_ours(x) ? std::move(x) : x.clone(); }

Tensor zeros_for(const Node::Result& result) {
  return zeros(result.shape, result.dtype, result.device);
}

/// Visits the nodes that gradients reach, latest first, so each has all of its own by then.
class BackwardPass final : public Flow {
 public:
  void run(bool retain_graph) {
    while (!waiting_.empty()) {
      poll_interrupt();
      current_ = std::move(waiting_.extract(waiting_.begin()).mapped());
      Node& node = *current_.node;
      if (node.is_spent) {
        fail(
            "backward: an earlier backward has freed what {} saved; run the forward pass again, or "
            "pass retain_graph to the first one",
            node.op);
      }
      for (const Rule& rule : node.rules) rule(*this);
      Saved::check_files();
      if (retain_graph) continue;
      node.rules.clear();
      node.is_spent = true;
    }
  }

  bool reached(int result) const override { return current_.gradients[result].defined(); }

  const Tensor& gradient(int result) override {
    Tensor& total = current_.gradients[result];
    if (!total.defined()) total = zeros_for(current_.node->results[result]);
    return total;
  }

  Tensor take(int result) override {
    gradient(result);
    return owned(std::move(current_.gradients[result]));
  }

  void add(const Input& input, Tensor part) override {
    const Origin& origin = input.origin();
    const Node::Result& like = origin.node->results[origin.result];
    if (const TensorImpl& given = TensorImpl::of(part);
        given.origin.node || given.view.base.defined()) {
      part = part.detach();
    }
    if (part.shape() != like.shape) part = sum_to(part, like.shape, like.dtype);
    part = part.to(like.dtype).to(like.device);
    with_total(origin, [&](Tensor& total) {
      if (!total.defined()) {
        total = origin.node->leaf ? owned(std::move(part)) : std::move(part);
      } else if (origin.node->leaf || is_ours(total)) {
        total.add_(part);
      } else {
        total = total + part;
      }
    });
  }

  void add_zeros(const Input& input) override {
    with_total(input.origin(), [](const Tensor& /*total*/) {});
  }

  void update(const Input& input, const std::function<void(const Tensor&)>& change) override {
    const Origin& origin = input.origin();
    with_total(origin, [&](Tensor& total) {
      if (!total.defined()) total = zeros_for(origin.node->results[origin.result]);
      if (!origin.node->leaf || !total.is_contiguous()) total = owned(std::move(total));
      change(total);
    });
  }

 private:
  struct Reached {
    std::shared_ptr<Node> node;
    Tensors gradients;
  };

  /// A leaf takes each part at once, so that its gradient is never held twice.
  void with_total(const Origin& origin, const auto& change) {
    Saved::check_files();
    if (Node::Leaf* leaf = origin.node->leaf.get()) {
      if (!leaf->collects) return;
      if (origin.node->is_spent) {
        fail("backward: a leaf of {} has been given data of another shape since the forward pass",
             origin.node->results[0].shape);
      }
      const std::lock_guard lock(leaf->mutex);
      return change(leaf->grad);
    }
    Reached& entry = waiting_[origin.node->order];
    if (!entry.node) entry = {origin.node, Tensors(origin.node->results.size())};
    change(entry.gradients[origin.result]);
  }

  std::map<std::uint64_t, Reached, std::greater<>> waiting_;
  Reached current_;
};

}  // namespace

void Tensor::backward(const Tensor& gradient, bool retain_graph) const {
  Arguments check("backward");
  const Argument argument = check("the tensor", *this);
  if (!requires_grad()) {
    argument.reject("come from one that requires a gradient",
                    "does not, or was made under no_grad");
  }
  if (gradient.defined()) {
    check("gradient", gradient).real().shape(shape(), "the tensor's shape");
  } else if (numel() != 1) {
    argument.reject("have one element, or be given a gradient", fmt::format("is {}", shape()));
  }
  const NoGrad unrecorded;
  BackwardPass pass;
  pass.add(Input(*this), gradient.defined() ? gradient : ones_like(*this));
  pass.run(retain_graph);
}

}  // namespace wick

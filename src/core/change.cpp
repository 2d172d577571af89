#include "core/change.h"

#include <utility>

#include "core/fail.h"
#include "core/layout.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// Where a view lies in its base. It finds the same place in the base's gradient, once that has
/// the base's strides, so no chain of views has to be replayed.
class Region {
 public:
  Region(const Tensor& view, const Tensor& base)
      : shape_(view.shape()),
        strides_(view.strides()),
        offset_((data_as<std::byte>(view) - data_as<std::byte>(base)) / size_of(base.dtype())),
        base_strides_(base.strides()),
        base_is_contiguous_(base.is_contiguous()),
        base_extent_(extent_of(base)) {}

  /// A contiguous gradient of the base, with the base's strides.
  Tensor laid_out(Tensor gradient) const {
    if (base_is_contiguous_) return gradient;
    const Tensor memory = Tensor::empty({base_extent_}, gradient.dtype(), gradient.device());
    Tensor strided = as_strided(memory, gradient.shape(), base_strides_);
    strided.copy_(gradient);
    return strided;
  }

  Tensor in(const Tensor& laid_out) const {
    return as_strided(laid_out, shape_, strides_, offset_);
  }

  /// Adds the view's gradient to the base's contiguous `total`.
  void add(Tensor gradient, const Tensor& total) const {
    const Tensor strided = laid_out(total);
    Tensor place = in(strided);
    for (int d = 0; d < shape_.rank(); ++d) {
      if (strides_[d] != 0 || shape_[d] < 2) continue;
      // The elements of an expanded dimension are one element of the base.
      gradient = sum(gradient, d, /*keepdim=*/true);
      place = place.narrow(d, 0, 1);
    }
    place.add_(gradient);
    if (!base_is_contiguous_) total.copy_(strided);
  }

 private:
  Shape shape_;
  Shape strides_;
  std::int64_t offset_;
  Shape base_strides_;
  bool base_is_contiguous_;
  std::int64_t base_extent_;
};

/// A node whose only result is like x. Call it once the rule's inputs exist.
Origin origin_like(std::string_view op, const Tensor& x, Rule rule) {
  auto node = std::make_shared<Node>(op);
  node->results.push_back({x.shape(), x.dtype(), x.device()});
  node->rules.push_back(std::move(rule));
  return {std::move(node)};
}

[[noreturn]] void fail_to_follow(std::string_view op, std::string_view what) {
  fail(
      "{}: {} is a view that was taken under no_grad or by a custom op, so the tape cannot follow "
      "a change in place; take the view again, or use a clone",
      op, what);
}

}  // namespace

void Change::check_change(std::string_view op, const Tensor& target) {
  const TensorImpl& self = TensorImpl::of(target);
  const bool is_view = self.is_view();
  const Tensor& base = TensorImpl::root_of(target);
  if (base.requires_grad() && base.is_leaf()) {
    fail("{}: the target is {}a leaf that requires a gradient; change it under no_grad, or a clone",
         op, is_view ? "a view of " : "");
  }
  if (is_view && self.view.is_opaque) fail_to_follow(op, "the target");
  if (is_view && is_expanded(base)) {
    fail("{}: the target is a view of a tensor that repeats its elements; change a clone", op);
  }
}

void Change::record_overwrite(const Tensor& target, const Tensor& value) {
  const Input written(value);
  if (!written) return;
  const Tensor& base = TensorImpl::root_of(target);
  const Input before(base);
  // What is overwritten gets a gradient of zeros, and so its leaves get one, as in PyTorch.
  Rule rule;
  if (!TensorImpl::of(target).is_view()) {
    rule = [=](Flow& flow) {
      flow.add(written, flow.gradient(0));
      if (before) flow.add_zeros(before);
    };
  } else {
    rule = [=, region = Region(target, base), is_all = target.numel() == base.numel()](Flow& flow) {
      Tensor total = region.laid_out(flow.take(0));
      const Tensor place = region.in(total);
      const bool keeps_rest = before && !is_all;
      flow.add(written, keeps_rest ? place.clone() : place);
      if (keeps_rest) {
        place.fill_(0);
        flow.add(before, std::move(total));
      } else if (before) {
        flow.add_zeros(before);
      }
    };
  }
  TensorImpl& changed = TensorImpl::edit(base);
  changed.origin = origin_like(written.origin().node->op, base, std::move(rule));
  ++changed.age.changes;
}

Origin origin_in_base(const Tensor& view) {
  const TensorImpl& self = TensorImpl::of(view);
  if (self.view.is_opaque) fail_to_follow("autograd", "an input");
  return origin_like(
      "view", view, [base = Input(self.base()), region = Region(view, self.base())](Flow& flow) {
        flow.update(base, [&](const Tensor& total) { region.add(flow.gradient(0), total); });
      });
}

}  // namespace wick

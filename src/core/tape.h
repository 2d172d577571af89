#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/saved.h"
#include "core/tensor_impl.h"
#include "wick/autograd.h"

// The gradient tape. An op records itself like this:
//
//   Recording step("mul", a, b);
//   const Tensor out = compute(a, b);
//   if (step) {
//     step.on(a, [b = Saved(b)](const Tensor& g) { return g * *b; });
//     step.on(b, [a = Saved(a)](const Tensor& g) { return g * *a; });
//   }
//   return step.result(out);
namespace wick {

inline bool asks_for_gradient(const Tensor& x) { return x.defined() && x.requires_grad(); }
inline bool asks_for_gradient(std::span<const Tensor> tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& x) { return asks_for_gradient(x); });
}

/// Where a tensor's gradient goes. False for a tensor that is undefined or requires none.
class Input {
 public:
  explicit Input(const Tensor& x);

  explicit operator bool() const { return origin_.node != nullptr; }
  const Origin& origin() const { return origin_; }

 private:
  Origin origin_;
};

/// What a rule sees of `backward`.
class Flow {
 public:
  /// Whether any gradient has reached that result.
  virtual bool reached(int result) const = 0;
  /// With that result's shape and dtype, in any strides.
  virtual const Tensor& gradient(int result) = 0;
  /// The same, contiguous, for a node's last reader of it to change in place.
  virtual Tensor take(int result) = 0;
  /// Adds to an input's gradient. `part` may have any shape that the input broadcasts to, any float
  /// dtype and any device.
  virtual void add(const Input& input, Tensor part) = 0;
  /// Lets `backward` reach an input that is no leaf, and costs nothing if something else does too.
  virtual void add_zeros(const Input& input) = 0;
  /// An input's gradient so far, contiguous, for `change` to add to in place.
  virtual void update(const Input& input, const std::function<void(const Tensor&)>& change) = 0;

 protected:
  ~Flow() = default;
};

using Rule = std::function<void(Flow&)>;

/// A recorded op, or a leaf: a tensor that was asked to require a gradient.
struct Node {
  struct Result {
    Shape shape;
    DType dtype;
    Device device;
  };
  struct Leaf {
    std::mutex mutex;
    Tensor grad;
    /// A leaf that stops collecting keeps its gradient, and its place in the graphs so far.
    std::atomic<bool> collects = true;
  };

  explicit Node(std::string_view name);
  /// Frees the graph behind it in a loop, however deep that is.
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  std::string op;
  /// Rises with time, so a node's inputs come before it.
  std::uint64_t order;
  std::vector<Result> results;
  /// They own the nodes of the inputs. `backward` drops them, and sets `is_spent`. A leaf is spent
  /// once its tensor has another shape.
  std::vector<Rule> rules;
  bool is_spent = false;
  std::unique_ptr<Leaf> leaf;
};

/// Whether an op on these tensors, or lists of them, would be recorded.
bool is_recorded(const auto&... inputs) {
  return (asks_for_gradient(inputs) || ...) && is_grad_enabled();
}

/// One op's entry. While it lives, the ops that its op is made of are not recorded.
class Recording {
 public:
  explicit Recording(std::string_view op, const auto&... inputs) {
    if (is_recorded(inputs...)) begin(op);
  }
  ~Recording() {
    if (node_) end();
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  explicit operator bool() const { return node_ != nullptr; }

  void add(Rule rule);

  // These four do nothing for an input that requires no gradient.

  /// `formula` turns the result's gradient into the input's, as `Flow::add` takes it.
  template <typename Formula>
  void on(const Tensor& x, Formula formula) {
    if (!node_ || !asks_for_gradient(x)) return;
    add([input = Input(x), formula = std::move(formula)](Flow& flow) {
      flow.add(input, formula(flow.gradient(0)));
    });
  }

  /// The input's gradient is the result's.
  void pass_to(const Tensor& x) {
    on(x, [](const Tensor& g) { return g; });
  }

  /// For an op that reads only some of its input: formula(g, total) adds to `total` in place.
  template <typename Formula>
  void into(const Tensor& x, Formula formula) {
    if (!node_ || !asks_for_gradient(x)) return;
    add([input = Input(x), formula = std::move(formula)](Flow& flow) {
      flow.update(input, [&](const Tensor& total) { formula(flow.gradient(0), total); });
    });
  }

  /// The same by formula(g, total, index). Reading the saved index may call a checkpoint's
  /// function, so it is read before a leaf's `total` is locked.
  template <typename Formula>
  void into(const Tensor& x, const Tensor& index, Formula formula) {
    if (!node_ || !asks_for_gradient(x)) return;
    add([input = Input(x), saved = Saved(index), formula = std::move(formula)](Flow& flow) {
      const Tensor places = *saved;
      flow.update(input, [&](const Tensor& total) { formula(flow.gradient(0), total, places); });
    });
  }

  /// `out` as the op's next result. Only floats have gradients.
  Tensor result(Tensor out) { return node_ ? attach(out) : std::move(out); }

  /// The same for `out`, a new handle to some of x's elements, which follows their changes in place
  /// unless it is opaque.
  Tensor view_result(const Tensor& x, Tensor out, bool is_opaque = false);

 private:
  void begin(std::string_view op);
  void end() const;
  Tensor attach(const Tensor& out);

  std::shared_ptr<Node> node_;
  std::string_view outer_op_;
};

/// For an op without a gradient: throws if it would be recorded.
void refuse_gradient(std::string_view op, std::initializer_list<Tensor> inputs);

/// Gives x other elements, under all its handles. With the same shape it keeps its place in the
/// graphs so far, and with the same dtype and device too, its gradient.
void replace_data(const Tensor& x, const Tensor& data);

}  // namespace wick

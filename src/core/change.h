#pragma once

#include <string_view>

#include "core/tape.h"

// Changes in place on the tape. A base and its views have one history, which the base holds: a
// change through any of them gives the base a new origin, and the others take theirs from it when
// they are next used. An op in place records itself like this:
//
//   Change change("add_", target, other);
//   Argument("add_", "the target", target).writable();
//   change.pass_to(target);
//   change.pass_to(other);
//   compute(target, other);
//   change.commit();
namespace wick {

/// The entry of an op that overwrites `target`. Its rules are those of an op that makes a new
/// tensor, and an old value that they need has to be a clone.
class Change : public Recording {
 public:
  /// Throws if the tape could not follow the change.
  Change(std::string_view op, const Tensor& target, const auto&... inputs)
      : Recording(op, target, TensorImpl::of(target).base(), inputs...), target_(target) {
    if (*this) check_change(op, target);
  }

  /// Call it last, once the elements are written.
  void commit() {
    if (*this) record_overwrite(target_, result(target_));
  }

  static void check_change(std::string_view op, const Tensor& target);
  /// From here on, the elements of `target` are those of `value`, a result that lies in them.
  static void record_overwrite(const Tensor& target, const Tensor& value);

 private:
  const Tensor& target_;
};

/// The origin of a view whose base has been changed since it was taken.
Origin origin_in_base(const Tensor& view);

}  // namespace wick

#include <algorithm>
#include <optional>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

/// A [tokens, heads, dim] tensor with dense rows.
class Heads {
 public:
  explicit Heads(const Tensor& x) : elements_(x), shape_(x.shape()), strides_(x.strides()) {}

  Index tokens() const { return shape_[0]; }
  Index count() const { return shape_[1]; }
  Index dim() const { return shape_[2]; }
  Elements at(Index token, Index head) const {
    return elements_ + (token * strides_[0] + head * strides_[1]);
  }

 private:
  Elements elements_;
  const Shape& shape_;
  const Shape& strides_;
};

/// The rotation for one token.
class Rotation {
 public:
  Rotation(const RotaryArgs& args, Index dim)
      : positions_(data_as<int>(args.positions)),
        frequencies_(data_as<float>(args.inverse_frequencies)),
        n_(args.inverse_frequencies.size(-1)),
        token_stride_(args.inverse_frequencies.dim() == 2 ? n_ : 0),
        dim_(dim),
        magnitude_(args.magnitude),
        memory_(2 * n_ + dim) {}

  void set_token(Index token) {
    const auto position = static_cast<float>(positions_[token]);
    simd_.shift_scale(frequencies_ + token * token_stride_, n_, 0, position, cos());
    simd_.unary(UnaryOp::sin, cos(), n_, sin());
    simd_.unary(UnaryOp::cos, cos(), n_, cos());
    simd_.shift_scale(memory_.data(), 2 * n_, 0, magnitude_, memory_.data());
  }

  void apply(const Elements& from, const std::optional<RowNorm>& norm, const Elements& to) {
    float* result = to.array_or(sin() + n_);
    if (norm) (*norm)(from, dim_, result);
    const float* x = norm ? result : read(from, dim_, result);
    simd_.rotate(x, cos(), sin(), n_, result);
    if (x != result) std::copy(x + 2 * n_, x + dim_, result + 2 * n_);
    write(result, dim_, to);
  }

 private:
  float* cos() { return memory_.data(); }
  float* sin() { return memory_.data() + n_; }

  const Kernels& simd_ = kernels();
  const int* positions_;
  const float* frequencies_;
  Index n_, token_stride_, dim_;
  float magnitude_;
  /// The cosines, the sines and one head.
  Scratch memory_;
};

}  // namespace

bool rotate_and_cache(const RotaryArgs& args) {
  const Heads q(args.q), k(args.k), v(args.v);
  const Heads rotated_q(args.rotated_q), key_cache(args.key_cache), value_cache(args.value_cache);
  std::optional<RowNorm> q_norm, k_norm;
  if (args.q_norm != nullptr) q_norm.emplace(*args.q_norm);
  if (args.k_norm != nullptr) k_norm.emplace(*args.k_norm);
  const int* cache_rows = data_as<int>(args.cache_rows);
  parallel_for(q.tokens(), (q.count() + 2 * k.count()) * q.dim(), [&](Index begin, Index end) {
    Rotation rotation(args, q.dim());
    for (Index token = begin; token < end; ++token) {
      rotation.set_token(token);
      for (Index head = 0; head < q.count(); ++head) {
        rotation.apply(q.at(token, head), q_norm, rotated_q.at(token, head));
      }
      const Index row = cache_rows[token];
      if (row < 0 || row >= key_cache.tokens()) continue;
      for (Index head = 0; head < k.count(); ++head) {
        rotation.apply(k.at(token, head), k_norm, key_cache.at(row, head));
        move_elements(v.at(token, head), v.dim(), value_cache.at(row, head));
      }
    }
  });
  return true;
}

}  // namespace wick::cpu

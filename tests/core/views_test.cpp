#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "wick/error.h"
#include "wick/tensor.h"

// Random chains of views, beside a model that knows no strides: it copies every element.
namespace wick {
namespace {

using Index = std::vector<std::int64_t>;

std::int64_t count_of(const Index& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

/// From `low` to `high`, both included.
int pick(std::int64_t low, std::int64_t high) {
  return static_cast<int>(*rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1)));
}

struct Model {
  int rank() const { return static_cast<int>(sizes.size()); }

  /// A model of `shape`, whose element at an index is this one's at `source(index)`.
  Model remap(const Index& shape, const std::function<Index(Index)>& source) const {
    Model result{shape};
    for (std::int64_t flat = 0; flat < count_of(shape); ++flat) {
      Index index(shape.size());
      for (std::int64_t d = result.rank() - 1, rest = flat; d >= 0; rest /= shape[d--]) {
        index[d] = rest % shape[d];
      }
      const Index from = source(index);
      std::int64_t at = 0;
      for (int d = 0; d < rank(); ++d) at = at * sizes[d] + from[d];
      result.elements.push_back(elements.at(at));
    }
    return result;
  }

  /// Keeps the given positions of dimension `dim`.
  Model take(int dim, const Index& positions) const {
    Index shape = sizes;
    shape[dim] = std::ssize(positions);
    return remap(shape, [&](Index index) {
      index[dim] = positions[index[dim]];
      return index;
    });
  }

  Model permute(const Index& dims) const {
    Index shape;
    for (const std::int64_t d : dims) shape.push_back(sizes[d]);
    return remap(shape, [&](const Index& index) {
      Index from(index.size());
      for (int d = 0; d < rank(); ++d) from[dims[d]] = index[d];
      return from;
    });
  }

  /// Whether some strides give these elements, which are their own addresses.
  bool is_strided() const {
    for (int d = 0; d < rank() && !elements.empty(); ++d) {
      const std::int64_t run = count_of({sizes.begin() + d + 1, sizes.end()});
      for (std::int64_t i = 0; i < std::ssize(elements); ++i) {
        const bool has_next = i / run % sizes[d] + 1 < sizes[d];
        if (has_next && elements[i + run] - elements[i] != elements[run] - elements[0])
          return false;
      }
    }
    return true;
  }

  Index sizes;
  Index elements;
};

struct Pair {
  /// A dimension, and the same one as a user might write it.
  std::pair<int, int> pick_dim(int extra = 0) const {
    const int dim = pick(0, model.rank() + extra - 1);
    return {dim, pick(0, 1) == 0 ? dim : dim - model.rank() - extra};
  }

  Tensor tensor;
  Model model;
};

Index identity(int count) {
  Index order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Pair permute(const Pair& x) {
  Index dims = identity(x.model.rank());
  for (int d = 1; d < x.model.rank(); ++d) std::swap(dims[d], dims[pick(0, d)]);
  return {x.tensor.permute(Shape(dims)), x.model.permute(dims)};
}

Pair transpose(const Pair& x) {
  const auto [a, given_a] = x.pick_dim();
  const auto [b, given_b] = x.pick_dim();
  Index dims = identity(x.model.rank());
  std::swap(dims[a], dims[b]);
  return {x.tensor.transpose(given_a, given_b), x.model.permute(dims)};
}

Pair slice(const Pair& x) {
  const auto [dim, given] = x.pick_dim();
  const std::int64_t size = x.model.sizes[dim];
  const int start = pick(-size - 2, 1);
  const int end = pick(-1, size + 4);
  const int step = pick(1, 3);
  const std::int64_t first = start < 0 ? std::max<std::int64_t>(start + size, 0) : start;
  Index kept;
  for (std::int64_t i = first; i < size && i < (end < 0 ? end + size : end); i += step)
    kept.push_back(i);
  return {x.tensor.slice(given, start, end, step), x.model.take(dim, kept)};
}

Pair narrow(const Pair& x) {
  const auto [dim, given] = x.pick_dim();
  const int start = pick(0, x.model.sizes[dim] / 2);
  const std::int64_t rest = x.model.sizes[dim] - start;
  Index kept(pick(rest / 2, rest));
  std::iota(kept.begin(), kept.end(), start);
  return {x.tensor.narrow(given, start, std::ssize(kept)), x.model.take(dim, kept)};
}

Pair select(const Pair& x) {
  const auto [dim, given] = x.pick_dim();
  const std::int64_t size = x.model.sizes[dim];
  if (size == 0) return x;
  const int index = pick(-size, size - 1);
  Model model = x.model.take(dim, {(index + size) % size});
  model.sizes.erase(model.sizes.begin() + dim);
  return {x.tensor.select(given, index), model};
}

Pair squeeze(const Pair& x) {
  const auto [dim, given] = x.pick_dim();
  Model model = x.model;
  if (model.sizes[dim] == 1) model.sizes.erase(model.sizes.begin() + dim);
  return {x.tensor.squeeze(given), model};
}

Pair unsqueeze_and_expand(const Pair& x) {
  if (x.model.rank() == Shape::kMaxRank) return x;
  const auto [dim, given] = x.pick_dim(1);
  Model model = x.model;
  model.sizes.insert(model.sizes.begin() + dim, 1);
  Index shape(model.rank(), -1);
  shape[dim] = pick(1, 3);
  return {x.tensor.unsqueeze(given).expand(Shape(shape)), model.take(dim, Index(shape[dim], 0))};
}

/// Also checks that `view` succeeds exactly when some strides can show the new shape.
Pair view(const Pair& x) {
  Model model = x.model;
  model.sizes.clear();
  std::int64_t rest = std::ssize(model.elements);
  for (int parts = pick(0, 3); parts > 0; --parts) {
    const int size = pick(1, 6);
    if (rest % size != 0) continue;
    model.sizes.push_back(size);
    rest /= size;
  }
  model.sizes.insert(model.sizes.begin() + pick(0, model.rank()), rest);
  const Shape shape(model.sizes);
  RC_ASSERT(x.tensor.reshape(shape).to_vector<std::int64_t>() == model.elements);
  if (model.is_strided()) return {x.tensor.view(shape), model};
  RC_ASSERT_THROWS_AS(x.tensor.view(shape), Error);
  return x;
}

void check_a_chain() {
  Model model{Index(pick(0, 4))};
  for (std::int64_t& size : model.sizes) size = pick(1, 6);
  model.elements = identity(static_cast<int>(count_of(model.sizes)));
  Pair x{Tensor::from(model.elements, Shape(model.sizes)), model};
  // The first three also take a tensor without dimensions.
  const std::vector steps = {view,   permute, unsqueeze_and_expand, transpose, slice, narrow,
                             select, squeeze};
  for (int count = pick(1, 6); count > 0; --count) {
    x = steps[pick(0, x.model.rank() == 0 ? 2 : std::ssize(steps) - 1)](x);
    const Index& elements = x.model.elements;
    RC_ASSERT(to_string(x.tensor.shape()) == to_string(Shape(x.model.sizes)));
    RC_ASSERT(x.tensor.to_vector<std::int64_t>() == elements);
    const auto gap =
        std::ranges::adjacent_find(elements, [](auto a, auto b) { return b != a + 1; });
    RC_ASSERT(x.tensor.is_contiguous() == (gap == elements.end()));
  }
}

TEST(Views, AgreeWithAModelThatCopies) {
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = 2000;
  rc::detail::TestListenerAdapter quiet;
  const auto result =
      rc::detail::checkProperty(rc::detail::toProperty(check_a_chain), {}, params, quiet, {});
  if (!result.is<rc::detail::SuccessResult>()) FAIL() << result;
}

}  // namespace
}  // namespace wick

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "backends/cpu/attention_tile.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/tensor_impl.h"

// With the weights P = exp(S - log_sum_exp), and D the sum of dO × O along each row:
//
//   dS = P × (dO Vᵀ - D)      dQ = scale dS K      dK = scale dSᵀ Q      dV = Pᵀ dO
//
// A task owns one block of queries, or one block of keys, and sums over the other kind in order.
// So P and dS are computed twice, but no two tasks write the same row, and the result does not
// depend on the threads.
namespace wick::cpu {
namespace {

constexpr Index kQueryBlock = 96;

/// Rows of f32 that start as zeros, and are padded to whole vectors.
class PaddedMatrix {
 public:
  PaddedMatrix(Index rows, Index columns)
      : columns_(round_up(columns, kernels().lanes)),
        stride_(odd_cache_lines(columns_)),
        memory_(rows * stride_) {
    kernels().fill(0, rows * stride_, memory_.data());
  }

  Rows<float> rows() const { return {memory_.data(), stride_}; }
  float* operator[](Index row) const { return rows()[row]; }

  /// Adds a b to the first `count` rows, for a `b` as wide as this.
  void add_product(Rows<const float> a, Index a_step, const PaddedMatrix& b, Index count,
                   Index depth) const {
    kernels().multiply({.a = a,
                        .a_step = a_step,
                        .b = b.rows(),
                        .c = rows(),
                        .rows = count,
                        .columns = columns_,
                        .depth = depth,
                        .accumulate = true});
  }

 private:
  Index columns_;
  Index stride_;
  Scratch memory_;
};

struct BackwardProblem : AttentionProblem {
  explicit BackwardProblem(const AttentionBackwardArgs& args)
      : AttentionProblem(args.forward),
        out(args.forward.out),
        grad_out(args.grad_out),
        grad_q(args.grad_q),
        grad_k(args.grad_k),
        grad_v(args.grad_v),
        log_sum_exp(data_as<float>(args.forward.log_sum_exp)) {}

  HeadRows out, grad_out, grad_q, grad_k, grad_v;
  const float* log_sum_exp;
};

Elements query_row(const HeadRows& x, const Tile& tile, Index i) {
  const RowRange& rows = tile.sequence->queries;
  return x.at(rows.batch, rows.first + tile.token(i), tile.head(i));
}

Elements key_row(const HeadRows& x, const Tile& tile, Index i) {
  const RowRange& rows = tile.sequence->keys;
  return x.at(rows.batch, rows.first + tile.first_key + i, tile.kv_head);
}

/// One task's working memory: a block of queries, a block of keys, and the scores between them.
class Workspace {
 public:
  explicit Workspace(const BackwardProblem& problem) : problem_(problem) {}

  /// Writes the gradient of a tile's queries.
  void differentiate_queries(Tile tile) {
    const PaddedMatrix total(kQueryBlock, dim_);
    const Index end = tile.end_key;
    load_queries(tile);
    for (; tile.first_key < end; tile.first_key = tile.end_key) {
      tile.end_key = std::min(end, tile.first_key + kKeyBlock);
      load_keys(tile);
      differentiate_scores(tile);
      total.add_product(grad_scores_.rows(), 1, keys_, tile.queries, tile.keys());
    }
    for (Index i = 0; i < tile.queries; ++i) {
      simd_.shift_scale(total[i], dim_, 0, *problem_.options.scale, total[i]);
      write(total[i], dim_, query_row(problem_.grad_q, tile, i));
    }
  }

  /// Writes the gradients of a tile's keys and values.
  void differentiate_keys(Tile tile) {
    const PaddedMatrix grad_keys(kKeyBlock, dim_);
    const PaddedMatrix grad_values(kKeyBlock, value_dim_);
    const Index end = tile.queries;
    const Index stride = weights_.rows().stride;
    load_keys(tile);
    for (; tile.first_query < end; tile.first_query += kQueryBlock) {
      tile.queries = std::min(kQueryBlock, end - tile.first_query);
      const auto [first, last] =
          problem_.visible_keys(*tile.sequence, tile.first_query, tile.queries);
      if (last <= tile.first_key || first >= tile.end_key) continue;
      load_queries(tile);
      differentiate_scores(tile);
      grad_keys.add_product({grad_scores_[0], 1}, stride, queries_, tile.keys(), tile.queries);
      grad_values.add_product({weights_[0], 1}, stride, grad_out_, tile.keys(), tile.queries);
    }
    for (Index i = 0; i < tile.keys(); ++i) {
      write(grad_keys[i], dim_, key_row(problem_.grad_k, tile, i));
      write(grad_values[i], value_dim_, key_row(problem_.grad_v, tile, i));
    }
  }

 private:
  void load_queries(const Tile& tile) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const RowRange& rows = tile.sequence->queries;
    const Shape& shape = problem_.q.shape;
    float products[AttentionBackwardArgs::kMaxDim];
    for (Index i = 0; i < tile.queries; ++i) {
      const float* query = read(query_row(problem_.q, tile, i), dim_, queries_[i]);
      simd_.shift_scale(query, dim_, 0, *problem_.options.scale, queries_[i]);
      read_into(query_row(problem_.grad_out, tile, i), value_dim_, grad_out_[i]);
      const float* out = read(query_row(problem_.out, tile, i), value_dim_, products);
      simd_.binary(BinaryOp::mul, out, grad_out_[i], value_dim_, products);
      row_sums_[i] = simd_.sum(products, value_dim_);
      const float total = problem_.log_sum_exp[(rows.batch * shape[2] + tile.head(i)) * shape[1] +
                                               rows.first + tile.token(i)];
      // A fully masked row's weights have to be 0, not exp(-inf + inf).
      log_sum_exp_[i] = total == -kInfinity ? 0 : total;
    }
  }

  void load_keys(const Tile& tile) const {
    const auto matrix_of = [&](const HeadRows& x) {
      return Matrix{key_row(x, tile, 0), x.strides[1], tile.keys(), x.dim()};
    };
    pack(matrix_of(problem_.k), keys_.rows());
    simd_.transpose(keys_.rows(), tile.keys(), dim_, key_columns_.rows());
    pack(matrix_of(problem_.v).transposed(), value_columns_.rows());
  }

  /// Computes P and dS for the loaded blocks.
  void differentiate_scores(const Tile& tile) const {
    const Index keys = tile.keys();
    const auto multiply = [&](const PaddedMatrix& a, const PaddedMatrix& b, Index depth,
                              const PaddedMatrix& c) {
      simd_.multiply({.a = a.rows(),
                      .b = b.rows(),
                      .c = c.rows(),
                      .rows = tile.queries,
                      .columns = round_up(keys, simd_.lanes),
                      .depth = depth});
    };
    multiply(queries_, key_columns_, dim_, weights_);
    multiply(grad_out_, value_columns_, value_dim_, grad_scores_);
    for (Index i = 0; i < tile.queries; ++i) {
      simd_.shift_scale(grad_scores_[i], keys, -row_sums_[i], 1, grad_scores_[i]);
      if (problem_.options.softcap > 0) pass_through_cap(weights_[i], keys, grad_scores_[i]);
    }
    adjust_scores(problem_.options, tile, {weights_[0], weights_.rows().stride, 1});
    for (Index i = 0; i < tile.queries; ++i) {
      simd_.sum_exp(weights_[i], keys, log_sum_exp_[i], weights_[i]);
      simd_.binary(BinaryOp::mul, grad_scores_[i], weights_[i], keys, grad_scores_[i]);
    }
  }

  /// Multiplies by the cap's derivative, 1 - tanh².
  void pass_through_cap(const float* scores, Index n, float* gradients) const {
    float slopes[kKeyBlock];
    simd_.shift_scale(scores, n, 0, 1 / problem_.options.softcap, slopes);
    simd_.unary(UnaryOp::tanh, slopes, n, slopes);
    simd_.binary(BinaryOp::mul, slopes, slopes, n, slopes);
    simd_.shift_scale(slopes, n, -1, -1, slopes);
    simd_.binary(BinaryOp::mul, gradients, slopes, n, gradients);
  }

  const Kernels& simd_ = kernels();
  const BackwardProblem& problem_;
  Index dim_ = problem_.q.dim();
  Index value_dim_ = problem_.v.dim();
  /// Scaled.
  PaddedMatrix queries_{kQueryBlock, dim_};
  PaddedMatrix grad_out_{kQueryBlock, value_dim_};
  std::array<float, kQueryBlock> row_sums_{};
  std::array<float, kQueryBlock> log_sum_exp_{};
  PaddedMatrix keys_{kKeyBlock, dim_};
  PaddedMatrix key_columns_{dim_, kKeyBlock};
  PaddedMatrix value_columns_{value_dim_, kKeyBlock};
  PaddedMatrix weights_{kQueryBlock, kKeyBlock};
  PaddedMatrix grad_scores_{kQueryBlock, kKeyBlock};
};

struct Task {
  Tile tile;
  void (Workspace::*run)(Tile);
};

/// With a causal mask, the longest tasks of each kind come first.
void plan(const AttentionProblem& problem, const Sequence& sequence, Index kv_head,
          std::vector<Task>& tasks) {
  const Index queries = sequence.queries.count * problem.group;
  if (queries == 0) return;
  const auto [begin, end] = problem.visible_keys(sequence, 0, queries);
  for (Index key = begin; key < end; key += kKeyBlock) {
    tasks.push_back(
        {{&sequence, kv_head, problem.group, 0, queries, key, std::min(end, key + kKeyBlock)},
         &Workspace::differentiate_keys});
  }
  for (Index first = (queries - 1) / kQueryBlock * kQueryBlock; first >= 0; first -= kQueryBlock) {
    const Index count = std::min(kQueryBlock, queries - first);
    const auto [first_key, end_key] = problem.visible_keys(sequence, first, count);
    tasks.push_back({{&sequence, kv_head, problem.group, first, count, first_key, end_key},
                     &Workspace::differentiate_queries});
  }
}

}  // namespace

bool attention_backward(const AttentionBackwardArgs& args) {
  const BackwardProblem problem(args);
  const std::vector<Sequence> sequences = locate_sequences(problem, args.forward.batch);
  std::vector<Task> tasks;
  for (const Sequence& sequence : sequences) {
    for (Index head = 0; head < problem.k.shape[2]; ++head) plan(problem, sequence, head, tasks);
  }
  // For the rows that no task owns.
  const Tensor zero = Tensor::empty({}, args.grad_q.dtype());
  fill({0, 0, zero});
  for (const Tensor& gradient : {args.grad_q, args.grad_k, args.grad_v}) {
    copy({zero.expand(gradient.shape()), gradient});
  }
  thread_pool().run(std::ssize(tasks), [&](Index i) {
    Workspace workspace(problem);
    (workspace.*tasks[i].run)(tasks[i].tile);
  });
  return true;
}

}  // namespace wick::cpu

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "backends/cpu/attention_tile.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

constexpr Index kTileQueries = 192;
// A sequence with a single tile of queries is split along its keys instead. Where depends only on
// its length, so that neither the threads nor the rest of the batch change its result.
constexpr Index kMinSplitKeys = 4 * kKeyBlock;
constexpr Index kMaxSplits = 32;

/// Takes a later split of the same queries into `result`.
void merge(const TileResult& split, Index queries, const TileResult& result) {
  const Kernels& simd = kernels();
  const Index dim = result.totals.stride;
  for (Index i = 0; i < queries; ++i) {
    const float top = std::max(result.softmax.highest[i], split.softmax.highest[i]);
    for (const TileResult* part : {&result, &split}) {
      const float decay = std::exp(std::exchange(part->softmax.highest[i], top) - top);
      part->softmax.sum[i] *= decay;
      simd.shift_scale(part->totals[i], dim, 0, decay, part->totals[i]);
    }
    result.softmax.sum[i] += split.softmax.sum[i];
    simd.binary(BinaryOp::add, result.totals[i], split.totals[i], dim, result.totals[i]);
  }
}

class Attention {
 public:
  explicit Attention(const AttentionArgs& args)
      : args_(args),
        problem_(args),
        out_(args.out),
        sequences_(locate_sequences(problem_, args.batch)) {
    for (const Sequence& sequence : sequences_) {
      for (Index head = 0; head < problem_.k.shape[2]; ++head) plan(sequence, head);
    }
  }

  void run() const {
    clear_unowned_rows();
    const Index dim = out_.dim();
    const Scratch split_results(split_floats_);
    const auto split_result = [&](const Task& task) {
      return TileResult(split_results.data() + task.split_offset, task.tile.queries, dim);
    };
    const Index count = std::ssize(tasks_);
    const auto run_task = [&](Index i) {
      const Task& task = tasks_[i];
      if (task.splits > 1) return attend(problem_, task.tile, split_result(task));
      const Scratch memory(TileResult::floats(task.tile.queries, dim));
      const TileResult result(memory.data(), task.tile.queries, dim);
      attend(problem_, task.tile, result);
      finish(task.tile, result);
    };
    if (work_ > kMinSharedWork) {
      thread_pool().run(count, run_task);
    } else {
      for (Index i = 0; i < count; ++i) run_task(i);
    }
    for (Index i = 0; i < count; i += tasks_[i].splits) {
      const Task& first = tasks_[i];
      for (Index j = 1; j < first.splits; ++j) {
        merge(split_result(tasks_[i + j]), first.tile.queries, split_result(first));
      }
      if (first.splits > 1) finish(first.tile, split_result(first));
    }
  }

 private:
  struct Task {
    Tile tile;
    /// How many neighbouring tasks share the queries. If several, their results are kept to merge.
    Index splits;
    Index split_offset;
  };

  void plan(const Sequence& sequence, Index kv_head) {
    const Index queries = sequence.queries.count * problem_.group;
    // Later queries see more keys, and threads finish together if the short tasks come last.
    for (Index index = ceil_div(queries, kTileQueries) - 1; index >= 0; --index) {
      const Index first = index * kTileQueries;
      const Index count = std::min(kTileQueries, queries - first);
      const auto [begin, end] = problem_.visible_keys(sequence, first, count);
      const Index keys = std::max<Index>(end - begin, 1);
      const Index step =
          count < queries ? keys : std::max(kMinSplitKeys, round_up(keys / kMaxSplits, kKeyBlock));
      const Index splits = ceil_div(keys, step);
      for (Index key = begin; key < begin + keys; key += step) {
        const Tile tile{&sequence, kv_head, problem_.group,           first,
                        count,     key,     std::min(end, key + step)};
        tasks_.push_back({tile, splits, split_floats_});
        if (splits > 1) split_floats_ += TileResult::floats(count, out_.dim());
      }
      work_ += keys * count * (problem_.q.dim() + out_.dim());
    }
  }

  /// Adds the sinks, divides, and writes the output.
  void finish(const Tile& tile, const TileResult& result) const {
    const float* sinks = data_as<float>(problem_.options.sinks);
    const float descale = tile.descale(problem_.options.v_descale);
    const RowRange& rows = tile.sequence->queries;
    for (Index i = 0; i < tile.queries; ++i) {
      const Index row = rows.first + tile.token(i);
      const Index head = tile.head(i);
      float top = result.softmax.highest[i];
      float sum = result.softmax.sum[i];
      float decay = 1;
      if (sinks != nullptr) {
        top = std::max(top, sinks[head]);
        decay = std::exp(result.softmax.highest[i] - top);
        sum = sum * decay + std::exp(sinks[head] - top);
      }
      float* totals = result.totals[i];
      if (result.softmax.sum[i] == 0) {
        std::fill_n(totals, out_.dim(), 0.0F);
      } else {
        kernels().shift_scale(totals, out_.dim(), 0, descale * decay / sum, totals);
      }
      write(totals, out_.dim(), out_.at(rows.batch, row, head));
      if (log_sum_exp_ != nullptr) log_sum_exp(rows.batch, row, head) = top + std::log(sum);
    }
  }

  /// Packed rows before the first sequence and after the last count as fully masked.
  void clear_unowned_rows() const {
    if (!problem_.options.query_offsets.defined()) return;
    const int* offsets = data_as<int>(problem_.options.query_offsets);
    const auto clear = [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        for (Index head = 0; head < out_.shape[2]; ++head) {
          std::fill_n(out_.at(0, row, head).data, out_.dim() * out_.elements.size, std::byte{0});
          if (log_sum_exp_ == nullptr) continue;
          log_sum_exp(0, row, head) = -std::numeric_limits<float>::infinity();
        }
      }
    };
    if (args_.batch == 0) return clear(0, out_.shape[1]);
    clear(0, offsets[0]);
    clear(offsets[args_.batch], out_.shape[1]);
  }

  float& log_sum_exp(Index batch, Index row, Index head) const {
    return log_sum_exp_[(batch * out_.shape[2] + head) * out_.shape[1] + row];
  }

  const AttentionArgs& args_;
  AttentionProblem problem_;
  HeadRows out_;
  float* log_sum_exp_ = data_as<float>(args_.log_sum_exp);
  std::vector<Sequence> sequences_;
  std::vector<Task> tasks_;
  Index split_floats_ = 0;
  Index work_ = 0;
};

}  // namespace

bool attention(const AttentionArgs& args) {
  if (args.q.dtype() != DType::f8_e4m3) {
    Attention(args).run();
    return true;
  }
  // bf16 holds every f8_e4m3 value exactly.
  AttentionArgs widened = args;
  for (Tensor* input : {&widened.q, &widened.k, &widened.v}) {
    const Tensor stored = std::exchange(*input, Tensor::empty(input->shape(), DType::bf16));
    copy({stored, *input});
  }
  Attention(widened).run();
  return true;
}

}  // namespace wick::cpu

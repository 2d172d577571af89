#include "backends/cpu/attention_tile.h"
#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

RowRange packed_rows(std::string_view name, const Tensor& offsets, Index sequence, Index total) {
  const Index begin = data_as<int>(offsets)[sequence];
  const Index end = data_as<int>(offsets)[sequence + 1];
  if (begin < 0 || end < begin || end > total) {
    fail("attention: {} must rise from 0 to at most {}, but sequence {} runs from {} to {}", name,
         total, sequence, begin, end);
  }
  return {0, begin, end - begin};
}

/// Pages behind the window are never read, and may be gone.
void check_pages(const AttentionProblem& problem, const Sequence& sequence) {
  const Index pages = problem.k.shape[0];
  const Index page_size = problem.k.shape[1];
  const auto [begin, end] =
      problem.visible_keys(sequence, 0, sequence.queries.count * problem.group);
  for (Index key = begin; key < end; key = round_up(key + 1, page_size)) {
    const int page = sequence.page(key / page_size);
    if (page < 0 || page >= pages) {
      fail("attention: block_table gives page {} to sequence {}, but there are {} pages", page,
           sequence.index, pages);
    }
  }
}

Sequence locate(const AttentionProblem& problem, Index index) {
  const AttentionOptions& options = problem.options;
  Sequence sequence{index, {index, 0, problem.q.shape[1]}, {index, 0, problem.k.shape[1]}};
  if (options.query_offsets.defined()) {
    sequence.queries =
        packed_rows("query_offsets", options.query_offsets, index, problem.q.shape[1]);
    if (sequence.queries.count > options.max_queries) {
      fail("attention: sequence {} has {} queries, but max_queries is {}", index,
           sequence.queries.count, options.max_queries);
    }
  }
  if (options.key_offsets.defined()) {
    sequence.keys = packed_rows("key_offsets", options.key_offsets, index, problem.k.shape[1]);
  }
  if (options.block_table.defined()) {
    sequence.pages = data_as<int>(options.block_table) + index * options.block_table.stride(0);
    sequence.page_step = options.block_table.stride(1);
    sequence.keys.count *= options.block_table.size(1);
  }
  if (options.key_lengths.defined()) {
    const Index length = data_as<int>(options.key_lengths)[index];
    if (length < 0 || length > sequence.keys.count) {
      fail("attention: key_lengths gives {} keys to sequence {}, which has room for {}", length,
           index, sequence.keys.count);
    }
    sequence.keys.count = length;
  }
  if (sequence.queries.count == 0) return sequence;
  if (options.mask.defined() && sequence.keys.count > options.mask.size(3)) {
    fail("attention: sequence {} has {} keys, but the mask covers {}", index, sequence.keys.count,
         options.mask.size(3));
  }
  if (sequence.pages != nullptr) check_pages(problem, sequence);
  return sequence;
}

}  // namespace

std::vector<Sequence> locate_sequences(const AttentionProblem& problem, Index batch) {
  std::vector<Sequence> sequences;
  sequences.reserve(batch);
  for (Index i = 0; i < batch; ++i) sequences.push_back(locate(problem, i));
  return sequences;
}

}  // namespace wick::cpu

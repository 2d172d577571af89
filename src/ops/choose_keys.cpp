#include <algorithm>
#include <limits>

#include "core/backend.h"
#include "core/fail.h"
#include "ops/composed.h"
#include "ops/packed_sequences.h"
#include "wick/autograd.h"

namespace wick {
namespace {

using fast::ChosenKeys;
using fast::IndexerOptions;

/// f32 [tokens, groups], for all the groups that the block table has room for.
Tensor score_groups(const Tensor& q, const Tensor& keys, const IndexerOptions& options) {
  const Packing packing(options.query_offsets, q.size(0));
  const Tensor pages = clamp(options.block_table, 0, keys.size(0) - 1);
  const Tensor own = index_select(keys, 0, pages.flatten()).view({pages.size(0), -1, keys.size(2)});
  const Tensor last_keys =
      own.slice(1, options.group - 1, own.size(1), options.group).to(DType::f32).transpose(1, 2);
  const Tensor queries = packing.padded(q.to(DType::f32), 0, options.max_queries);
  Tensor scores = zeros({}, DType::f32, q.device());
  // A head at a time, as the scores of all would take too much memory.
  for (std::int64_t head = 0; head < q.size(1); ++head) {
    const Tensor term = relu(packing.packed(matmul(queries.select(2, head), last_keys), 0));
    const Tensor& weights = options.head_weights;
    scores = scores + (weights.defined() ? term * weights.narrow(1, head, 1) : term);
  }
  return scores;
}

}  // namespace

ChosenKeys fast::choose_keys(const Tensor& q, const Tensor& keys, const IndexerOptions& options) {
  constexpr std::int64_t kMaxBudget = 1 << 24;
  const NoGrad choices_have_none;
  Arguments check("choose_keys");
  check("q", q).floating().shape({kAnySize, kAnySize, kAnySize}, "[tokens, heads, dim]");
  const std::int64_t tokens = q.size(0);
  check("keys", keys)
      .dtype(q.dtype())
      .shape({kAnySize, kAnySize, q.size(2)}, "[pages, page size, dim]");
  const std::int64_t longest =
      checked_longest(check, options.query_offsets, options.max_queries, tokens);
  check("block_table", options.block_table)
      .dtype(DType::i32)
      .shape({options.query_offsets.size(0) - 1, kAnySize}, "[sequences, pages]");
  check("positions", options.positions).dtype(DType::i32).shape({tokens}, "[tokens]");
  if (options.head_weights.defined()) {
    check("head_weights", options.head_weights)
        .floating()
        .shape({tokens, q.size(1)}, "[tokens, heads]");
  }
  const std::int64_t group = options.group;
  if (group < 1 || options.budget < 1 || options.budget > kMaxBudget ||
      options.budget % group != 0) {
    fail("choose_keys: budget must be a multiple of group up to {}, but they are {} and {}",
         kMaxBudget, options.budget, group);
  }

  ChooseKeysArgs args{q.contiguous(),
                      keys.contiguous(),
                      options,
                      {Tensor::empty({tokens, options.budget + group - 1}, DType::i32, q.device()),
                       Tensor::empty({tokens}, DType::i32, q.device())}};
  if (tokens == 0) return args.out;
  if (q.numel() == 0 || keys.numel() == 0 || options.block_table.size(1) * keys.size(1) < group) {
    fail(
        "choose_keys: there must be heads, and room for a group of keys, but q is {} and the keys "
        "are {}",
        q.shape(), keys.shape());
  }
  args.options.query_offsets = options.query_offsets.contiguous();
  args.options.max_queries = longest;
  args.options.positions = options.positions.contiguous();
  args.options.head_weights = contiguous_as(options.head_weights, DType::f32);
  return Backend::of(q).choose_keys(args) ? args.out : composed::choose_keys(q, keys, args.options);
}

ChosenKeys composed::choose_keys(const Tensor& q, const Tensor& keys,
                                 const IndexerOptions& options) {
  const std::int64_t group = options.group;
  const Tensor scores = score_groups(q, keys, options);
  const std::int64_t most = std::min(options.budget / group, scores.size(1));
  const Tensor seen = options.positions.unsqueeze(1) + 1;
  const Tensor whole = floor_divide(seen, group);
  const Tensor visible = where(lt(arange(scores.size(1), DType::i32, q.device()), whole), scores,
                               -std::numeric_limits<double>::infinity());
  // Groups that a token cannot see come last, here and again once they are in order.
  const Tensor best = sort(topk(visible, most).indices).values;

  const Tensor entries = arange(options.budget + group - 1, DType::i32, q.device());
  const Tensor scored = minimum(whole, most) * group;
  const Tensor counts = scored + remainder(seen, group);
  const Tensor in_groups =
      index_select(best, 1, minimum(floor_divide(entries, group), most - 1)) * group +
      remainder(entries, group);
  const Tensor positions = where(lt(entries, scored), in_groups, whole * group + entries - scored);
  return {where(lt(entries, counts), positions, 0).to(DType::i32), counts.squeeze(1)};
}

}  // namespace wick

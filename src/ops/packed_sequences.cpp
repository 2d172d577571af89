#include "ops/packed_sequences.h"

#include <algorithm>

#include "core/fail.h"
#include "ops/indexing.h"

namespace wick {
namespace {

Shape with_first(std::int64_t size, const Shape& rest) {
  Shape shape{size};
  for (const std::int64_t each : rest) shape.push_back(each);
  return shape;
}

bool rise_to(const std::vector<std::int64_t>& offsets, std::int64_t end, std::int64_t most) {
  const auto is_wrong = [&](std::int64_t a, std::int64_t b) { return b < a || b - a > most; };
  return offsets.front() == 0 && offsets.back() == end &&
         std::ranges::adjacent_find(offsets, is_wrong) == offsets.end();
}

}  // namespace

Packing::Packing(const Tensor& offsets, std::int64_t tokens)
    : starts(offsets.slice(0, 0, offsets.size(0) - 1)) {
  const Tensor ends = offsets.slice(0, 1, offsets.size(0));
  const Tensor all = arange(tokens, DType::i32, offsets.device());
  lengths = ends - starts;
  owners = sum(ge(all.unsqueeze(1), ends), 1).to(DType::i32);
  places = all - index_select(starts, 0, owners);
}

Tensor Packing::padded(const Tensor& x, std::int64_t first, std::int64_t count) const {
  const Tensor wanted = arange(first, first + count, 1, DType::i32, x.device());
  const Tensor is_there = lt(wanted, lengths.unsqueeze(1));
  Shape shape = with_first(starts.size(0), x.shape());
  shape[1] = count;
  const Tensor rows = where(is_there, starts.unsqueeze(1) + wanted, 0);
  return where(leading(is_there, shape.rank()), index_select(x, 0, rows.flatten()).view(shape), 0);
}

Tensor Packing::packed(const Tensor& rows, std::int64_t first) const {
  const std::int64_t count = rows.size(1);
  return index_select(rows.flatten(0, 1), 0, owners * count + clamp(places - first, 0, count - 1));
}

std::int64_t checked_longest(Arguments& check, const Tensor& offsets, std::int64_t max_tokens,
                             std::int64_t tokens) {
  const Argument argument = check("the offsets", offsets);
  argument.dtype(DType::i32).shape({kAnySize}, "[sequences + 1]");
  const std::int64_t count = offsets.size(0) - 1;
  if (count < 0) argument.reject("be [sequences + 1]", "is [0]");
  const std::int64_t longest = max_tokens == 0 ? tokens : std::min(max_tokens, tokens);
  if (longest < 0 || longest * count < tokens) {
    fail("{}: {} sequences of at most {} tokens cannot hold {}; give the length of the longest",
         check.op(), count, longest, tokens);
  }
  if (offsets.device().is_cpu() && !rise_to(offsets.to_vector<std::int64_t>(), tokens, longest)) {
    fail("{}: the offsets must rise from 0 to {}, by at most {} at a time", check.op(), tokens,
         longest);
  }
  return longest;
}

fast::Sequences checked_sequences(Arguments& check, fast::Sequences sequences, std::int64_t tokens,
                                  const Shape& state, DType dtype) {
  sequences.max_tokens = checked_longest(check, sequences.offsets, sequences.max_tokens, tokens);
  const std::int64_t count = sequences.offsets.size(0) - 1;
  if (sequences.states.defined()) {
    check("states", sequences.states)
        .dtype(dtype)
        .shape(with_first(kAnySize, state), "[slots, state...]")
        .contiguous()
        .writable();
    check("slots", sequences.slots).dtype(DType::i32).shape({count}, "[sequences]");
    if (sequences.token_slots.defined())
      check("token_slots", sequences.token_slots).dtype(DType::i32).shape({tokens}, "[tokens]");
  } else if (sequences.slots.defined() || sequences.token_slots.defined()) {
    fail("{}: slots and token_slots need states", check.op());
  }
  for (Tensor* list : {&sequences.offsets, &sequences.slots, &sequences.token_slots})
    *list = contiguous_as(*list, DType::i32);
  return sequences;
}

Tensor initial_states(const fast::Sequences& sequences, const Shape& state, DType dtype) {
  if (sequences.states.defined()) return index_select(sequences.states, 0, sequences.slots);
  return zeros(with_first(sequences.offsets.size(0) - 1, state), dtype, sequences.offsets.device());
}

}  // namespace wick

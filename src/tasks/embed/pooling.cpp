#include "tasks/embed/pooling.h"

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "io/ascii.h"
#include "wick/attention.h"
#include "wick/ops.h"

namespace wick {
namespace {

constexpr std::int64_t kPoolingHeadDim = 64;

}  // namespace

Tensor pool_mean(const Tensor& x, const Tensor& starts, const Tensor& counts) {
  // A query of zeros weighs all its keys alike, so attention is a ragged mean, summed in f32.
  const std::int64_t sequences = counts.size(0);
  const Tensor rows = x.view({x.size(0), -1, std::gcd(x.size(1), kPoolingHeadDim)});
  const Tensor queries = zeros({sequences, 1, rows.size(1), rows.size(2)}, x.dtype(), x.device());
  return attention(queries, rows, rows, {.key_offsets = starts, .key_lengths = counts})
      .view({sequences, -1});
}

Tensor pool_splade(const Tensor& x, std::span<const TokenRange> ranges, std::int64_t vocabulary,
                   const std::function<Tensor(const Tensor&)>& logits_of) {
  // Starting from zero does relu's work.
  const Tensor highest = zeros({std::ssize(ranges), vocabulary}, DType::f32, x.device());
  for (std::int64_t first = 0; first < x.size(0); first += kSpladeRows) {
    const Tensor logits = logits_of(x.slice(0, first, first + kSpladeRows));
    for (std::int64_t i = 0; i < std::ssize(ranges); ++i) {
      const std::int64_t begin = std::max<std::int64_t>(ranges[i].first - first, 0);
      const std::int64_t end = std::min(ranges[i].first + ranges[i].count - first, logits.size(0));
      if (begin >= end) continue;
      const Tensor row = highest.select(0, i);
      row.copy_(maximum(row, amax(logits.slice(0, begin, end), 0)));
    }
  }
  return log(highest + 1);
}

std::string_view to_string(Pooling pooling) {
  constexpr std::array kNames = {"cls", "mean", "last_token", "splade"};
  return kNames.at(static_cast<std::size_t>(pooling));
}

Pooling parse_pooling(std::string_view name) {
  for (const Pooling pooling :
       {Pooling::cls, Pooling::mean, Pooling::last_token, Pooling::splade}) {
    if (ascii::with_underscores(name) == to_string(pooling)) return pooling;
  }
  fail("expected cls, mean, last-token or splade, found {}", quote(name));
}

}  // namespace wick

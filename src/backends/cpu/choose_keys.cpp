#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/sequences.h"
#include "backends/cpu/thread_pool.h"

namespace wick::cpu {
namespace {

class KeyChooser {
 public:
  explicit KeyChooser(const ChooseKeysArgs& args)
      : args_(args), options_(args.options), offsets_(entries_of(options_.query_offsets)) {
    check_entries("position", options_.positions, 0, options_.block_table.size(1) * page_size_);
  }

  void run() const {
    const Index work = options_.block_table.size(1) * page_size_ / options_.group * heads_ * dim_;
    parallel_for(args_.q.size(0), work, [&](Index begin, Index end) {
      for (Index token = begin; token < end; ++token) choose(token);
    });
  }

 private:
  /// Keys are scored so many at a time.
  static constexpr Index kKeys = 64;

  void choose(Index token) const {
    const Index group = options_.group;
    const Index seen = entries_of(options_.positions)[token] + 1;
    std::vector<Index> groups(seen / group);
    std::iota(groups.begin(), groups.end(), 0);
    if (const Index most = options_.budget / group; std::ssize(groups) > most) {
      const std::vector<float> scores = score(token, std::ssize(groups));
      std::ranges::nth_element(groups, groups.begin() + most, {},
                               [&](Index i) { return std::pair(-scores[i], i); });
      groups.resize(most);
      std::ranges::sort(groups);
    }
    const Index width = args_.out.positions.size(1);
    std::int32_t* const row = data_as<std::int32_t>(args_.out.positions) + token * width;
    std::int32_t count = 0;
    const auto take = [&](Index begin, Index end) {
      while (begin < end) row[count++] = static_cast<std::int32_t>(begin++);
    };
    for (const Index i : groups) take(i * group, (i + 1) * group);
    take(seen - seen % group, seen);
    std::fill(row + count, row + width, 0);
    data_as<std::int32_t>(args_.out.counts)[token] = count;
  }

  /// Of a token's first groups. NaN counts as the highest.
  std::vector<float> score(Index token, Index count) const {
    const Index sequence = std::ranges::upper_bound(offsets_, token) - offsets_.begin() - 1;
    const Index padded = round_up(heads_, simd_.lanes);
    const Scratch memory((padded + kKeys) * (dim_ + padded) + padded * dim_);
    const Rows<float> query{memory.data(), dim_};
    const Rows<float> keys{query[padded], dim_};
    const Rows<float> columns{keys[kKeys], padded};
    const Rows<float> products{columns[dim_], padded};
    read_into(Elements(args_.q) + token * heads_ * dim_, heads_ * dim_, query[0]);
    std::fill(query[heads_], query[padded], 0.0F);
    simd_.transpose(query, padded, dim_, columns);

    const float* const weights = data_as<float>(options_.head_weights);
    std::vector<float> scores(count);
    for (Index first = 0; first < count; first += kKeys) {
      const Index n = std::min(kKeys, count - first);
      for (Index i = 0; i < n; ++i)
        read_into(key_at(sequence, (first + i + 1) * options_.group - 1), dim_, keys[i]);
      simd_.multiply(
          {.a = keys, .b = columns, .c = products, .rows = n, .columns = padded, .depth = dim_});
      simd_.unary(UnaryOp::relu, products[0], n * padded, products[0]);
      for (Index i = 0; i < n; ++i) {
        if (weights != nullptr)
          simd_.binary(BinaryOp::mul, products[i], weights + token * heads_, heads_, products[i]);
        const float sum = simd_.sum(products[i], heads_);
        scores[first + i] = std::isnan(sum) ? std::numeric_limits<float>::infinity() : sum;
      }
    }
    return scores;
  }

  Elements key_at(Index sequence, Index position) const {
    const Tensor& table = options_.block_table;
    const Index page = data_as<std::int32_t>(
        table)[sequence * table.stride(0) + position / page_size_ * table.stride(1)];
    if (page < 0 || page >= args_.keys.size(0))
      fail("page {} is out of range for {}", page, args_.keys.size(0));
    return keys_ + (page * page_size_ + position % page_size_) * dim_;
  }

  const Kernels& simd_ = kernels();
  const ChooseKeysArgs& args_;
  const fast::IndexerOptions& options_;
  std::span<const std::int32_t> offsets_;
  Elements keys_{args_.keys};
  Index heads_ = args_.q.size(1), dim_ = args_.q.size(2), page_size_ = args_.keys.size(1);
};

}  // namespace

bool choose_keys(const ChooseKeysArgs& args) {
  KeyChooser(args).run();
  return true;
}

}  // namespace wick::cpu

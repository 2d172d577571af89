#include "backends/cpu/strips.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/linear_stages.h"
#include "backends/cpu/thread_pool.h"
#include "core/arithmetic.h"
#include "core/layout.h"
#include "core/tensor_impl.h"

namespace wick::cpu {
namespace {

/// A block's tokens stay in the L2 cache while the strips stream past them, and its sums in the L1.
constexpr Index kBlockInputFloats = 48 << 10;
constexpr Index kMinBlockTokens = 24;
constexpr Index kMaxBlockTokens = 48;
constexpr Index kBlockColumns = 128;
static_assert(kBlockColumns <= kChunk);

/// Transposes `rows` rows into a strip, and fills the rest of its width with zeros.
template <std::size_t kBytes>
void write_strip(const std::byte* source, Index rows, Index depth, std::byte* strip) {
  const Index width = kernels().strip_columns;
  for (Index k = 0; k < depth; ++k, source += kBytes, strip += width * kBytes) {
    for (Index i = 0; i < rows; ++i)
      std::memcpy(strip + i * kBytes, source + i * depth * kBytes, kBytes);
    std::fill(strip + rows * kBytes, strip + width * kBytes, std::byte{0});
  }
}

class StripLinear {
 public:
  explicit StripLinear(const LinearArgs& args)
      : args_(args),
        stages_(args),
        tokens_(args.x.size(0)),
        depth_(args.x.size(1)),
        halves_(args.gated ? 2 : 1) {
    for (std::size_t i = 0; i < args.weights.size(); ++i) {
      parts_[i] = {Elements(args.weights[i]), args.weights[i].size(0)};
      if (!args.gated || i == 0) strips_ += strips_in(parts_[i]);
    }
  }

  void run() const {
    const bool is_ready = args_.x.dtype() == DType::f32 && args_.norm == nullptr;
    const Scratch input = is_ready ? Scratch() : read_tokens();
    const Rows<const float> x{is_ready ? data_as<float>(args_.x) : input.data(),
                              is_ready ? args_.x.stride(0) : depth_};
    const Index most = std::clamp(kBlockInputFloats / depth_, kMinBlockTokens, kMaxBlockTokens);
    const Index step = round_up(ceil_div(tokens_, ceil_div(tokens_, most)), simd_.strip_tokens);
    const Index items = ceil_div(tokens_, step) * strips_;
    parallel_for(items, width_ * halves_ * depth_, [&](Index item, Index end) {
      const Scratch sums(halves_ * step * kBlockColumns);
      while (item < end) {
        const Index token = item / strips_ * step;
        item += multiply(x, token, std::min(step, tokens_ - token), item % strips_, end - item,
                         sums.data());
      }
    });
  }

 private:
  struct Part {
    Elements elements;
    Index rows = 0;
  };

  Index strips_in(const Part& part) const { return ceil_div(part.rows, width_); }

  Scratch read_tokens() const {
    Scratch input(tokens_ * depth_);
    parallel_for(tokens_, depth_, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) stages_.read_token(i, input.data() + i * depth_);
    });
    return input;
  }

  /// Computes one block, from `strip` on, and returns how many strips it took: at most `most`.
  Index multiply(Rows<const float> x, Index token, Index tokens, Index strip, Index most,
                 float* sums) const {
    Index column = 0;
    const Part* part = parts_.data();
    for (; strip >= strips_in(*part); ++part) {
      strip -= strips_in(*part);
      column += part->rows;
    }
    const Index count = std::min({most, strips_in(*part) - strip, kBlockColumns / width_});
    const Rows<float> y{sums, halves_ * kBlockColumns};
    for (Index half = 0; half < halves_; ++half) {
      for (Index i = 0; i < count; ++i) {
        const Elements weights = part[half].elements + (strip + i) * width_ * depth_;
        simd_.multiply_strip(x.from(token), tokens, {weights.data, weights.dtype, width_}, depth_,
                             y.from(0, half * kBlockColumns + i * width_));
      }
    }
    const Index columns = std::min(count * width_, part->rows - strip * width_);
    for (Index i = 0; i < tokens; ++i) {
      stages_.finish(token + i, column + strip * width_, columns, {y[i], kBlockColumns});
    }
    return count;
  }

  const Kernels& simd_ = kernels();
  const LinearArgs& args_;
  LinearStages stages_;
  Index tokens_, depth_, halves_;
  Index width_ = simd_.strip_columns;
  std::array<Part, LinearArgs::kMaxParts> parts_;
  /// Those that make up a row of the result.
  Index strips_ = 0;
};

}  // namespace

Tensor pack_strips(const Tensor& weight) {
  const Index rows = weight.size(0);
  const Index depth = weight.size(1);
  const Index width = kernels().strip_columns;
  Tensor packed = wrap_memory(
      allocate_in_huge_pages(byte_size({round_up(rows, width), depth}, weight.dtype())),
      weight.shape(), contiguous_strides(weight.shape()), weight.dtype(), Device::cpu());
  const auto write = weight.dtype() == DType::f32 ? write_strip<4> : write_strip<2>;
  parallel_for(ceil_div(rows, width), width * depth, [&](Index begin, Index end) {
    for (Index row = begin * width; row < end * width; row += width) {
      write((Elements(weight) + row * depth).data, std::min(width, rows - row), depth,
            (Elements(packed) + row * depth).data);
    }
  });
  freeze(packed);
  TensorImpl::of(packed).storage->packed = true;
  return packed;
}

void strip_linear(const LinearArgs& args) { StripLinear(args).run(); }

}  // namespace wick::cpu

#include <algorithm>
#include <cstring>
#include <numbers>

#include "backends/cpu/elements.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/thread_pool.h"
#include "core/functions.h"
#include "core/noise.h"

namespace wick::cpu {
namespace {

/// Fills a contiguous tensor by generate(first index, n, values).
template <typename T, typename Generate>
void generate_into(const Tensor& out, Generate generate) {
  const Elements origin(out);
  parallel_for(out.numel(), 1, [&](Index begin, Index end) {
    T buffer[kChunk];
    for (Index first = begin; first < end; first += kChunk) {
      const Index n = std::min(kChunk, end - first);
      T* values = (origin + first).array_or(buffer);
      generate(first, n, values);
      write(values, n, origin + first);
    }
  });
}

/// The same by element(index).
template <typename T>
void generate_each(const Tensor& out, const auto& element) {
  generate_into<T>(out, [&](Index first, Index n, T* values) {
    for (Index i = 0; i < n; ++i) values[i] = static_cast<T>(element(first + i));
  });
}

/// Converts the value once in each range, and copies it from there in doubling pieces.
template <typename T>
void repeat_value(T value, const Tensor& out) {
  const Elements origin(out);
  parallel_for(out.numel(), 1, [&](Index begin, Index end) {
    const Elements first = origin + begin;
    write(&value, 1, first);
    for (Index done = 1, n = 1; done < end - begin; done += n) {
      n = std::min({done, end - begin - done, 4 * kChunk});
      std::memcpy((first + done).data, first.data, n * first.size);
    }
  });
}

}  // namespace

void fill(const FillArgs& args) {
  const auto& [start, step, out] = args;
  using functions::Add, functions::Mul;
  if (step == 0) {
    start.is_integer() ? repeat_value(start.integer(), out) : repeat_value(start.real(), out);
  } else if (start.is_integer()) {
    generate_each<Index>(out, [&](Index i) { return Add::of(start.integer(), Mul::of(i, step)); });
  } else {
    generate_each<double>(out,
                          [&](Index i) { return start.real() + static_cast<double>(i * step); });
  }
}

void fill_normal(const FillNormalArgs& args) {
  const auto& [seed, deviation, out] = args;
  const Kernels& simd = kernels();
  const noise::Bits key = noise::stream_key(seed, 0);
  generate_into<float>(out, [&](Index first, Index n, float* radii) {
    float angles[kChunk];
    for (Index i = 0; i < n; ++i) {
      const noise::Bits bits = noise::split_mix(key, first + i);
      radii[i] = noise::uniform(bits);
      angles[i] = 2 * std::numbers::pi_v<float> * noise::uniform(bits >> 32);
    }
    simd.unary(UnaryOp::log, radii, n, radii);
    simd.shift_scale(radii, n, 0, -2, radii);
    simd.unary(UnaryOp::sqrt, radii, n, radii);
    simd.shift_scale(radii, n, 0, deviation, radii);
    simd.unary(UnaryOp::cos, angles, n, angles);
    simd.binary(BinaryOp::mul, radii, angles, n, radii);
  });
}

void fill_uniform(const FillUniformArgs& args) {
  const auto& [seed, out] = args;
  const auto bits = [key = noise::stream_key(seed, 0)](Index i) {
    return noise::split_mix(key, i);
  };
  with_element_type(out.dtype(), [&]<typename T>(T) {
    generate_each<T>(out, [&](Index i) {
      if constexpr (std::is_integral_v<T>) {
        return bits(i) >> 1;
      } else {
        return noise::fraction<T>(bits(i));
      }
    });
  });
}

}  // namespace wick::cpu

#include <array>
#include <cstring>

#include "core/arithmetic.h"
#include "core/tensor_impl.h"
#include "runtime/devices.h"
#include "tasks/prequantized/companions.h"
#include "tasks/prequantized/layouts.h"
#include "tasks/prequantized/packed_codes.h"
#include "wick/ops.h"

// AWQ and GPTQ store everything as [in, out]. A word of GPTQ's weights holds neighbouring inputs,
// and one of AWQ's holds eight outputs, as do the words of both's zero points.
namespace wick::prequantized {
namespace {

constexpr std::int64_t kNibbles = 8;
/// Which of its eight outputs each nibble of one of AWQ's words holds.
constexpr std::array<std::int64_t, kNibbles> kAwqOutputs = {0, 2, 4, 6, 1, 3, 5, 7};

using NibbleSquare = std::array<std::uint32_t, kNibbles>;

/// Swaps the off-diagonal quarters of each square of 2 × kHalf nibbles, down to single ones.
template <int kHalf = kNibbles / 2>
void transpose_nibbles(NibbleSquare& words) {
  constexpr int kShift = 4 * kHalf;
  constexpr std::uint32_t kLowHalves = 0xFFFFFFFF / ((1U << kShift) + 1);
  for (int first = 0; first < kNibbles; first += 2 * kHalf) {
    for (int i = first; i < first + kHalf; ++i) {
      const std::uint32_t change = (words[i] >> kShift ^ words[i + kHalf]) & kLowHalves;
      words[i] ^= change << kShift;
      words[i + kHalf] ^= change;
    }
  }
  if constexpr (kHalf > 1) transpose_nibbles<kHalf / 2>(words);
}

/// From AWQ's [in, out / 8] to [out, in / 8].
StoredTensor awq_by_rows(const StoredTensor& stored) {
  const std::int64_t inputs = stored.shape()[0];
  const Shape shape{stored.shape()[1] * kNibbles, inputs / kNibbles};
  return stored.transposed().transformed(shape, DType::i32, [=](const Tensor& transposed) {
    const Tensor strips = transposed.contiguous();
    Tensor rows = Tensor::empty(shape, DType::i32);
    const auto* from = data_as<const std::uint32_t>(strips);
    auto* to = data_as<std::uint32_t>(rows);
    in_parallel(strips.size(0), inputs * kNibbles, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t strip = begin; strip < end; ++strip) {
        for (std::int64_t word = 0; word < shape[1]; ++word) {
          NibbleSquare square;
          std::memcpy(square.data(), from + strip * inputs + word * kNibbles, sizeof(square));
          transpose_nibbles(square);
          for (int i = 0; i < kNibbles; ++i)
            to[(strip * kNibbles + kAwqOutputs[i]) * shape[1] + word] = square[i];
        }
      }
    });
    return rows;
  });
}

/// As [groups, out].
StoredTensor take_qzeros(Companions& parts, const CodedMatrix& matrix, const Scheme& scheme) {
  const int bits = matrix.coding.bits;
  const std::int64_t outputs = matrix.shape[0];
  const Shape shape{matrix.scales.shape()[1], ceil_div(outputs, codes_per_word(bits))};
  StoredTensor zeros = unpacked(parts.take("qzeros", Companions::kWords, shape), bits, outputs);
  if (scheme.method == Scheme::Method::awq) {
    std::vector<std::int64_t> places(outputs);
    for (std::int64_t i = 0; i < outputs; ++i)
      places[i - i % kNibbles + kAwqOutputs[i % kNibbles]] = i;
    return zeros.selected(1, std::move(places));
  }
  if (!scheme.lowers_zero_points) return zeros;
  // A zero point of 0 is stored as the highest code.
  return zeros.transformed(zeros.shape(), DType::i32, [bits](const Tensor& lowered) {
    return remainder(lowered.to(DType::i32) + 1, 1 << bits);
  });
}

}  // namespace

std::optional<NamedMatrix> take_qweight(StoredTensors& tensors, const std::string& path,
                                        const Scheme& scheme) {
  const std::optional<std::string> module = before(path, ".qweight");
  if (!module) return std::nullopt;
  Companions parts(tensors, *module + '.');
  const StoredTensor stored = parts.take_matrix("qweight", Companions::kWords, 2);
  const bool is_awq = scheme.method == Scheme::Method::awq;
  if (is_awq && stored.shape()[0] % kNibbles != 0)
    parts.refuse("qweight", "has inputs that are no multiple of 8");
  const StoredTensor codes = is_awq ? awq_by_rows(stored) : stored.transposed();
  CodedMatrix matrix =
      parts.take_scaled(codes, {"scales", /*are_transposed=*/true}, scheme,
                        [&](const Coding& coding) { return shape_of_codes(codes, coding.bits); });
  matrix.offsets = take_qzeros(parts, matrix, scheme).transposed();
  matrix.column_order = parts.take_column_order("g_idx", matrix, scheme);
  return NamedMatrix{*module + ".weight", std::move(matrix)};
}

}  // namespace wick::prequantized

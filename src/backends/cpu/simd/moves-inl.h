// Kernels that move and convert. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

template <typename From, typename To>
HWY_INLINE void convert(const From* from, Index n, To* to) {
  transform(n, to, [](Floats x) HWY_ATTR { return x; }, from);
}

void fill(float value, Index n, float* out) {
  transform(n, out, [=]() HWY_ATTR { return splat(value); });
}

void widen(StoredRows x, Index rows, Index columns, Rows<float> out) {
  if (x.dtype == DType::f32 && columns % kLanes != 0) {
    // The short rows of an image would spend most of their time on the last, partial vector.
    const Rows<const float> from{static_cast<const float*>(x.data), x.stride};
    for (Index row = 0; row < rows; ++row)
      std::memmove(out[row], from[row], columns * sizeof(float));
    return;
  }
  with_elements(x.data, x.dtype, [=](const auto* data) HWY_ATTR {
    for (Index row = 0; row < rows; ++row) convert(data + row * x.stride, columns, out[row]);
  });
}

template <bool kIsFp8>
HWY_INLINE Floats load_levels(const std::uint8_t* codes) {
  const auto wide =
      hn::PromoteTo(kI32, hn::LoadU(hn::Rebind<std::uint8_t, decltype(kI32)>(), codes));
  if constexpr (!kIsFp8)
    return hn::Sub(hn::ConvertTo(kF32, wide), splat(StoreCodesArgs::kIntegerZero));
  // The sign is shifted back down over the high bits of the exponent, which the mask clears.
  const Words bits = hn::BitCast(kU32, hn::ShiftRight<4>(hn::ShiftLeft<24>(wide)));
  return hn::Mul(from_bits(hn::And(bits, word(0x87F00000))), splat(0x1p120F));
}

void widen_codes(StoredRows x, const std::uint16_t* scales, Index rows, Index columns, Index ahead,
                 Rows<float> out) {
  for (Index row = 0; row < rows; ++row) {
    for (Index group = 0; group < columns; group += kScaleGroup) {
      const Index at = row * x.stride + group;
      const std::uint8_t* codes = static_cast<const std::uint8_t*>(x.data) + at;
      prefetch(codes, ahead);
      const Floats scale = from_bits(word(std::uint32_t{scales[at / kScaleGroup]} << 16));
      for (Index i = 0; i < kScaleGroup; i += kLanes) {
        const Floats levels =
            x.dtype == DType::u8 ? load_levels<false>(codes + i) : load_levels<true>(codes + i);
        store(hn::Mul(levels, scale), out[row] + group + i);
      }
    }
  }
}

void narrow(const float* x, Index n, DType dtype, void* out) {
  if (dtype == DType::f16) return convert(x, n, static_cast<F16*>(out));
  if (dtype == DType::bf16) return convert(x, n, static_cast<Bf16*>(out));
  convert(x, n, static_cast<float*>(out));
}

HWY_INLINE void transpose_singly(Rows<const float> x, Index rows, Index columns, Rows<float> out) {
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) out[j][i] = x[i][j];
  }
}

HWY_INLINE void transpose_4x4(Rows<const float> x, Rows<float> out) {
#if HWY_TARGET == HWY_SCALAR
  transpose_singly(x, 4, 4, out);
#else
  constexpr hn::FixedTag<float, 4> kFour;
  const auto a = hn::LoadU(kFour, x[0]);
  const auto b = hn::LoadU(kFour, x[1]);
  const auto c = hn::LoadU(kFour, x[2]);
  const auto d = hn::LoadU(kFour, x[3]);
  const auto ac01 = hn::InterleaveLower(kFour, a, c);
  const auto ac23 = hn::InterleaveUpper(kFour, a, c);
  const auto bd01 = hn::InterleaveLower(kFour, b, d);
  const auto bd23 = hn::InterleaveUpper(kFour, b, d);
  hn::StoreU(hn::InterleaveLower(kFour, ac01, bd01), kFour, out[0]);
  hn::StoreU(hn::InterleaveUpper(kFour, ac01, bd01), kFour, out[1]);
  hn::StoreU(hn::InterleaveLower(kFour, ac23, bd23), kFour, out[2]);
  hn::StoreU(hn::InterleaveUpper(kFour, ac23, bd23), kFour, out[3]);
#endif
}

void transpose(Rows<const float> x, Index rows, Index columns, Rows<float> out) {
  const Index whole_rows = rows / 4 * 4;
  const Index whole_columns = columns / 4 * 4;
  // Sixteen rows at a time fill whole cache lines of `out`.
  for (Index top = 0; top < whole_rows; top += 16) {
    const Index bottom = std::min(top + 16, whole_rows);
    for (Index j = 0; j < whole_columns; j += 4) {
      for (Index i = top; i < bottom; i += 4) transpose_4x4(x.from(i, j), out.from(j, i));
    }
  }
  if (whole_columns < columns) {
    transpose_singly(x.from(0, whole_columns), whole_rows, columns - whole_columns,
                     out.from(whole_columns));
  }
  if (whole_rows < rows) {
    transpose_singly(x.from(whole_rows), rows - whole_rows, columns, out.from(0, whole_rows));
  }
}

/// Each stream gets load instructions of its own, since stride prefetchers track instructions.
template <int kStreams>
HWY_INLINE Words scan_streams(const std::uint32_t* words, Index n) {
  constexpr Index kLine = kCacheLine / sizeof(std::uint32_t);
  const Index length = n / kStreams;
  Words seen = word(0);
  for (Index i = 0; i < length; i += kLine) {
    WICK_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      const std::uint32_t* line = words + stream * length + i;
      prefetch(line, kStreamAhead);
      Words bits = hn::LoadU(kU32, line);
      for (Index j = kLanes; j < kLine; j += kLanes) bits = hn::Or(bits, hn::LoadU(kU32, line + j));
      seen = hn::Or(seen, bits);
    }
  }
  return seen;
}

std::uint32_t scan(const std::uint32_t* words, Index n, Index streams) {
  const Words seen = streams == 8   ? scan_streams<8>(words, n)
                     : streams == 4 ? scan_streams<4>(words, n)
                     : streams == 2 ? scan_streams<2>(words, n)
                                    : scan_streams<1>(words, n);
  std::uint32_t lanes[kLanes];
  hn::StoreU(seen, kU32, lanes);
  std::uint32_t result = 0;
  for (const std::uint32_t lane : lanes) result |= lane;
  return result;
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE

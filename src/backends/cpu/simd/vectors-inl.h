// Loading and storing vectors of floats. A part of kernels.cpp.

// Arrays of vectors stay in registers only if every loop over them is unrolled and inlined.
#undef WICK_UNROLL
#undef WICK_INLINE_LAMBDA
#if HWY_COMPILER_GCC || HWY_COMPILER_CLANG
#define WICK_UNROLL _Pragma("GCC unroll 8")
#define WICK_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))
#else
#define WICK_UNROLL
#define WICK_INLINE_LAMBDA
#endif

namespace wick::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kF32;
constexpr hn::ScalableTag<std::int32_t> kI32;
constexpr hn::ScalableTag<std::uint32_t> kU32;
constexpr hn::Rebind<std::uint16_t, decltype(kF32)> kU16;
using Floats = hn::Vec<decltype(kF32)>;
using Words = hn::Vec<decltype(kU32)>;

constexpr Index kLanes = hn::MaxLanes(kF32);
constexpr bool kIsNeon = HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR;
constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || kIsNeon ? 32 : 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// Elsewhere Highway emulates f16, without infinities, NaN or rounding to nearest.
constexpr bool kHasF16 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || kIsNeon;

enum class F16 : std::uint16_t {};
enum class Bf16 : std::uint16_t {};

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }
HWY_INLINE Words word(std::uint32_t value) { return hn::Set(kU32, value); }
HWY_INLINE Words bits_of(Floats x) { return hn::BitCast(kU32, x); }
HWY_INLINE Floats from_bits(Words bits) { return hn::BitCast(kF32, bits); }
HWY_INLINE float sum_of_lanes(Floats x) { return hn::GetLane(hn::SumOfLanes(kF32, x)); }

/// The memory `ahead` bytes past `position` need not exist.
HWY_INLINE void prefetch(const void* position, Index ahead) {
  hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(position) + ahead));
}

HWY_INLINE Words load_halves(const void* from) {
  const auto halves = hn::LoadU(kU16, static_cast<const std::uint16_t*>(from));
  return hn::BitCast(kU32, hn::PromoteTo(kI32, halves));
}

HWY_INLINE void store_halves(Words bits, void* to) {
  hn::StoreU(hn::DemoteTo(kU16, hn::BitCast(kI32, bits)), kU16, static_cast<std::uint16_t*>(to));
}

/// bits >> kShift, rounded to nearest even.
template <int kShift>
HWY_INLINE Words round_off(Words bits) {
  const Words odd = hn::And(hn::ShiftRight<kShift>(bits), word(1));
  return hn::ShiftRight<kShift>(hn::Add(hn::Add(bits, odd), word((1U << (kShift - 1)) - 1)));
}

HWY_INLINE Words select(hn::Mask<decltype(kF32)> mask, Words yes, Words no) {
  return hn::IfThenElse(hn::RebindMask(kU32, mask), yes, no);
}

HWY_INLINE Floats load(const float* from) { return hn::LoadU(kF32, from); }
HWY_INLINE void store(Floats x, float* to) { hn::StoreU(x, kF32, to); }

HWY_INLINE Floats load(const Bf16* from) { return from_bits(hn::ShiftLeft<16>(load_halves(from))); }

HWY_INLINE void store(Floats x, Bf16* to) {
  store_halves(select(hn::IsNaN(x), word(0x7FC0), round_off<16>(bits_of(x))), to);
}

HWY_INLINE Floats load(const F16* from) {
  if constexpr (kHasF16) {
    constexpr hn::Rebind<hwy::float16_t, decltype(kF32)> kF16;
    return hn::PromoteTo(kF32, hn::LoadU(kF16, reinterpret_cast<const hwy::float16_t*>(from)));
  }
  const Words bits = load_halves(from);
  const Words magnitude = hn::And(bits, word(0x7FFF));
  // Scaling moves the exponent's bias from 15 to 127, and normalizes subnormals.
  const Floats finite = hn::Mul(from_bits(hn::ShiftLeft<13>(magnitude)), splat(0x1p112F));
  const Words special = select(hn::Ge(finite, splat(65536)), word(0x7F800000), word(0));
  const Words sign = hn::ShiftLeft<16>(hn::Xor(bits, magnitude));
  return from_bits(hn::Or(hn::Or(bits_of(finite), special), sign));
}

HWY_INLINE void store(Floats x, F16* to) {
  if constexpr (kHasF16) {
    constexpr hn::Rebind<hwy::float16_t, decltype(kF32)> kF16;
    return hn::StoreU(hn::DemoteTo(kF16, x), kF16, reinterpret_cast<hwy::float16_t*>(to));
  }
  const Floats magnitude = hn::Min(hn::Abs(x), splat(65536));
  const Words normal = round_off<13>(hn::Sub(bits_of(magnitude), word((127 - 15) << 23)));
  // The last place of 0.5 is that of a subnormal f16, so the addition does the rounding.
  const Words subnormal = hn::Sub(bits_of(hn::Add(magnitude, splat(0.5F))), bits_of(splat(0.5F)));
  const Words number = select(hn::Lt(magnitude, splat(0x1p-14F)), subnormal, normal);
  const Words sign = hn::And(hn::ShiftRight<16>(bits_of(x)), word(0x8000));
  store_halves(hn::Or(select(hn::IsNaN(x), word(0x7E00), number), sign), to);
}

/// The first n < kLanes elements, then `padding`.
template <typename T>
HWY_NOINLINE Floats load_some(const T* from, Index n, T padding = {}) {
  T lanes[kLanes];
  for (Index i = 0; i < kLanes; ++i) lanes[i] = i < n ? from[i] : padding;
  return load(lanes);
}

template <typename T>
HWY_NOINLINE void store_some(Floats x, Index n, T* to) {
  T lanes[kLanes];
  store(x, lanes);
  std::memcpy(to, lanes, n * sizeof(T));
}

/// out[i] = function(inputs[i]...), a vector at a time.
template <typename Out, typename Function, typename... Inputs>
HWY_INLINE void transform(Index n, Out* out, Function function, const Inputs*... inputs) {
  Index i = 0;
  for (; i + kLanes <= n; i += kLanes) store(function(load(inputs + i)...), out + i);
  if (i < n) store_some(function(load_some(inputs + i, n - i)...), n - i, out + i);
}

template <int kRows, int kColumns>
HWY_INLINE void clear(Floats (&tile)[kRows][kColumns]) {
  WICK_UNROLL
  for (int i = 0; i < kRows; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kColumns; ++j) tile[i][j] = splat(0);
  }
}

template <int kRows, int kColumns>
HWY_INLINE void store_tile(const Floats (&tile)[kRows][kColumns], bool accumulate,
                           Rows<float> out) {
  WICK_UNROLL
  for (int i = 0; i < kRows; ++i) {
    WICK_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      float* to = out[i] + j * kLanes;
      store(accumulate ? hn::Add(tile[i][j], load(to)) : tile[i][j], to);
    }
  }
}

/// Calls `function` with `data` as a pointer to elements of a float dtype.
template <typename Function>
HWY_INLINE void with_elements(const void* data, DType dtype, Function function) {
  if (dtype == DType::f16) return function(static_cast<const F16*>(data));
  if (dtype == DType::bf16) return function(static_cast<const Bf16*>(data));
  function(static_cast<const float*>(data));
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE

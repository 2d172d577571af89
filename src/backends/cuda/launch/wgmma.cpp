#include "backends/cuda/launch/wgmma.h"

#include "core/fail.h"

namespace wick::cuda::launch {
namespace {

// Inline PTX numbers its operands: the accumulators come first, and the inputs follow.
constexpr std::string_view kDefinition = R"(
template <>
struct wick::cuda::Wgmma<{dtype}, {width}> {{
  template <Depth kA, Depth kB>
  static void multiply(float (&d)[{count}], u64 a, u64 b, bool accumulate) {{
    asm volatile("{{.reg .pred p; setp.ne.b32 p, %{i0}, 0; {instruction}, %{i1}, %{i2}, p, 1, 1{both_ways};}}"
                 : {outputs}
                 : "r"(int{{accumulate}}), "l"(a), "l"(b), "n"(int(kA)), "n"(int(kB)));
  }}
  template <Depth kB>
  static void multiply(float (&d)[{count}], const Fragment& a, u64 b, bool accumulate) {{
    asm volatile("{{.reg .pred p; setp.ne.b32 p, %{i0}, 0; {instruction}, {{%{i1}, %{i2}, %{i3}, %{i4}}}, %{i5}, p, 1, 1{b_way};}}"
                 : {outputs}
                 : "r"(int{{accumulate}}), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kB)));
  }}
}};
)";

std::string definition(DType dtype, int width) {
  const int count = width / 2;
  std::string registers = "%0";
  std::string outputs = R"("+f"(d[0]))";
  for (int i = 1; i < count; ++i) {
    registers += ", %" + std::to_string(i);
    outputs += R"(, "+f"(d[)" + std::to_string(i) + "])";
  }
  // 8-bit operands cannot be transposed, so their instruction has no flags for that.
  const bool fp8 = dtype == DType::f8_e4m3;
  const std::string instruction =
      fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} {{{3}}}", width,
                  fp8 ? 32 : 16, fp8 ? "e4m3" : to_string(dtype), registers);
  using fmt::arg;
  return fmt::format(kDefinition, arg("dtype", to_string(dtype)), arg("width", width),
                     arg("count", count), arg("instruction", instruction), arg("outputs", outputs),
                     arg("i0", count), arg("i1", count + 1), arg("i2", count + 2),
                     arg("i3", count + 3), arg("i4", count + 4), arg("i5", count + 5),
                     arg("both_ways", fp8 ? "" : fmt::format(", %{}, %{}", count + 3, count + 4)),
                     arg("b_way", fp8 ? "" : fmt::format(", %{}", count + 6)));
}

}  // namespace

std::string wgmma_definitions(DType dtype, const std::set<int>& widths) {
  std::string text;
  for (const int width : widths) text += definition(dtype, width);
  return text;
}

TensorMap panels_of(Context& context, const Tensor& matrix, int rows, bool is_streamed) {
  constexpr std::int64_t kElement = 2;
  constexpr std::int64_t kPanel = 64;
  const bool is_stack = matrix.dim() == 3 && matrix.size(0) > 1;
  const std::int64_t row_stride = matrix.size(-2) > 1 ? matrix.stride(-2) : matrix.size(-1);
  return context.tensor_map(
      {.data = matrix.data(),
       .element_bytes = kElement,
       .sizes = {matrix.size(-1), matrix.size(-2), is_stack ? matrix.size(0) : 1, 1},
       .strides = {row_stride * kElement, is_stack ? matrix.stride(0) * kElement : kVectorBytes,
                   kVectorBytes},
       .box = {kPanel, rows, 1, 1},
       .is_streamed = is_streamed});
}

}  // namespace wick::cuda::launch

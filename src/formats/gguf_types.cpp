#include "formats/gguf_types.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace wick::gguf {
namespace {

struct TensorType {
  std::uint32_t id;
  std::string_view name;
  /// Nothing for a type that is only known by name.
  std::optional<DType> dtype = {};
};

constexpr auto kTensorTypes = std::to_array<TensorType>({
    {0, "F32", DType::f32},
    {1, "F16", DType::f16},
    {30, "BF16", DType::bf16},
    {2, "Q4_0", DType::q4_0},
    {3, "Q4_1", DType::q4_1},
    {6, "Q5_0", DType::q5_0},
    {7, "Q5_1", DType::q5_1},
    {8, "Q8_0", DType::q8_0},
    {10, "Q2_K", DType::q2_k},
    {11, "Q3_K", DType::q3_k},
    {12, "Q4_K", DType::q4_k},
    {13, "Q5_K", DType::q5_k},
    {14, "Q6_K", DType::q6_k},
    {20, "IQ4_NL", DType::iq4_nl},
    {39, "MXFP4", DType::mxfp4},
    {23, "IQ4_XS", DType::iq4_xs},
    {21, "IQ3_S", DType::iq3_s},
    {18, "IQ3_XXS", DType::iq3_xxs},
    {22, "IQ2_S", DType::iq2_s},
    {17, "IQ2_XS", DType::iq2_xs},
    {16, "IQ2_XXS", DType::iq2_xxs},
    {29, "IQ1_M", DType::iq1_m},
    {19, "IQ1_S", DType::iq1_s},
    {40, "NVFP4", DType::nvfp4},
    {4, "Q4_2"},
    {5, "Q4_3"},
    {9, "Q8_1"},
    {15, "Q8_K"},
    {24, "I8"},
    {25, "I16"},
    {26, "I32"},
    {27, "I64"},
    {28, "F64"},
    {31, "Q4_0_4_4"},
    {32, "Q4_0_4_8"},
    {33, "Q4_0_8_8"},
    {34, "TQ1_0"},
    {35, "TQ2_0"},
    {36, "IQ4_NL_4_4"},
    {37, "IQ4_NL_4_8"},
    {38, "IQ4_NL_8_8"},
    {41, "Q1_0"},
    {42, "Q2_0"},
    {43, "F8_E4M3"},
});

}  // namespace

std::optional<DType> dtype_of_id(std::uint32_t id) {
  const auto type = std::ranges::find(kTensorTypes, id, &TensorType::id);
  return type != kTensorTypes.end() ? type->dtype : std::nullopt;
}

std::optional<std::uint32_t> id_of(DType dtype) {
  const auto type = std::ranges::find(kTensorTypes, std::optional(dtype), &TensorType::dtype);
  return type != kTensorTypes.end() ? std::optional(type->id) : std::nullopt;
}

std::string type_name(std::uint32_t id) {
  const auto type = std::ranges::find(kTensorTypes, id, &TensorType::id);
  return type != kTensorTypes.end() ? std::string(type->name) : fmt::format("number {}", id);
}

std::string supported_type_names() {
  std::string names;
  for (const TensorType& type : kTensorTypes) {
    if (type.dtype) names.append(names.empty() ? "" : ", ").append(type.name);
  }
  return names;
}

}  // namespace wick::gguf

#include "wick/dtype.h"

#include <array>

namespace wick {
namespace {

struct DTypeInfo {
  std::string_view name;
  std::int64_t size;
};

// In the order of the enum.
constexpr std::array<DTypeInfo, 8> kDTypes = {{{"f32", 4},
                                               {"f16", 2},
                                               {"bf16", 2},
                                               {"i64", 8},
                                               {"i32", 4},
                                               {"u8", 1},
                                               {"bool", 1},
                                               {"f8_e4m3", 1}}};

}  // namespace

std::string_view to_string(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)).name; }

std::int64_t size_of(DType dtype) { return kDTypes.at(static_cast<std::size_t>(dtype)).size; }

}  // namespace wick

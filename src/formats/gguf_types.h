#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "wick/dtype.h"

// The numbers by which a GGUF file names the types of its tensors.
namespace wick::gguf {

std::optional<DType> dtype_of_id(std::uint32_t id);
std::optional<std::uint32_t> id_of(DType dtype);

/// "IQ2_XS", or "number 99" for a type that is newer than wick.
std::string type_name(std::uint32_t id);
/// "F32, F16, ...".
std::string supported_type_names();

}  // namespace wick::gguf

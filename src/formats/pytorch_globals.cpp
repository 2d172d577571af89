#include "formats/pytorch_globals.h"

#include <algorithm>
#include <array>

namespace wick::pytorch {
namespace {

struct Global {
  std::string_view module;
  std::string_view name;
  Role role;
  /// The dtype of a class of storage.
  std::string_view dtype = {};
  /// The size of an element, for a type that wick lacks.
  std::int64_t foreign_bytes = 0;
};

constexpr auto kGlobals = std::to_array<Global>({
    {"torch._utils", "_rebuild_tensor", Role::tensor},
    {"torch._utils", "_rebuild_tensor_v2", Role::tensor},
    {"torch._utils", "_rebuild_tensor_v3", Role::tensor_with_dtype},
    {"torch._utils", "_rebuild_parameter", Role::parameter},
    {"torch._utils", "_rebuild_parameter_with_state", Role::parameter},
    {"torch.nn.parameter", "Parameter", Role::parameter},
    {"torch._tensor", "_rebuild_from_type_v2", Role::tensor_with_attributes},
    {"torch", "Tensor", Role::tensor_class},

    {"collections", "OrderedDict", Role::mapping},
    {"collections", "Counter", Role::mapping},
    {"argparse", "Namespace", Role::record},

    {"torch", "DoubleStorage", Role::element_type, "float64"},
    {"torch", "FloatStorage", Role::element_type, "float32"},
    {"torch", "HalfStorage", Role::element_type, "float16"},
    {"torch", "BFloat16Storage", Role::element_type, "bfloat16"},
    {"torch", "LongStorage", Role::element_type, "int64"},
    {"torch", "IntStorage", Role::element_type, "int32"},
    {"torch", "ShortStorage", Role::element_type, "int16"},
    {"torch", "CharStorage", Role::element_type, "int8"},
    {"torch", "ByteStorage", Role::element_type, "uint8"},
    {"torch", "BoolStorage", Role::element_type, "bool"},
    {"torch.storage", "UntypedStorage", Role::element_type, "uint8"},
    {"torch", "float64", Role::element_type},
    {"torch", "float32", Role::element_type},
    {"torch", "float16", Role::element_type},
    {"torch", "bfloat16", Role::element_type},
    {"torch", "float8_e4m3fn", Role::element_type},
    {"torch", "float8_e5m2", Role::element_type},
    {"torch", "int64", Role::element_type},
    {"torch", "int32", Role::element_type},
    {"torch", "int16", Role::element_type},
    {"torch", "int8", Role::element_type},
    {"torch", "uint64", Role::element_type},
    {"torch", "uint32", Role::element_type},
    {"torch", "uint16", Role::element_type},
    {"torch", "uint8", Role::element_type},
    {"torch", "bool", Role::element_type},
    {"torch", "ComplexDoubleStorage", Role::element_type, "complex128", 16},
    {"torch", "ComplexFloatStorage", Role::element_type, "complex64", 8},
    {"torch", "complex32", Role::element_type, {}, 4},
    {"torch", "float8_e4m3fnuz", Role::element_type, {}, 1},
    {"torch", "float8_e5m2fnuz", Role::element_type, {}, 1},
    {"torch", "float8_e8m0fnu", Role::element_type, {}, 1},
    {"torch", "float4_e2m1fn_x2", Role::element_type, {}, 1},

    {"torch", "Size", Role::plain},
    {"torch", "device", Role::plain},
    {"torch.torch_version", "TorchVersion", Role::plain},
    {"builtins", "bytearray", Role::plain},
    {"builtins", "bytes", Role::plain},
    {"builtins", "complex", Role::plain},
    {"builtins", "frozenset", Role::plain},
    {"builtins", "set", Role::plain},
    {"_codecs", "encode", Role::plain},
    {"numpy", "dtype", Role::plain},
    {"numpy.core.multiarray", "scalar", Role::plain},
    {"numpy._core.multiarray", "scalar", Role::plain},
});

const Global& global_of(const pickle::Value& value) {
  if (value.kind != pickle::Kind::global) fail_damaged("a class or a function is missing");
  return kGlobals.at(value.number);
}

}  // namespace

std::int64_t find_global(std::string_view module, std::string_view name) {
  if (module == "__builtin__") module = "builtins";  // As protocol 2 spells it.
  const auto found = std::ranges::find_if(kGlobals, [&](const Global& global) {
    return global.module == module && global.name == name;
  });
  if (found == kGlobals.end()) {
    fail(
        "the pickle names {}, which is refused: wick runs no code, and reads only dense tensors of "
        "real numbers, dicts, lists and plain values; save just those, as model.state_dict() does",
        quote(fmt::format("{}.{}", module, name)));
  }
  return found - kGlobals.begin();
}

Role role_of(const pickle::Value& global) { return global_of(global).role; }

StoredType element_type_of(const pickle::Value& global) {
  const Global& known = global_of(global);
  if (known.role != Role::element_type) {
    fail_damaged(fmt::format("{} stands where a dtype should", known.name));
  }
  const std::string_view name = known.dtype.empty() ? known.name : known.dtype;
  if (known.foreign_bytes > 0) return {name, {DType::u8}, known.foreign_bytes};
  const ElementType type = ElementType::named(name).value();
  return {{}, type, type.size()};
}

}  // namespace wick::pytorch

#include "formats/elements.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <utility>

#include "core/files.h"
#include "core/os/pages.h"
#include "core/tensor_impl.h"

namespace wick {
namespace {

using Narrow = ElementType::Narrow;

constexpr auto kElementTypes = std::to_array<std::pair<std::string_view, ElementType>>({
    {"float64", {DType::f64}},
    {"float32", {DType::f32}},
    {"float16", {DType::f16}},
    {"bfloat16", {DType::bf16}},
    {"float8_e4m3fn", {DType::f8_e4m3}},
    {"float8_e5m2", {DType::f16, Narrow::f8_e5m2}},
    {"int64", {DType::i64}},
    {"int32", {DType::i32}},
    {"int16", {DType::i32, Narrow::i16}},
    {"int8", {DType::i32, Narrow::i8}},
    {"uint64", {DType::i64, Narrow::u64}},
    {"uint32", {DType::i64, Narrow::u32}},
    {"uint16", {DType::i32, Narrow::u16}},
    {"uint8", {DType::u8}},
    {"bool", {DType::boolean}},
});

template <typename Stored, typename Result, typename Convert = std::identity>
void convert_each(std::string_view bytes, bool big_endian, const Tensor& out,
                  Convert convert = {}) {
  const std::span results(data_as<Result>(out), out.numel());
  const char* next = bytes.data();
  for (Result& result : results) {
    std::array<char, sizeof(Stored)> element;
    std::memcpy(element.data(), next, sizeof(Stored));
    if (big_endian) std::ranges::reverse(element);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
    result = static_cast<Result>(convert(std::bit_cast<Stored>(element)));
    next += sizeof(Stored);
  }
}

void copy_elements(std::string_view bytes, bool big_endian, const Tensor& out) {
  if (out.dtype() == DType::boolean) {
    // Kernels count on a bool being 0 or 1, which a file cannot promise.
    return convert_each<std::uint8_t, bool>(bytes, false, out);
  }
  switch (big_endian ? size_of(out.dtype()) : 1) {
    case 2: return convert_each<std::uint16_t, std::uint16_t>(bytes, true, out);
    case 4: return convert_each<std::uint32_t, std::uint32_t>(bytes, true, out);
    case 8: return convert_each<std::uint64_t, std::uint64_t>(bytes, true, out);
    default: bytes.copy(data_as<char>(out), byte_size(out));
  }
}

std::uint64_t within_i64(std::uint64_t value) {
  if (!std::in_range<std::int64_t>(value)) {
    fail("the uint64 value {} does not fit in i64, wick's widest integer; view the array as int64",
         value);
  }
  return value;
}

void convert_elements(std::string_view bytes, const ElementType& type, const Tensor& out) {
  const bool big = type.big_endian;
  switch (type.narrow) {
    case Narrow::no: return copy_elements(bytes, big, out);
    case Narrow::i8: return convert_each<std::int8_t, std::int32_t>(bytes, big, out);
    case Narrow::i16: return convert_each<std::int16_t, std::int32_t>(bytes, big, out);
    case Narrow::u16: return convert_each<std::uint16_t, std::int32_t>(bytes, big, out);
    case Narrow::u32: return convert_each<std::uint32_t, std::int64_t>(bytes, big, out);
    case Narrow::u64: return convert_each<std::uint64_t, std::int64_t>(bytes, big, out, within_i64);
    case Narrow::f8_e5m2:
      // It is the upper half of an f16.
      return convert_each<std::uint8_t, std::uint16_t>(bytes, big, out,
                                                       [](std::uint8_t bits) { return bits << 8; });
  }
}

}  // namespace

std::optional<ElementType> ElementType::named(std::string_view name) {
  for (const auto& [known, type] : kElementTypes) {
    if (known == name) return type;
  }
  return std::nullopt;
}

std::int64_t ElementType::size() const {
  switch (narrow) {
    case Narrow::i8:
    case Narrow::f8_e5m2: return 1;
    case Narrow::i16:
    case Narrow::u16: return 2;
    case Narrow::u32: return 4;
    default: return size_of(dtype);
  }
}

Tensor read_elements(const SharedBytes& bytes, const ElementType& type, MemoryAllowance& memory) {
  const Shape shape{std::ssize(bytes.view) / type.size()};
  const bool aligned = reinterpret_cast<std::uintptr_t>(bytes.view.data()) % type.size() == 0;
  const bool is_as_stored = type == ElementType{type.dtype} && type.dtype != DType::boolean;
  if (aligned && is_as_stored && !bytes.must_copy) {
    return wrap_memory({bytes.owner, const_cast<char*>(bytes.view.data())}, shape, {1}, type.dtype,
                       Device::cpu());
  }
  memory.take(byte_size(shape, type.dtype));
  Tensor copy = Tensor::empty(shape, type.dtype);
  // Page faults would take most of the time.
  if (byte_size(copy) >= os::kHugePage) os::prefer_huge_pages(copy.data(), byte_size(copy));
  // No more than a slab is in memory twice.
  constexpr std::int64_t kSlab = std::int64_t{1} << 21;
  for (std::int64_t first = 0; first < shape[0]; first += kSlab) {
    const std::int64_t count = std::min(kSlab, shape[0] - first);
    const std::string_view slab = bytes.view.substr(first * type.size(), count * type.size());
    convert_elements(slab, type, as_strided(copy, {count}, {1}, first));
    MappedFile::release(std::as_bytes(std::span(slab)));
  }
  return copy;
}

}  // namespace wick

#include "formats/npy.h"

#include <string>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/files.h"
#include "core/tensor_impl.h"

namespace wick {
namespace {

/// The magic string and version 1.0. The length of the header follows, in two bytes.
constexpr std::string_view kNpyMagic{"\x93NUMPY\x01\x00", 8};
constexpr std::int64_t kNpyAlignment = 64;

std::string_view npy_descriptor(DType dtype) {
  switch (dtype) {
    case DType::f32: return "<f4";
    case DType::f16: return "<f2";
    case DType::i64: return "<i8";
    case DType::i32: return "<i4";
    case DType::u8: return "|u1";
    case DType::boolean: return "|b1";
    default: fail("npy: the format has no {}; convert the tensor to f32", dtype);
  }
}

std::string npy_header(const Tensor& tensor) {
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string fields = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}",
                                   npy_descriptor(tensor.dtype()), sizes);
  const std::int64_t before = std::ssize(kNpyMagic) + 2;
  const std::int64_t length = round_up(before + std::ssize(fields) + 1, kNpyAlignment) - before;
  fields.resize(length - 1, ' ');
  return std::string(kNpyMagic) + static_cast<char>(length % 256) +
         static_cast<char>(length / 256) + fields + '\n';
}

}  // namespace

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const std::string header = npy_header(tensor);
  const Tensor values = tensor.to(Device::cpu()).contiguous();
  AtomicFile file(path);
  file.write(header);
  file.write({data_as<const std::byte>(values), static_cast<std::size_t>(byte_size(values))});
  file.commit();
}

}  // namespace wick

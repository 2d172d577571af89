#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <tuple>

#include "formats/elements.h"
#include "formats/pytorch_globals.h"

// A PyTorch file keeps its elements outside the pickle, in storages. Tensors are views of those.
namespace wick::pytorch {

/// What a persistent value says of its storage.
struct StorageId {
  static StorageId of(const pickle::Value& persistent);

  std::string_view key;
  StoredType type;
  std::int64_t count = 0;
  /// The part that is meant. Before PyTorch 1.0, a storage could be a view of another.
  std::int64_t first = 0;
  std::int64_t length = 0;

  std::int64_t bytes() const { return count * type.bytes; }
};

class Storages {
 public:
  /// Throws if the file has no storage of that key.
  using Fetch = std::function<SharedBytes(std::string_view key)>;

  Storages(Fetch fetch, bool big_endian, ForeignDTypes foreign, MemoryAllowance& memory)
      : fetch_(std::move(fetch)), big_endian_(big_endian), foreign_(foreign), memory_(memory) {}

  /// The view that the arguments of a `Role::tensor` describe, which lies inside its storage.
  Tensor view(const pickle::Value& arguments, bool with_dtype);

 private:
  /// Each storage is read once, so that its views share it.
  const Tensor& elements(const StorageId& id, ElementType type);

  Fetch fetch_;
  bool big_endian_;
  ForeignDTypes foreign_;
  MemoryAllowance& memory_;
  std::map<std::tuple<std::string_view, DType, ElementType::Narrow>, Tensor> read_;
};

/// Throws unless `sequence` is one, with an item at `index`.
const pickle::Value& item_of(const pickle::Value& sequence, std::size_t index);
/// Throws unless this is text, and no longer than a key may be.
std::string_view storage_key(const pickle::Value& value);

}  // namespace wick::pytorch

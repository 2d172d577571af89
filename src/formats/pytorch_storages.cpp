#include "formats/pytorch_storages.h"

#include <algorithm>

#include "core/layout.h"
#include "core/tensor_impl.h"

namespace wick::pytorch {
namespace {

using pickle::Kind, pickle::Value;

/// Small enough to be counted in bytes, and added up, without overflow.
std::int64_t count_of(const Value& value, std::string_view what) {
  constexpr std::int64_t kMaxCount = std::int64_t{1} << 58;
  if (value.kind != Kind::integer || value.number < 0 || value.number > kMaxCount) {
    fail_damaged(fmt::format("{} is not an integer from 0 to {}", what, kMaxCount));
  }
  return value.number;
}

Shape counts_of(const Value& value, std::string_view what) {
  if (value.kind != Kind::sequence) fail_damaged(fmt::format("{} is not in a tuple", what));
  Shape counts;
  for (const Value* item : value.items) counts.push_back(count_of(*item, what));
  return counts;
}

/// PyTorch may put off a negation or a conjugation, and set a flag instead.
void refuse_flags(const Value& arguments, std::size_t index) {
  if (index < arguments.items.size() && !arguments.items[index]->items.empty()) {
    fail("it is a negated or conjugated view; save tensor.resolve_neg() instead");
  }
}

Tensor checked_view(const Tensor& storage, std::int64_t offset, const Shape& shape, Shape strides) {
  if (shape.rank() != strides.rank()) {
    fail_damaged(fmt::format("its shape {} does not go with its strides {}", shape, strides));
  }
  if (shape.numel() == 0) return as_strided(storage, shape, contiguous_strides(shape));
  // How far the view may still reach beyond its first element.
  std::int64_t room = storage.numel() - 1 - offset;
  for (int d = 0; d < shape.rank() && room >= 0; ++d) {
    const std::int64_t steps = shape[d] - 1;
    room = steps > 0 && strides[d] > room / steps ? -1 : room - steps * strides[d];
  }
  if (room < 0) {
    fail_damaged(fmt::format("shape {} with strides {} at offset {} leaves its storage of {}",
                             shape, strides, offset, storage.numel()));
  }
  // A stride that is never taken passes those checks at any size, and might overflow elsewhere.
  for (int d = 0; d < shape.rank(); ++d) strides[d] = std::min(strides[d], storage.numel());
  return as_strided(storage, shape, strides, offset);
}

}  // namespace

const Value& item_of(const Value& sequence, std::size_t index) {
  if (sequence.kind != Kind::sequence || index >= sequence.items.size()) {
    fail_damaged(fmt::format("a tuple of at least {} items is missing", index + 1));
  }
  return *sequence.items[index];
}

std::string_view storage_key(const Value& value) {
  constexpr std::size_t kMaxKeyBytes = 256;
  if (value.kind != Kind::text || value.text.size() > kMaxKeyBytes) {
    fail_damaged(fmt::format("a storage's key is not a string of up to {} bytes", kMaxKeyBytes));
  }
  return value.text;
}

StorageId StorageId::of(const Value& persistent) {
  if (persistent.kind != Kind::persistent || item_of(*persistent.target, 0).text != "storage") {
    fail_damaged("a storage is missing");
  }
  // ("storage", class, key, device, count), and in the legacy form None or (key, first, length).
  const Value& fields = *persistent.target;
  const std::int64_t count = count_of(item_of(fields, 4), "a storage's size");
  StorageId id{storage_key(item_of(fields, 2)), element_type_of(item_of(fields, 1)), count, 0,
               count};
  if (fields.items.size() > 5 && item_of(fields, 5).kind != Kind::none) {
    id.first = count_of(item_of(item_of(fields, 5), 1), "a storage's offset");
    id.length = count_of(item_of(item_of(fields, 5), 2), "a storage's size");
  }
  return id;
}

Tensor Storages::view(const Value& arguments, bool with_dtype) {
  constexpr std::size_t kAfterHooks = 6;
  const StorageId id = StorageId::of(item_of(arguments, 0));
  const StoredType type = with_dtype ? element_type_of(item_of(arguments, kAfterHooks)) : id.type;
  if (!type.foreign_name.empty()) {
    if (foreign_ == ForeignDTypes::as_bytes) return elements(id, type.elements);
    fail("its dtype torch.{} is not supported; convert it to real numbers of 16 bits or more",
         type.foreign_name);
  }
  refuse_flags(arguments, kAfterHooks + (with_dtype ? 1 : 0));

  Tensor storage = elements(id, type.elements);
  if (id.first != 0 || id.length != id.count) {
    storage = checked_view(storage, id.first, {id.length}, {1});
  }
  return checked_view(storage, count_of(item_of(arguments, 1), "its offset"),
                      counts_of(item_of(arguments, 2), "a size"),
                      counts_of(item_of(arguments, 3), "a stride"));
}

const Tensor& Storages::elements(const StorageId& id, ElementType type) {
  Tensor& tensor = read_[{id.key, type.dtype, type.narrow}];
  if (tensor.defined()) return tensor;
  const SharedBytes bytes = fetch_(id.key);
  if (std::ssize(bytes.view) != id.bytes()) {
    fail_damaged(fmt::format("storage {} has {} bytes instead of {}", quote(id.key),
                             bytes.view.size(), id.bytes()));
  }
  type.big_endian = big_endian_;
  return tensor = read_elements(bytes, type, memory_);
}

}  // namespace wick::pytorch

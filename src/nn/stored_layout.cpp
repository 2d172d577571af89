#include <algorithm>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "nn/stored_tensor.h"
#include "wick/ops.h"

namespace wick {
namespace {

std::string replaced(std::string path, std::string_view from, std::string_view to) {
  const std::size_t start = path.find(from);
  if (start != std::string::npos) path.replace(start, from.size(), to);
  return path;
}

StoredTensor standard_values(const StoredLayout& layout, std::string_view path,
                             const StoredTensor& tensor) {
  const auto ends_path = [&](const std::string& ending) { return path.ends_with(ending); };
  if (tensor.shape().rank() == 2 && std::ranges::any_of(layout.transposed, ends_path)) {
    return tensor.transposed();
  }
  if (layout.norm_offset != 0 && path.ends_with("norm.weight") && fits_f32(tensor.dtype())) {
    return tensor.transformed(
        tensor.shape(), DType::f32,
        [offset = layout.norm_offset](const Tensor& x) { return x.to(DType::f32) + offset; });
  }
  return tensor;
}

bool is_unused(const StoredLayout& layout, std::string_view path) {
  if (constexpr std::string_view kTrunk = "model."; path.starts_with(kTrunk)) {
    path.remove_prefix(kTrunk.size());
  }
  return is_buffer(path) || std::ranges::any_of(layout.unused, [&](const std::string& start) {
           return path.starts_with(start);
         });
}

}  // namespace

std::string StoredLayout::renamed(std::string path) const {
  const auto prefix =
      std::ranges::find_if(prefixes, [&](const Renaming& r) { return path.starts_with(r.first); });
  if (prefix != prefixes.end()) path = replaced(path, prefix->first, prefix->second);
  path += '.';
  for (const auto& [from, to] : infixes) path = replaced(path, from, to);
  if (path.ends_with('.')) path.pop_back();
  return path;
}

StoredTensors StoredLayout::applied_to(const StoredTensors& tensors,
                                       std::string_view source) const {
  StoredTensors result;
  for (const auto& [stored_path, stored] : tensors) {
    std::string path = renamed(stored_path);
    // transformers 5 holds stacked experts as bare parameters.
    if (path.ends_with("_proj")) path += ".weight";
    const StoredTensor tensor = standard_values(*this, path, stored);
    const auto fusion = std::ranges::find_if(
        fusions, [&](const Fusion& f) { return path.find(f.name) != std::string::npos; });
    if (fusion == fusions.end() || tensor.shape().rank() == 0 || is_unused(*this, path)) {
      result.emplace(path, tensor);
      continue;
    }
    const int dim = std::max(tensor.shape().rank() - 2, 0);
    std::int64_t outputs = 0;
    for (const auto& [name, rows] : fusion->parts) outputs += rows;
    if (tensor.shape()[dim] != outputs) {
      fail(
          "{}: tensor {} has {} outputs, but the config implies {}; download the model again, "
          "with the config that came with the weights",
          source, quote(stored_path), tensor.shape()[dim], outputs);
    }
    for (std::int64_t first = 0; const auto& [name, rows] : fusion->parts) {
      result.emplace(replaced(path, fusion->name, name), tensor.narrow(dim, first, rows));
      first += rows;
    }
  }
  if (tied) merge_tied(result, tied->table, tied->head);
  std::erase_if(result, [&](const auto& entry) { return is_unused(*this, entry.first); });
  return result;
}

}  // namespace wick

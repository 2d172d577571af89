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

StoredTensor with_offset(const StoredTensor& tensor, float offset) {
  if (offset == 0 || !fits_f32(tensor.dtype())) return tensor;
  return tensor.transformed(tensor.shape(), DType::f32,
                            [offset](const Tensor& x) { return x.to(DType::f32) + offset; });
}

StoredTensor flipped(const Reading& reading, const StoredTensor& tensor) {
  return reading.is_transposed && tensor.shape().rank() == 2 ? tensor.transposed() : tensor;
}

int outputs_dim(const StoredTensor& tensor) { return std::max(tensor.shape().rank() - 2, 0); }

/// The parts of a fusion as one tensor, in f32 unless they have one dtype.
StoredTensor fused(std::vector<StoredTensor> parts) {
  const int dim = outputs_dim(parts.front());
  if (parts.size() == 1) return parts.front();
  if (dim == 0) return StoredTensor::concatenated(std::move(parts));
  Shape shape = parts.front().shape();
  for (const StoredTensor& part : std::span(parts).subspan(1)) shape[dim] += part.shape()[dim];
  return StoredTensor::combined(std::move(parts), shape, DType::f32, [dim](auto all) {
    Tensors values;
    for (const StoredTensor& part : all) values.push_back(part.read().to(DType::f32));
    return cat(values, dim);
  });
}

bool leaves_unused(const StoredLayout& layout, std::string_view path) {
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

Reading::Reading(const StoredLayout& layout, const std::string& stored_path) {
  std::string path = layout.renamed(stored_path);
  // transformers 5 holds stacked experts as bare parameters.
  if (path.ends_with("_proj")) path += ".weight";
  is_transposed = std::ranges::any_of(
      layout.transposed, [&](const std::string& ending) { return path.ends_with(ending); });
  if (path.ends_with("norm.weight")) offset = layout.norm_offset;
  is_unused = leaves_unused(layout, path);
  const auto fusion = std::ranges::find_if(layout.fusions, [&](const StoredLayout::Fusion& f) {
    return path.find(f.name) != std::string::npos;
  });
  if (fusion == layout.fusions.end() || is_unused) {
    pieces.push_back({std::move(path)});
    return;
  }
  for (const auto& [name, outputs] : fusion->parts) {
    pieces.push_back({replaced(path, fusion->name, name), outputs});
  }
}

StoredTensors StoredLayout::applied_to(const StoredTensors& tensors,
                                       std::string_view source) const {
  StoredTensors result;
  const auto add = [&](const std::string& path, const StoredTensor& tensor) {
    const auto [other, is_new] = result.emplace(path, tensor);
    if (is_new || leaves_unused(*this, path) || is_copy(other->second, tensor)) return;
    fail("{}: two stored tensors stand for {}, and they differ; remove the one that is not meant",
         source, quote(path));
  };
  for (const auto& [stored_path, stored] : tensors) {
    const Reading reading(*this, stored_path);
    const StoredTensor tensor = with_offset(flipped(reading, stored), reading.offset);
    if (reading.pieces.size() == 1 || tensor.shape().rank() == 0) {
      add(reading.pieces.front().path, tensor);
      continue;
    }
    const int dim = outputs_dim(tensor);
    std::int64_t outputs = 0;
    for (const Reading::Piece& piece : reading.pieces) outputs += piece.outputs;
    if (tensor.shape()[dim] != outputs) {
      fail(
          "{}: tensor {} has {} outputs, but the config implies {}; download the model again, "
          "with the config that came with the weights",
          source, quote(stored_path), tensor.shape()[dim], outputs);
    }
    for (std::int64_t first = 0; const auto& [path, rows] : reading.pieces) {
      add(path, tensor.narrow(dim, first, rows));
      first += rows;
    }
  }
  if (tied) merge_tied(result, tied->table, tied->head);
  std::erase_if(result, [&](const auto& entry) { return leaves_unused(*this, entry.first); });
  return result;
}

StoredTensors stored_again(const StoredLayout& layout, const StoredTensors& stored,
                           const StoredTensors& changed) {
  const StoredTensors before = layout.applied_to(stored, "the model");
  const auto is_tied_head = [&](const std::string& path) {
    return layout.tied && path == layout.tied->head && !before.contains(path);
  };
  StoredTensors result;
  StoredTensors unplaced = changed;
  for (const auto& [stored_path, tensor] : stored) {
    const Reading reading(layout, stored_path);
    const auto has_changed = [&](const Reading::Piece& p) { return changed.contains(p.path); };
    if (is_tied_head(reading.pieces.front().path)) continue;
    if (std::ranges::none_of(reading.pieces, has_changed)) {
      result.emplace(stored_path, tensor);
      continue;
    }
    std::vector<StoredTensor> parts;
    for (const Reading::Piece& piece : reading.pieces) {
      parts.push_back((has_changed(piece) ? changed : before).at(piece.path));
      unplaced.erase(piece.path);
    }
    result.emplace(stored_path,
                   flipped(reading, with_offset(fused(std::move(parts)), -reading.offset)));
  }
  result.merge(unplaced);
  if (layout.tied && before.contains(layout.tied->table)) {
    // The table may have been stored only as the head, which was left out above.
    const std::string& table = layout.tied->table;
    const auto is_table = [&](const auto& entry) { return layout.renamed(entry.first) == table; };
    if (std::ranges::none_of(stored, is_table)) result.emplace(table, before.at(table));
  }
  return result;
}

}  // namespace wick

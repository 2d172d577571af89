#include <algorithm>
#include <numeric>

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
  const bool flips = reading.is_transposed && tensor.shape().rank() >= 2 && !has_blocks(tensor);
  return flips ? tensor.transposed() : tensor;
}

int outputs_dim(const Reading& reading, const StoredTensor& tensor) {
  const bool is_bias = reading.pieces.front().path.ends_with("bias");
  return std::max(tensor.shape().rank() - (is_bias ? 1 : 2), 0);
}

/// In f32, unless they have one dtype and are joined by their rows.
StoredTensor joined(std::vector<StoredTensor> parts, int dim) {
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

/// The parts of a fusion as they are stored.
StoredTensor fused(const Reading& reading, std::vector<StoredTensor> parts) {
  const int dim = outputs_dim(reading, parts.front());
  StoredTensor whole = joined(std::move(parts), dim);
  if (reading.order.empty()) return whole;
  std::vector<std::int64_t> sources(reading.order.size());
  for (std::int64_t i = 0; const std::int64_t place : reading.order) sources.at(place) = i++;
  return whole.selected(dim, std::move(sources));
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

std::vector<std::int64_t> StoredLayout::taking_turns(std::int64_t turns,
                                                     const std::vector<std::int64_t>& sizes) {
  const std::int64_t each_turn = std::reduce(sizes.begin(), sizes.end());
  std::vector<std::int64_t> order;
  for (std::int64_t first = 0; const std::int64_t size : sizes) {
    for (std::int64_t i = 0; i < turns * size; ++i)
      order.push_back(i / size * each_turn + first + i % size);
    first += size;
  }
  return order;
}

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
  const auto ends_path = [&](const std::string& ending) { return path.ends_with(ending); };
  is_transposed = std::ranges::any_of(layout.transposed, ends_path);
  if (ends_path("norm.weight") && std::ranges::none_of(layout.plain_norms, ends_path))
    offset = layout.norm_offset;
  is_unused = leaves_unused(layout, path);
  const auto fusion = std::ranges::find_if(layout.fusions, [&](const StoredLayout::Fusion& f) {
    return path.find(f.name) != std::string::npos;
  });
  if (fusion == layout.fusions.end() || is_unused) {
    pieces.push_back({std::move(path)});
    return;
  }
  order = fusion->order;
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
    const int dim = outputs_dim(reading, tensor);
    std::int64_t outputs = 0;
    for (const Reading::Piece& piece : reading.pieces) outputs += piece.outputs;
    if (!reading.order.empty() && std::ssize(reading.order) != outputs) {
      fail("StoredLayout: the order of {} has {} entries for {} outputs", quote(stored_path),
           reading.order.size(), outputs);
    }
    if (tensor.shape()[dim] != outputs) {
      fail(
          "{}: tensor {} has {} outputs, but the config implies {}; download the model again, "
          "with the config that came with the weights",
          source, quote(stored_path), tensor.shape()[dim], outputs);
    }
    for (std::int64_t first = 0; const auto& [path, rows] : reading.pieces) {
      const std::span own =
          reading.order.empty() ? reading.order : reading.order.subspan(first, rows);
      add(path, own.empty() ? tensor.narrow(dim, first, rows)
                            : tensor.selected(dim, {own.begin(), own.end()}));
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
    result.emplace(stored_path, flipped(reading, with_offset(fused(reading, std::move(parts)),
                                                             -reading.offset)));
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

#include "core/fail.h"
#include "tasks/prequantized/companions.h"
#include "tasks/prequantized/layouts.h"

namespace wick::prequantized {

std::optional<NamedMatrix> take_gpt_oss_experts(StoredTensors& tensors, const std::string& path,
                                                const Scheme& scheme) {
  const std::optional<std::string> stem = before(path, "_blocks");
  if (!stem) return std::nullopt;
  Companions parts(tensors, *stem);
  const StoredTensor codes = parts.take_matrix("_blocks", Companions::kBytes, 4);
  const Shape& stored = codes.shape();
  if (stored.rank() != 4 || stored[3] != Coding::kMxGroup / 2) {
    parts.refuse("_blocks",
                 fmt::format("has shape {}, rather than [experts, out, in / 32, 16]", stored));
  }
  const Shape shape{stored[0], stored[1], stored[2] * Coding::kMxGroup};
  return NamedMatrix{
      *stem, parts.take_scaled(codes, {"_scales"}, scheme, [&](const Coding&) { return shape; })};
}

}  // namespace wick::prequantized

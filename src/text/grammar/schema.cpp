#include "text/grammar/schema.h"

#include "core/utf8.h"

namespace wick::grammar {

SchemaId Schemas::add(Schema schema) {
  budget_.spend(4 * Budget::kAllocation + schema.step.size());
  schemas_.push_back(std::move(schema));
  return size() - 1;
}

std::string Schemas::path(SchemaId id) const {
  constexpr std::size_t kMaxShownBytes = 256;
  std::string path;
  for (; id != kAbsent && path.size() <= kMaxShownBytes; id = schemas_[id].parent) {
    if (!schemas_[id].step.empty()) path.insert(0, "/" + schemas_[id].step);
  }
  if (path.size() <= kMaxShownBytes) return "#" + escape_controls(path);
  std::size_t start = path.size() - kMaxShownBytes;
  while (start < path.size() && is_continuation(path[start])) ++start;
  return "..." + escape_controls(path.substr(start));
}

void Schemas::refuse(SchemaId id, std::string_view keyword, std::string_view reason) const {
  fail("schema: {} at {} {}", quote(keyword), path(id), reason);
}

void Schemas::check_indirection() const {
  std::vector<int> lengths(schemas_.size(), 0);
  for (SchemaId id = 0; id < size(); ++id) measure_indirection(id, 0, lengths);
}

/// How many schemas the longest chain from `id` has. `lengths` is 0 for those not yet met.
int Schemas::measure_indirection(SchemaId id, int depth, std::vector<int>& lengths) const {
  constexpr int kBeingMeasured = -1;
  if (lengths[id] == kBeingMeasured) {
    fail("schema: {} leads back to itself through \"$ref\", with no array or object between",
         path(id));
  }
  if (depth + lengths[id] > kMaxIndirection) {
    fail("schema: {} lies behind more than the limit of {} references and choices", path(id),
         kMaxIndirection);
  }
  if (lengths[id] > 0) return lengths[id];
  lengths[id] = kBeingMeasured;
  int longest = 0;
  for (const auto* list : {&schemas_[id].all_of, &schemas_[id].any_of}) {
    for (const SchemaId next : *list) {
      longest = std::max(longest, measure_indirection(next, depth + 1, lengths));
    }
  }
  return lengths[id] = longest + 1;
}

}  // namespace wick::grammar

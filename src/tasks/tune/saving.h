#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "tasks/tune/model_files.h"

// Writing folders that transformers and PEFT load.
namespace wick {

/// Where a model was loaded from, in terms that outlast a change of the working folder.
struct Provenance {
  Provenance(std::string_view model, const HubOptions& hub, const ModelFiles& opened);

  std::string name, revision;
  /// Whether that name gives the same weights, with no adapter in them.
  bool is_plain = true;
  std::set<std::filesystem::path> files;
};

/// With the tensors of `stored`, under their names, except for what was merged into `weights` or
/// trained in `ledger`, and with the other files of the source.
void save_model(const std::filesystem::path& folder, const Provenance& source,
                const Weights& stored, const Weights& weights, const Ledger& ledger,
                std::optional<DType> dtype, std::int64_t max_shard_size);

void save_adapter(const std::filesystem::path& folder, const Provenance& base,
                  const PeftLora& lora);

}  // namespace wick

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf_header.h"
#include "wick/safetensors.h"

// GGUF files on disk. A large model is split into parts, of which the first holds the metadata.
namespace wick::gguf {

inline constexpr int kMaxParts = 65'535;

/// A name such as "model-00002-of-00003.gguf", taken apart. Other names are part 1 of 1.
struct PartName {
  explicit PartName(std::string_view name);

  /// The name of a part, which counts from 1.
  std::string part(int index) const;

  /// "model".
  std::string stem;
  int number = 1;
  int count = 1;

 private:
  std::string name_;
};

/// Whether a file is named or starts like GGUF. Some tools keep such files under a bare hash.
bool is_gguf(const std::filesystem::path& path);

/// The metadata of the model that `path` is any part of. Its tensors may have any types.
Metadata read_metadata(const std::filesystem::path& path);

/// The tensors of the model that `path` is any part of: on the CPU, over the mapped files, which a
/// FileWatch has to check.
TensorMap load_tensors(const std::filesystem::path& path);

/// Gives an entry's tensor, in its dtype and shape, on any device.
using Producer = std::function<Tensor(const Entry& entry)>;

/// Writes a model, asking for one tensor at a time, in order. No file appears or is replaced until
/// all are complete. If the tensors take more than a positive `max_part_bytes`, they go into parts
/// that are named after `path`. Returns the files.
std::vector<std::filesystem::path> save(const std::filesystem::path& path, Metadata metadata,
                                        std::span<const Entry> entries, const Producer& produce,
                                        std::int64_t max_part_bytes = 0);

}  // namespace wick::gguf

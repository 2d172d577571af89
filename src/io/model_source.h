#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "wick/hub.h"

namespace wick {

/// The files of one model, wherever they are: what `--model` names.
class ModelSource {
 public:
  /// `name` is a folder, a file, or else a hub id. A file's folder supplies the other files.
  static std::unique_ptr<ModelSource> open(std::string_view name, const HubOptions& options = {});

  virtual ~ModelSource() = default;

  /// The name as the user gave it, for messages.
  virtual const std::string& name() const = 0;
  /// The file that was named, if a file was.
  virtual std::optional<std::filesystem::path> named_file() const { return std::nullopt; }
  /// A local path to `file`, downloaded if need be, or nothing if the model has no such file.
  virtual std::optional<std::filesystem::path> find(std::string_view file) = 0;
  /// What to add to "has no FILE" when `find` could search only the cache. Otherwise empty.
  virtual std::string missing_hint() const { return {}; }

  /// As `find`, but a missing file is an error.
  std::filesystem::path require(std::string_view file);
};

}  // namespace wick

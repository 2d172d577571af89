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

  /// As `find`, but a missing file is an error.
  std::filesystem::path require(std::string_view file);
  /// Throws "NAME: has no WHAT; REMEDY", with another remedy if only a cache could be searched.
  [[noreturn]] void fail_missing(std::string_view what, std::string_view remedy) const;

 private:
  /// How to reach the files that are not cached, if they are out of reach. Otherwise empty.
  virtual std::string_view offline_remedy() const { return {}; }
};

}  // namespace wick

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf_header.h"
#include "wick/hub.h"

namespace wick {

/// The files of one model, wherever they are: what `--model` names.
class ModelSource {
 public:
  /// `name` is a folder, a file, or else a hub id. A file's folder supplies the other files.
  /// A folder or an id may end in a tag, as in owner/model:Q4_K_M, which picks a GGUF file.
  static std::unique_ptr<ModelSource> open(std::string_view name, const HubOptions& options = {});

  virtual ~ModelSource() = default;

  /// The name as the user gave it, without a tag, for messages.
  virtual const std::string& name() const = 0;
  /// The file that was named, if a file was.
  virtual std::optional<std::filesystem::path> named_file() const { return std::nullopt; }
  /// A local path to `file`, downloaded if need be, or nothing if the model has no such file.
  virtual std::optional<std::filesystem::path> find(std::string_view file) = 0;
  /// The first `bytes` of a file, or all of a shorter one. The rest is not downloaded.
  virtual std::optional<std::string> read_start(std::string_view file, std::int64_t bytes);
  /// The names of the files, as far as they are known.
  virtual std::vector<std::string> list() = 0;

  /// As `find`, but a missing file is an error.
  std::filesystem::path require(std::string_view file);
  /// Throws "NAME: has no WHAT; REMEDY", with another remedy if only a cache could be searched.
  [[noreturn]] void fail_missing(std::string_view what, std::string_view remedy) const;

  bool is_gguf() const { return !gguf_file_.empty(); }
  /// Of each part, which may lack its tensors. None of those is downloaded.
  std::vector<gguf::Header> gguf_headers();
  /// The metadata, read once, if the model is a GGUF file; such a model uses no other files.
  /// Otherwise null. Of a split model, this downloads only the first part.
  const gguf::Metadata* gguf_metadata();
  /// The model's GGUF file, or its first part once all are downloaded.
  std::filesystem::path fetch_gguf();

 private:
  /// How to reach the files that are not cached, if they are out of reach. Otherwise empty.
  virtual std::string_view offline_remedy() const { return {}; }
  std::filesystem::path require_part(int number);
  [[noreturn]] void fail_missing_part(int number) const;
  gguf::Header read_header(int number);

  /// A name for `find`. Empty unless the model is a GGUF file.
  std::string gguf_file_;
  std::optional<gguf::Metadata> gguf_metadata_;
};

}  // namespace wick

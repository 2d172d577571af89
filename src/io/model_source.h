#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf_header.h"
#include "wick/hub.h"

namespace wick {

/// The files of one model, wherever they are: what `--model` names.
class ModelSource {
 public:
  /// `name` is a folder, a file, a hub URL or else a hub id. A file's folder supplies the other
  /// files. A folder or an id may end in a tag, as in owner/model:Q4_K_M, which picks a GGUF file.
  static std::unique_ptr<ModelSource> open(std::string_view name, const HubOptions& options = {});

  virtual ~ModelSource() = default;

  /// The name as the user gave it, without a tag, for messages.
  virtual const std::string& name() const = 0;
  /// The file that was named, if a file was.
  virtual std::optional<std::filesystem::path> named_file() const { return std::nullopt; }
  /// A local path to `file`, downloaded if need be, or nothing if the model has no such file.
  std::optional<std::filesystem::path> find(std::string_view file);
  /// The names of the files, as far as they are known.
  virtual std::vector<std::string> list() = 0;

  /// All that `find` has given so far.
  const std::set<std::filesystem::path>& files_found() const { return files_found_; }

  /// As `find`, but a missing file is an error.
  std::filesystem::path require(std::string_view file);
  /// Throws "NAME: has no WHAT; REMEDY", with another remedy if only a cache could be searched.
  [[noreturn]] void fail_missing(std::string_view what, std::string_view remedy) const;

  /// Records that a PEFT adapter among these files is being applied, so it need not be refused.
  void claim_adapter() { is_adapter_claimed_ = true; }
  bool is_adapter_claimed() const { return is_adapter_claimed_; }

  bool is_gguf() const { return !gguf_file_.empty(); }
  /// Whether the user picked a file, by its name or a tag, rather than a whole folder or id.
  bool is_one_file() const { return is_picked_ || named_file(); }
  /// Of each part, which may lack its tensors. None of those is downloaded.
  std::vector<gguf::Header> gguf_headers();
  /// The metadata, read once, if the model is a GGUF file; such a model uses no other files.
  /// Otherwise null. This too reads only a header, and stores nothing.
  const gguf::Metadata* gguf_metadata();
  /// Downloads the file that holds any such metadata, so that a later run has it offline.
  void keep_gguf_metadata();
  /// Whether the model is a GGUF file that has yet to be downloaded, in whole or in part.
  bool gguf_needs_download();
  /// The model's GGUF file, or its first part once all are downloaded.
  std::filesystem::path fetch_gguf();

 protected:
  using IsEnough = std::function<bool(std::string_view start)>;

  /// A file's bytes, until they are enough or it ends. The rest is not downloaded.
  virtual std::optional<std::string> read_start(std::string_view file, const IsEnough& is_enough);

 private:
  virtual bool needs_download(std::string_view /*file*/) { return false; }
  virtual std::optional<std::filesystem::path> locate(std::string_view file) = 0;
  /// How to reach the files that are not cached, if they are out of reach. Otherwise empty.
  virtual std::string_view offline_remedy() const { return {}; }
  std::filesystem::path require_part(int number);
  [[noreturn]] void fail_missing_part(int number) const;
  std::string gguf_part(int number) const;
  /// At least the header of a part, read once.
  std::span<const std::byte> gguf_start(int number);

  std::set<std::filesystem::path> files_found_;
  /// A name for `find`. Empty unless the model is a GGUF file.
  std::string gguf_file_;
  bool is_picked_ = false;
  bool is_adapter_claimed_ = false;
  std::map<int, std::string> gguf_starts_;
  std::optional<gguf::Metadata> gguf_metadata_;
};

/// A model on the hub goes by its id. Of a local one, others learn no more than the last name.
std::string public_name(std::string_view model);

}  // namespace wick

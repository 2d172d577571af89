#include "io/model_source.h"

#include "core/fail.h"
#include "core/files.h"
#include "formats/gguf.h"
#include "formats/weight_files.h"
#include "io/gguf_choice.h"
#include "io/hub_names.h"
#include "io/hub_source.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

/// As fs::exists, but what is there and out of reach is an error rather than absent.
bool is_present(const fs::path& path) {
  std::error_code error;
  if (fs::exists(path, error)) return true;
  if (error) fail("{}: cannot open: {}", path, error.message());
  if (fs::is_symlink(path, error)) {
    fail("{}: this link's target is missing; copy the model with `cp -rL`, or download it again",
         path);
  }
  return false;
}

class LocalSource final : public ModelSource {
 public:
  explicit LocalSource(std::string_view name) : name_(name), folder_(name) {
    if (std::error_code ignored; !fs::is_directory(folder_, ignored)) {
      file_ = folder_;
      folder_ = folder_.parent_path();
    }
  }

  const std::string& name() const override { return name_; }
  std::optional<fs::path> named_file() const override { return file_; }

  std::optional<fs::path> locate(std::string_view file) override {
    fs::path path = folder_ / file;
    return is_present(path) ? std::optional(std::move(path)) : std::nullopt;
  }

  std::vector<std::string> list() override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(folder_ / ".", error), end; entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename().string());
    }
    return names;
  }

 private:
  std::string name_;
  fs::path folder_;
  std::optional<fs::path> file_;
};

struct TaggedName {
  std::string_view name;
  std::string_view tag;
};

/// A path that exists may have colons of its own.
TaggedName split_tag(std::string_view name) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos || colon + 1 == name.size() || is_present(name))
    return {name};
  if (name.find_first_of("/\\", colon) == colon + 1) return {name};  // After a drive's letter.
  const std::string_view front = name.substr(0, colon);
  std::error_code ignored;
  const bool takes_tag =
      is_present(front) ? fs::is_directory(front, ignored) : hub::is_repo_id(front);
  return takes_tag ? TaggedName{front, name.substr(colon + 1)} : TaggedName{name};
}

std::unique_ptr<ModelSource> open_files(const TaggedName& model, const HubOptions& options) {
  const auto& [name, tag] = model;
  if (is_present(name)) return std::make_unique<LocalSource>(name);
  const bool is_file_name = name.ends_with(".safetensors") || name.ends_with(".json") ||
                            (name.ends_with(".gguf") && tag.empty());
  if (!hub::is_repo_id(name) || is_file_name) {
    fail("{}: no such file or folder; name one that exists, or a hub id such as owner/model",
         quote(name));
  }
  return hub::open({.repo = std::string(name), .tag = std::string(tag)}, options);
}

/// Whether no more bytes could change what becomes of a GGUF header.
bool settles_header(std::string_view start) try {
  gguf::parse_header(std::as_bytes(std::span(start)), "", gguf::Extent::start);
  return true;
} catch (const gguf::ShortHeader&) {
  return std::ssize(start) > gguf::kMaxHeaderBytes;
} catch (const Error&) {
  return true;
}

}  // namespace

std::unique_ptr<ModelSource> ModelSource::open(std::string_view name, const HubOptions& options) {
  if (hub::is_url(name)) {
    const hub::Location location = hub::parse_url(name);
    std::unique_ptr<ModelSource> source = hub::open(location, options);
    source->is_picked_ = !location.tag.empty() || location.file.ends_with(".gguf");
    if (location.file.ends_with(".gguf")) {
      source->gguf_file_ = gguf::PartName(location.file).part(1);
    } else if (!is_weight_file(location.file)) {
      source->gguf_file_ = choose_gguf(*source, location.tag);
    }
    return source;
  }
  const TaggedName model = split_tag(name);
  std::unique_ptr<ModelSource> source = open_files(model, options);
  source->is_picked_ = !model.tag.empty();
  if (const std::optional<fs::path> file = source->named_file(); !file) {
    source->gguf_file_ = choose_gguf(*source, model.tag);
  } else if (gguf::is_gguf(*file)) {
    source->gguf_file_ = gguf::PartName(file->filename().string()).part(1);
  }
  return source;
}

std::string public_name(std::string_view model) {
  std::error_code ignored;
  const std::string_view untagged = model.substr(0, model.rfind(':'));
  if (!fs::exists(model, ignored) && !fs::exists(untagged, ignored)) return std::string(model);
  const fs::path path = fs::absolute(model).lexically_normal();
  return to_string((path.has_filename() ? path : path.parent_path()).filename());
}

std::optional<fs::path> ModelSource::find(std::string_view file) {
  std::optional<fs::path> path = locate(file);
  if (path) files_found_.insert(*path);
  return path;
}

fs::path ModelSource::require(std::string_view file) {
  if (std::optional<fs::path> path = find(file)) return *path;
  fail_missing(file, "name a model that has one");
}

void ModelSource::fail_missing(std::string_view what, std::string_view remedy) const {
  const fs::path model(name());
  if (offline_remedy().empty()) fail("{}: has no {}; {}", model, what, remedy);
  fail("{}: has no {} in the cache; {}", model, what, offline_remedy());
}

std::optional<std::string> ModelSource::read_start(std::string_view file,
                                                   const IsEnough& is_enough) {
  const std::optional<fs::path> path = find(file);
  if (!path) return std::nullopt;
  for (std::int64_t bytes = 1 << 20;; bytes *= 4) {
    std::string start = read_file_start(*path, bytes);
    if (std::ssize(start) < bytes || is_enough(start)) return start;
  }
}

std::span<const std::byte> ModelSource::gguf_start(int number) {
  if (!gguf_starts_.contains(number)) {
    // A header does not state its length, most of which is the vocabulary.
    std::size_t next_try = 64 << 10;
    std::optional<std::string> start = read_start(gguf_part(number), [&](std::string_view bytes) {
      if (bytes.size() < next_try) return false;
      next_try = 2 * bytes.size();
      return settles_header(bytes);
    });
    if (!start) fail_missing_part(number);
    gguf_starts_.emplace(number, std::move(*start));
  }
  return std::as_bytes(std::span(gguf_starts_.at(number)));
}

std::vector<gguf::Header> ModelSource::gguf_headers() {
  std::vector<gguf::Header> headers;
  for (int number = 1; number <= gguf::PartName(gguf_file_).count; ++number) {
    headers.push_back(gguf::parse_header(gguf_start(number), escape_controls(gguf_part(number)),
                                         gguf::Extent::start));
  }
  return headers;
}

const gguf::Metadata* ModelSource::gguf_metadata() {
  if (!is_gguf()) return nullptr;
  if (!gguf_metadata_) {
    gguf_metadata_ = needs_download(gguf_file_)
                         ? gguf::parse_metadata(gguf_start(1), escape_controls(gguf_file_))
                         : gguf::read_metadata(require_part(1));
  }
  return &*gguf_metadata_;
}

void ModelSource::keep_gguf_metadata() {
  if (is_gguf()) require_part(1);
}

bool ModelSource::gguf_needs_download() {
  for (int number = 1; is_gguf() && number <= gguf::PartName(gguf_file_).count; ++number) {
    if (needs_download(gguf_part(number))) return true;
  }
  return false;
}

std::string ModelSource::gguf_part(int number) const {
  return gguf::PartName(gguf_file_).part(number);
}

fs::path ModelSource::fetch_gguf() {
  gguf_starts_.clear();
  const int count = gguf::PartName(gguf_file_).count;
  for (int number = 2; number <= count; ++number) require_part(number);
  return require_part(1);
}

fs::path ModelSource::require_part(int number) {
  if (std::optional<fs::path> path = find(gguf_part(number))) return *path;
  fail_missing_part(number);
}

void ModelSource::fail_missing_part(int number) const {
  const gguf::PartName name(gguf_file_);
  if (name.count == 1) fail_missing(quote(gguf_file_), "check the spelling");
  fail_missing(fmt::format("part {} of {}, {}", number, name.count, quote(name.part(number))),
               "a split model needs all its parts in one folder");
}

}  // namespace wick

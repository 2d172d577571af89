#include "io/model_source.h"

#include "core/fail.h"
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

  std::optional<fs::path> find(std::string_view file) override {
    fs::path path = folder_ / file;
    return is_present(path) ? std::optional(std::move(path)) : std::nullopt;
  }

 private:
  std::string name_;
  fs::path folder_;
  std::optional<fs::path> file_;
};

}  // namespace

std::unique_ptr<ModelSource> ModelSource::open(std::string_view name, const HubOptions& options) {
  if (is_present(name)) return std::make_unique<LocalSource>(name);
  if (!hub::is_repo_id(name) || name.ends_with(".safetensors") || name.ends_with(".json")) {
    fail("{}: no such file or folder; name one that exists, or a hub id such as owner/model",
         quote(name));
  }
  return hub::open(name, options);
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

}  // namespace wick

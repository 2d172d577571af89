#include "io/model_source.h"

#include "core/fail.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

class LocalSource final : public ModelSource {
 public:
  explicit LocalSource(std::string_view name) : name_(name), folder_(name) {
    if (!fs::is_directory(folder_)) {
      file_ = folder_;
      folder_ = folder_.parent_path();
    }
  }

  const std::string& name() const override { return name_; }
  std::optional<fs::path> named_file() const override { return file_; }

  std::optional<fs::path> find(std::string_view file) override {
    fs::path path = folder_ / file;
    return fs::exists(path) ? std::optional(std::move(path)) : std::nullopt;
  }

 private:
  std::string name_;
  fs::path folder_;
  std::optional<fs::path> file_;
};

}  // namespace

std::unique_ptr<ModelSource> ModelSource::open(std::string_view name,
                                               const HubOptions& /*options*/) {
  if (!fs::exists(name)) fail("{}: no such file or folder", quote(name));
  return std::make_unique<LocalSource>(name);
}

fs::path ModelSource::require(std::string_view file) {
  if (std::optional<fs::path> path = find(file)) return *path;
  fail("{}: has no {}", name(), file);
}

}  // namespace wick

#include "io/hub_source.h"

#include <algorithm>

#include "core/fail.h"
#include "core/interrupt.h"
#include "formats/inner_path.h"
#include "formats/weight_files.h"
#include "io/hub_cache.h"
#include "io/hub_client.h"
#include "io/hub_settings.h"

namespace wick::hub {
namespace {

namespace fs = std::filesystem;

/// Whether these are weights that the model's folder would not lead to by itself.
bool are_other_weights(const std::string& file) {
  const bool is_shard = file.find("-of-") != std::string::npos;
  return is_weight_file(file) && !is_shard && std::ranges::count(kWeightFileNames, file) == 0;
}

class HubSource final : public ModelSource {
 public:
  HubSource(const Location& location, HubOptions options)
      : repo_(location.repo),
        folder_(location.folder),
        options_(std::move(options)),
        cache_(cache_folder(), repo_) {
    choose_revision(location.revision);
    revision_.commit = cache_.commit_of(options_.revision).value_or("");
    // A commit never changes, so the hub need not hear of one until a file is missing, or a tag
    // needs the names of them all.
    if (revision_.commit != options_.revision || !location.tag.empty()) connect();
    if (are_other_weights(location.file)) {
      require("config.json");
      named_file_ = require(location.file);
    }
  }

  const std::string& name() const override { return repo_; }
  std::optional<fs::path> named_file() const override { return named_file_; }

  std::vector<std::string> list() override {
    const std::vector<std::string> all =
        revision_.files ? std::vector(revision_.files->begin(), revision_.files->end())
                        : cache_.list(revision_.commit);
    std::vector<std::string> names;
    for (const std::string& file : all) {
      if (file.starts_with(folder_)) names.push_back(file.substr(folder_.size()));
    }
    return names;
  }

 protected:
  std::optional<std::string> read_start(std::string_view name, const IsEnough& is_enough) override {
    if (!needs_download(name)) return ModelSource::read_start(name, is_enough);
    return client_->download_start(revision_.commit, whole_name(name), is_enough);
  }

 private:
  std::optional<fs::path> locate(std::string_view name) override {
    const std::string file = whole_name(name);
    std::optional<fs::path> path = cache_.find(revision_.commit, file);
    if (!path && !cache_.is_absent(revision_.commit, file)) path = fetch(file);
    if (path && client_) cache_.note_commit(options_.revision, revision_.commit);
    return path;
  }

  bool needs_download(std::string_view name) override {
    const std::string file = whole_name(name);
    return !cache_.find(revision_.commit, file) && is_online() && !is_unlisted(file);
  }

  std::string whole_name(std::string_view file) const {
    if (!is_inner_path(file)) fail("{}: {} is not a file inside the model", repo_, quote(file));
    return folder_ + std::string(file);
  }

  bool is_unlisted(std::string_view file) const {
    return revision_.files && !revision_.files->contains(file);
  }

  bool is_online() {
    if (!client_ && offline_remedy_.empty()) connect();
    return client_.has_value();
  }

  void choose_revision(const std::string& in_url) {
    const std::string usual = HubOptions().revision;
    if (!in_url.empty() && in_url != usual) {
      if (options_.revision != usual && options_.revision != in_url) {
        fail("{}: the URL has the revision {}, but {} was asked for; give only one", repo_,
             quote(in_url), quote(options_.revision));
      }
      options_.revision = in_url;
    }
    if (!is_inner_path(options_.revision)) {
      fail("{}: expected a branch, tag or commit as the revision, but got {}", repo_,
           quote(options_.revision));
    }
  }

  std::string_view offline_remedy() const override { return offline_remedy_; }

  /// Sets either `client_` and the hub's present commit, or `offline_remedy_`.
  void connect() {
    const bool cached = !revision_.commit.empty();
    if (const std::optional<std::string> variable = offline_variable()) {
      offline_remedy_ = fmt::format("unset {} to download it", *variable);
      if (cached) return;
      fail(
          "{}: no such file or folder, and no revision {} of such a model in {}; check the "
          "spelling, or {}",
          repo_, quote(options_.revision), cache_folder(), offline_remedy_);
    }
    Client client(repo_);
    try {
      revision_ = client.resolve(options_.revision, /*retry=*/!cached);
      client_ = std::move(client);
    } catch (const RevisionNotFound&) {
      throw;
    } catch (const Error& error) {
      if (!cached) throw;
      warn("using a cached copy, which may be out of date ({})", error.what());
      offline_remedy_ = "try again when the hub can be reached";
    }
  }

  std::optional<fs::path> fetch(std::string_view file) {
    if (!is_online()) return std::nullopt;
    const std::string& commit = revision_.commit;
    const FileInfo info =
        is_unlisted(file) ? FileInfo{.surely_absent = true} : client_->look_up(commit, file);
    if (info.surely_absent) {
      cache_.note_absent(commit, file);
    } else if (!info.blob && revision_.files) {
      warn("{}: the hub lists {} but does not serve it", repo_, file);
    }
    if (!info.blob) return std::nullopt;
    return cache_.store(commit, file, *info.blob, [&](PartialFile& partial) {
      const auto report = [&] {
        poll_interrupt();
        if (options_.on_progress) options_.on_progress(file, partial.size(), info.blob->size);
      };
      report();
      client_->download(commit, file, info.blob->size, partial, report);
    });
  }

  std::string repo_;
  std::string folder_;
  std::optional<fs::path> named_file_;
  HubOptions options_;
  Cache cache_;
  Revision revision_;
  std::optional<Client> client_;
  std::string offline_remedy_;
};

}  // namespace

std::unique_ptr<ModelSource> open(const Location& location, const HubOptions& options) {
  return std::make_unique<HubSource>(location, options);
}

}  // namespace wick::hub

#include "io/hub_source.h"

#include "core/fail.h"
#include "core/interrupt.h"
#include "formats/inner_path.h"
#include "io/hub_cache.h"
#include "io/hub_client.h"
#include "io/hub_settings.h"

namespace wick::hub {
namespace {

namespace fs = std::filesystem;

class HubSource final : public ModelSource {
 public:
  HubSource(std::string_view repo, HubOptions options, bool needs_list)
      : repo_(repo), options_(std::move(options)), cache_(cache_folder(), repo) {
    if (!is_inner_path(options_.revision)) {
      fail("{}: expected a branch, tag or commit as the revision, but got {}", repo_,
           quote(options_.revision));
    }
    revision_.commit = cache_.commit_of(options_.revision).value_or("");
    // A commit never changes, so the hub need not hear of one until a file is missing.
    if (revision_.commit != options_.revision || needs_list) connect();
  }

  const std::string& name() const override { return repo_; }

  std::optional<fs::path> find(std::string_view file) override {
    if (!is_inner_path(file)) fail("{}: {} is not a file inside the model", repo_, quote(file));
    std::optional<fs::path> path = cache_.find(revision_.commit, file);
    if (!path && !cache_.is_absent(revision_.commit, file)) path = fetch(file);
    if (path && client_) cache_.note_commit(options_.revision, revision_.commit);
    return path;
  }

  std::optional<std::string> read_start(std::string_view file, std::int64_t bytes) override {
    if (is_inner_path(file) && !cache_.find(revision_.commit, file)) {
      if (!client_ && offline_remedy_.empty()) connect();
      if (client_) return client_->download_start(revision_.commit, file, bytes);
    }
    return ModelSource::read_start(file, bytes);
  }

  std::vector<std::string> list() override {
    if (!revision_.files) return cache_.list(revision_.commit);
    return {revision_.files->begin(), revision_.files->end()};
  }

 private:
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
    if (!client_ && offline_remedy_.empty()) connect();
    if (!client_) return std::nullopt;
    const std::string& commit = revision_.commit;
    const bool unlisted = revision_.files && !revision_.files->contains(file);
    const FileInfo info =
        unlisted ? FileInfo{.surely_absent = true} : client_->look_up(commit, file);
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
  HubOptions options_;
  Cache cache_;
  Revision revision_;
  std::optional<Client> client_;
  std::string offline_remedy_;
};

}  // namespace

std::unique_ptr<ModelSource> open(std::string_view repo, const HubOptions& options,
                                  bool needs_list) {
  return std::make_unique<HubSource>(repo, options, needs_list);
}

}  // namespace wick::hub

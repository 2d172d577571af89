// `pull`, `list` and `remove`: the models in the hub's cache.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "core/fail.h"
#include "formats/gguf.h"
#include "io/gguf_choice.h"
#include "io/hub_cache.h"
#include "io/hub_names.h"
#include "io/hub_settings.h"
#include "io/hub_url.h"

namespace wick::cli {
namespace {

/// The one GGUF file, or the first of the parts, that a tag picks among the cached ones.
std::string cached_gguf(const hub::Cache& cache, std::string_view repo, std::string_view tag) {
  const std::set<std::string> found = ggufs_with_tag(cache.list_all(), tag);
  if (found.size() == 1) return *found.begin();
  fail("{}: the tag {} fits {} cached GGUF file; `wick list` shows them", repo, quote(tag),
       found.empty() ? "no" : "more than one");
}

hub::Location location_named(const std::string& name) {
  const std::size_t colon = name.find(':');
  return {.repo = name.substr(0, colon), .tag = colon == name.npos ? "" : name.substr(colon + 1)};
}

/// With a GGUF file as the tag. Refuses any other part of a model, since the rest would go too.
hub::Location location_at(const std::string& url) {
  hub::Location location = hub::parse_url(url);
  const std::string path = location.folder + location.file;
  const bool is_gguf = path.ends_with(".gguf");
  if (is_gguf) location.tag = gguf::PartName(path).part(1);
  if ((!path.empty() && !is_gguf) || (!location.revision.empty() && location.revision != "main")) {
    fail("only a model or a GGUF file can be removed, with all of its revisions; name {} alone",
         location.repo);
  }
  return location;
}

}  // namespace

void add_flags(Syntax& syntax, PullCommand& command) {
  add_source_flags(syntax, command.model, "A Hugging Face id; ID:Q4_K_M picks a GGUF file");
}

void run(const PullCommand& command) {
  const std::string path = to_string(download(command.model.name, hub_options(command.model)));
  if (command.json) return print_json({{"path", path}});
  print(path + "\n");
}

void add_flags(Syntax& /*syntax*/, ListCommand& /*command*/) {}

void run(const ListCommand& command) {
  const std::filesystem::path root = hub::cache_folder();
  const std::vector<std::string> repos = hub::Cache::repos(root);
  std::size_t width = 0;
  for (const std::string& repo : repos) width = std::max(width, repo.size());

  auto models = nlohmann::ordered_json::array();
  std::string table;
  for (const std::string& repo : repos) {
    const hub::Cache cache(root, repo);
    const std::int64_t bytes = cache.bytes();
    const std::set<std::string> ggufs = ggufs_among(cache.list_all());
    models.push_back({{"id", repo}, {"bytes", bytes}, {"gguf_files", ggufs}});
    table += fmt::format("{:<{}}  {:>10}\n", repo, width, format_bytes(bytes));
    for (const std::string& file : ggufs) table += fmt::format("  :{}\n", escape_controls(file));
  }
  if (command.json) return print_json({{"cache", to_string(root)}, {"models", models}});
  if (repos.empty()) report(fmt::format("{} has no models; `wick pull MODEL` fetches one", root));
  print(table);
}

void add_flags(Syntax& syntax, RemoveCommand& command) {
  const auto take = [&command](const std::string& text) {
    const hub::Location location = hub::is_url(text) ? location_at(text) : location_named(text);
    if (!hub::is_repo_id(location.repo) || text.ends_with(':')) {
      fail("expected ID or ID:TAG, as `wick list` shows them, found {}", quote(text));
    }
    command.repo = location.repo;
    command.tag = location.tag;
  };
  syntax.under("Model")
      .value(kModelNames, "MODEL", "A cached model's id or URL; ID:Q4_K_M is only that GGUF file",
             take)
      .require();
}

void run(const RemoveCommand& command) {
  const std::filesystem::path root = hub::cache_folder();
  if (std::ranges::count(hub::Cache::repos(root), command.repo) == 0) {
    fail("{}: no such model in {}; `wick list` shows those that are", command.repo, root);
  }
  const hub::Cache cache(root, command.repo);
  std::string name = command.repo;
  std::int64_t freed = 0;
  if (command.tag.empty()) {
    freed = cache.remove_all();
  } else {
    const std::string first = cached_gguf(cache, command.repo, command.tag);
    freed = cache.remove(
        [&](const std::string& file) { return gguf::PartName(file).part(1) == first; });
    name += ":" + escape_controls(first);
  }
  if (command.json) return print_json({{"removed", name}, {"freed_bytes", freed}});
  print(fmt::format("removed {}, which frees {}\n", name, format_bytes(freed)));
}

}  // namespace wick::cli

#include "io/gguf_choice.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "formats/gguf.h"
#include "io/ascii.h"

namespace wick {
namespace {

using Names = std::set<std::string>;

constexpr std::string_view kDefaultTag = "Q4_K_M";
constexpr int kMaxListedNames = 40;

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// One name for each model. An mmproj file holds the vision half of another file's model.
Names models_among(const std::vector<std::string>& files) {
  Names models;
  for (const std::string& file : files) {
    const std::string name = ascii::lower(base_name(file));
    if (name.ends_with(".gguf") && !name.starts_with('.') &&
        name.find("mmproj") == std::string::npos) {
      models.insert(gguf::PartName(file).part(1));
    }
  }
  return models;
}

bool is_named(const std::string& model, const std::string& tag) {
  const std::string stem = ascii::lower(gguf::PartName(model).stem);
  const std::string wanted = gguf::PartName(tag).stem;
  return wanted == stem || wanted == base_name(stem);
}

/// A tag is a whole word of the name: F16 is not in BF16, nor Q4_K in Q4_K_M.
bool has_tag(const std::string& model, const std::string& tag) {
  const std::string name = "/" + ascii::lower(gguf::PartName(model).stem) + "/";
  const auto is_among = [](char c, std::string_view set) { return set.find(c) != set.npos; };
  for (auto at = name.find(tag, 1); at != std::string::npos; at = name.find(tag, at + 1)) {
    if (is_among(name[at - 1], "/.-_ ") && is_among(name[at + tag.size()], "/.- ")) return true;
  }
  return false;
}

Names matching(const Names& models, std::string_view tag) {
  Names found;
  for (const auto test : {is_named, has_tag}) {
    for (const std::string& model : models) {
      if (test(model, ascii::lower(tag))) found.insert(model);
    }
    if (!found.empty()) break;
  }
  // Some repositories hold a model both whole and in parts.
  if (found.size() == 2 &&
      gguf::PartName(*found.begin()).stem == gguf::PartName(*found.rbegin()).stem) {
    found.erase(found.begin());
  }
  return found;
}

std::string choices(const ModelSource& source, const Names& models) {
  std::string list;
  for (int count = 0; const std::string& model : models) {
    if (++count > kMaxListedNames) {
      list += fmt::format(" and {} more", models.size() - kMaxListedNames);
      break;
    }
    list.append(count > 1 ? ", " : "").append(gguf::PartName(model).stem);
  }
  return escape_controls(fmt::format(
      "write {}:TAG, where TAG is one of these names or a word of it: {}", source.name(), list));
}

}  // namespace

std::string choose_gguf(ModelSource& source, std::string_view tag) {
  const std::vector<std::string> files = source.list();
  const Names models = models_among(files);
  if (tag.empty()) {
    const auto is_safetensors = [](const std::string& file) {
      return file == "model.safetensors" || file == "model.safetensors.index.json";
    };
    if (models.empty() || std::ranges::any_of(files, is_safetensors)) return {};
    if (models.size() == 1) return *models.begin();
  }
  const Names found = matching(models, tag.empty() ? kDefaultTag : tag);
  if (found.size() == 1) return *found.begin();

  const std::filesystem::path name(source.name());
  if (tag.empty()) fail("{}: has several GGUF models; {}", name, choices(source, models));
  if (!found.empty()) {
    fail("{}: the tag {} fits several files; {}", name, quote(tag), choices(source, found));
  }
  // A mirror may serve files that it does not list.
  if (tag.ends_with(".gguf") && source.find(tag)) return gguf::PartName(tag).part(1);
  source.fail_missing(fmt::format("GGUF file with the tag {}", quote(tag)),
                      models.empty() ? "leave the tag out, or name a model that has GGUF files"
                                     : choices(source, models));
}

}  // namespace wick

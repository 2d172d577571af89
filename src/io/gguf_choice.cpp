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

/// How many words of a path are among `wanted`.
std::int64_t count_words(const std::string& path, std::initializer_list<std::string_view> wanted) {
  const std::string name = ascii::lower(path);
  return std::ranges::count_if(ascii::pieces(name, "/.-_ "), [&](std::string_view word) {
    return std::ranges::find(wanted, word) != wanted.end();
  });
}

bool mentions_imatrix(const std::string& path) { return count_words(path, {"imatrix"}) > 0; }

/// A model that was quantized with an importance matrix names its type too, such as Q4_K or IQ3_S.
bool is_importance_matrix(const std::string& path) {
  const std::string name = ascii::lower(path);
  const auto is_type = [](std::string_view word) {
    if (word.starts_with("iq") || word.starts_with("tq")) word.remove_prefix(1);
    return word.starts_with('q') && ascii::count(word.substr(1));
  };
  return mentions_imatrix(std::string(base_name(path))) &&
         std::ranges::none_of(ascii::pieces(name, "/.-_ "), is_type);
}

/// Leaves out what only accompanies a model: its vision half, the statistics that it was quantized
/// with, and its drafts for speculative decoding.
Names models_among(Names names) {
  std::erase_if(names, [](const std::string& name) {
    return ascii::lower(base_name(name)).find("mmproj") != std::string::npos ||
           is_importance_matrix(name);
  });
  // A model may have such a word in its own name, and then its drafts have one more.
  const auto marks = [](const std::string& name) {
    return count_words(name, {"mtp", "draft", "eagle3", "dflash", "dspark"});
  };
  if (names.empty()) return names;
  const std::int64_t fewest = marks(*std::ranges::min_element(names, {}, marks));
  std::erase_if(names, [&](const std::string& name) { return marks(name) > fewest; });
  return names;
}

/// Drops the second forms of a model: its parts where it is there whole, and its imatrix twin.
Names without_twins(Names names) {
  if (!std::ranges::all_of(names, mentions_imatrix)) std::erase_if(names, mentions_imatrix);
  const Names all = names;
  std::erase_if(names, [&](const std::string& name) {
    const gguf::PartName part(name);
    return part.count > 1 && all.contains(part.stem + ".gguf");
  });
  return names;
}

/// Whether the files hold a model that is better read in another form than GGUF.
bool has_other_model(const std::vector<std::string>& files) {
  const auto has = [&](std::string_view name) { return std::ranges::count(files, name) > 0; };
  // Pipelines of diffusers and of sentence-transformers do not run from GGUF.
  return has("model.safetensors") || has("model.safetensors.index.json") ||
         has("adapter_model.safetensors") || has("model_index.json") ||
         (has("modules.json") && has("pytorch_model.bin"));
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

Names matching(Names names, bool (*test)(const std::string&, const std::string&),
               std::string_view tag) {
  std::erase_if(names, [&](const std::string& name) { return !test(name, ascii::lower(tag)); });
  return without_twins(std::move(names));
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

Names ggufs_among(const std::vector<std::string>& files) {
  Names names;
  for (const std::string& file : files) {
    const std::string name = ascii::lower(base_name(file));
    if (name.ends_with(".gguf") && !name.starts_with('.'))
      names.insert(gguf::PartName(file).part(1));
  }
  return names;
}

Names ggufs_with_tag(const std::vector<std::string>& files, std::string_view tag) {
  const Names all = ggufs_among(files);
  // Its whole name picks any file.
  if (all.contains(std::string(tag))) return {std::string(tag)};
  const Names named = matching(all, is_named, tag);
  return named.empty() ? matching(models_among(all), has_tag, tag) : named;
}

std::string choose_gguf(ModelSource& source, std::string_view tag) {
  const std::vector<std::string> files = source.list();
  const Names models = models_among(ggufs_among(files));
  if (tag.empty() && (models.empty() || has_other_model(files))) return {};
  Names found = tag.empty() ? matching(models, has_tag, kDefaultTag) : ggufs_with_tag(files, tag);
  if (found.empty() && tag.empty()) found = without_twins(models);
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

#include "tasks/embed/sentence_files.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/fail.h"
#include "formats/inner_path.h"
#include "models/families.h"
#include "tasks/embed/outputs.h"

namespace wick {
namespace {

constexpr std::string_view kModuleList = "modules.json";
constexpr std::string_view kUsualPoolingFile = "1_Pooling/config.json";

struct PoolingMode {
  std::string_view name;
  /// In the older files, which hold a flag for each mode.
  std::string_view flag;
  std::optional<Pooling> pooling;
};

constexpr std::array kPoolingModes = {
    PoolingMode{"cls", "pooling_mode_cls_token", Pooling::cls},
    PoolingMode{"max", "pooling_mode_max_tokens"},
    PoolingMode{"mean", "pooling_mode_mean_tokens", Pooling::mean},
    PoolingMode{"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    PoolingMode{"weightedmean", "pooling_mode_weightedmean_tokens"},
    PoolingMode{"lasttoken", "pooling_mode_lasttoken", Pooling::last_token},
};

std::optional<Config> find_config(ModelSource& source, std::string_view file) {
  const auto path = source.gguf_metadata() ? std::nullopt : source.find(file);
  return path ? std::optional(Config::open(*path)) : std::nullopt;
}

Pooling read_pooling_mode(const Config& json) {
  constexpr std::string_view kKey = "pooling_mode";
  std::vector<std::string> names = json.texts(kKey);
  for (const PoolingMode& mode : kPoolingModes) {
    if (!json.has(kKey) && json.flag(mode.flag, false)) names.emplace_back(mode.name);
  }
  if (names.empty()) json.refuse(kKey, "names no mode; choose one with the pooling option");
  const std::string joined = listed(names, " and ");
  const auto mode = std::ranges::find(kPoolingModes, joined, &PoolingMode::name);
  if (mode == kPoolingModes.end() || !mode->pooling) {
    json.unsupported(kKey, joined,
                     "one of cls, mean and lasttoken, or choose one with the pooling option");
  }
  return *mode->pooling;
}

void read_pooling(const Config& json, SentenceModules& modules) {
  if (!modules.pooling) modules.pooling = read_pooling_mode(json);
  modules.pools_prompt = json.flag("include_prompt", true);
}

void read_splade_pooling(const Config& json, SentenceModules& modules) {
  for (const auto& [key, usual] :
       {std::pair("pooling_strategy", "max"), std::pair("activation_function", "relu")}) {
    if (const std::string value = json.text(key, usual); value != usual && !modules.pooling) {
      json.unsupported(key, value, usual);
    }
  }
  if (!modules.pooling) modules.pooling = Pooling::splade;
}

std::string folder_of(const Config& module) {
  std::string folder = module.text("path", "");
  if (!is_inner_path(folder)) module.unsupported("path", folder, "modules in its own subfolders");
  return folder;
}

void read_module(ModelSource& source, const Config& module, SentenceModules& modules) {
  // The classes have moved between packages, and kept their names.
  const std::string type = module.text("type", "");
  const std::string kind =
      type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : "";
  if (kind == "Transformer" || kind == "MLMTransformer") {
    if (const std::string folder = module.text("path", ""); !folder.empty()) {
      module.unsupported("path", folder, "its transformer in the top folder");
    }
  } else if (kind == "Pooling" || kind == "SpladePooling") {
    const auto json = Config::open(source.require(folder_of(module) + "/config.json"));
    (kind == "Pooling" ? read_pooling : read_splade_pooling)(json, modules);
  } else if (kind == "Dense") {
    if (modules.normalizes || !modules.pooling) {
      module.unsupported("type", type, "dense modules only between Pooling and Normalize");
    }
    modules.dense.push_back(folder_of(module));
  } else if (kind == "Normalize") {
    modules.normalizes = true;
  } else if (kind != "Dropout") {
    module.unsupported("type", type, "Transformer, Pooling, SpladePooling, Dense and Normalize");
  }
}

/// Where sentence-transformers has kept the limit since it stopped writing max_seq_length.
std::optional<std::int64_t> read_tokenizer_limit(ModelSource& source) {
  const auto json = find_config(source, "tokenizer_config.json");
  constexpr auto kNoLimit = static_cast<double>(kMaxContext);
  if (!json) return std::nullopt;
  const double limit =
      json->number("model_max_length", {1, std::numeric_limits<double>::max()}, kNoLimit);
  return static_cast<std::int64_t>(std::min(limit, kNoLimit));
}

/// The first versions named this file after the architecture.
std::optional<Config> find_transformer_config(ModelSource& source) {
  for (const char* family : {"bert", "roberta", "distilbert", "camembert", "xlm-roberta"}) {
    if (auto json = find_config(source, fmt::format("sentence_{}_config.json", family)))
      return json;
  }
  return std::nullopt;
}

std::string unsupported_preprocessing(const Config& json) {
  for (const auto& [setting, is_given] :
       {std::pair("processing_kwargs", !json.object("processing_kwargs").empty()),
        std::pair("a chat template", json.object("modality_config").has("message"))}) {
    if (!is_given) continue;
    return fmt::format(
        "sentence_bert_config.json asks for {}, which is not supported; remove it there to do "
        "without",
        setting);
  }
  return {};
}

}  // namespace

ActivationFunction read_torch_activation(const Config& json, std::string_view key,
                                         ActivationFunction fallback) {
  if (!json.has(key)) return fallback;
  const std::string path = json.text(key, "");
  const std::string name = path.starts_with("torch.") ? path.substr(path.rfind('.') + 1) : "";
  if (name == "Identity") return unchanged;
  if (name == "Sigmoid") return sigmoid;
  if (name == "Softmax") return softmax_of_rows;
  if (name == "Tanh") return tanh;
  if (name == "ReLU") return relu;
  if (name == "GELU") return gelu;
  json.unsupported(key, path, "Identity, Sigmoid, Softmax, Tanh, ReLU or GELU");
}

bool has_sentence_modules(ModelSource& source) {
  return !source.gguf_metadata() && (source.find(kModuleList) || source.find(kUsualPoolingFile));
}

SentenceModules SentenceModules::read(ModelSource& source, std::optional<Pooling> pooling) {
  SentenceModules modules{.pooling = pooling};
  if (const auto list = source.gguf_metadata() ? std::nullopt : source.find(kModuleList)) {
    for (const Config& module : Config::open_list(*list)) {
      read_module(source, module, modules);
    }
  } else if (const auto json = find_config(source, kUsualPoolingFile)) {
    read_pooling(*json, modules);
  }
  return modules;
}

SentenceSettings SentenceSettings::read(ModelSource& source) {
  SentenceSettings settings;
  if (const auto json = find_transformer_config(source)) {
    settings.max_length = json->has("max_seq_length")
                              ? json->integer("max_seq_length", limits::kPositions)
                              : read_tokenizer_limit(source);
    settings.lower_case = json->flag("do_lower_case", false);
    settings.unsupported = unsupported_preprocessing(*json);
  } else {
    settings.tokenizer_length = read_tokenizer_limit(source);
  }
  if (const auto json = find_config(source, "tokenizer_config.json")) {
    settings.truncates_left = json->text("truncation_side", "right") == "left";
  }
  if (const auto json = find_config(source, "config_sentence_transformers.json")) {
    if (json->has("truncate_dim")) {
      settings.dimensions = json->integer("truncate_dim", limits::kVocabulary);
    }
    settings.activation = read_torch_activation(*json, "activation_fn", nullptr);
    const Config prompts = json->object("prompts");
    for (const std::string& name : prompts.keys()) settings.prompts[name] = prompts.text(name, "");
    if (constexpr std::string_view kKey = "default_prompt_name"; json->has(kKey)) {
      settings.default_prompt_name = json->text(kKey, "");
      if (!settings.prompts.contains(*settings.default_prompt_name)) {
        json->refuse(kKey, "names none of the prompts; correct it");
      }
    }
  }
  return settings;
}

}  // namespace wick

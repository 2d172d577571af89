#include "tasks/tune/peft_config.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/files.h"
#include "formats/bytes.h"
#include "formats/json.h"

namespace wick {
namespace {

using namespace std::string_view_literals;

constexpr std::int64_t kUsualRank = 8;
constexpr double kUsualAlpha = 8;
/// A rule for each module of the deepest model.
constexpr std::size_t kMaxRules = 8 * limits::kLayers.max;

/// The keys that are read, and those that change nothing in what a trained adapter computes.
constexpr std::array kHarmlessKeys = {"peft_type"sv,
                                      "task_type"sv,
                                      "base_model_name_or_path"sv,
                                      "revision"sv,
                                      "r"sv,
                                      "lora_alpha"sv,
                                      "lora_dropout"sv,
                                      "use_rslora"sv,
                                      "rank_pattern"sv,
                                      "alpha_pattern"sv,
                                      "target_modules"sv,
                                      "exclude_modules"sv,
                                      "layers_to_transform"sv,
                                      "layers_pattern"sv,
                                      "bias"sv,
                                      "init_lora_weights"sv,
                                      "fan_in_fan_out"sv,
                                      "auto_mapping"sv,
                                      "peft_version"sv,
                                      "inference_mode"sv,
                                      "merge_weights"sv,
                                      "runtime_config"sv,
                                      "megatron_core"sv,
                                      "qalora_group_size"sv,
                                      "ensure_weight_tying"sv,
                                      "loftq_config"sv,
                                      "eva_config"sv,
                                      "corda_config"sv,
                                      "astra_config"sv,
                                      "lora_ga_config"sv};

/// The others move part of the base's weights into the adapter.
constexpr std::array kHarmlessInitializations = {"gaussian"sv, "eva"sv, "orthogonal"sv, "nora"sv,
                                                 "mica"sv};

void refuse_other_methods(const Config& json) {
  const auto refuse = [&](std::string_view key, std::string_view value) {
    json.refuse(key, fmt::format("is {}, which is not supported; use a plain LoRA adapter, or "
                                 "merge this one into its base with PEFT's merge_and_unload",
                                 value));
  };
  const auto expect = [&](std::string_view key, std::initializer_list<std::string_view> values) {
    const std::string value = json.text(key, *values.begin());
    if (std::ranges::count(values, value) == 0) refuse(key, quote(value));
  };
  expect("peft_type", {"LORA"});
  expect("task_type", {"CAUSAL_LM", "SEQ_2_SEQ_LM"});
  expect("bias", {"none"});
  if (json.is_text("init_lora_weights")) {
    const std::string start = json.text("init_lora_weights", "");
    if (std::ranges::count(kHarmlessInitializations, start) == 0) {
      json.refuse("init_lora_weights",
                  fmt::format("is {}, so the adapter may belong to changed base weights; have PEFT "
                              "convert it, with path_initial_model_for_weight_conversion",
                              quote(start)));
    }
  }
  for (const std::string& key : json.keys()) {
    if (std::ranges::count(kHarmlessKeys, key) == 0 && !json.is_neutral(key, 0)) {
      refuse(escape_controls(key), "set");
    }
  }
}

bool lists(const Config& json, std::string_view key, std::string_view module) {
  return std::ranges::any_of(json.texts(key),
                             [&](const std::string& name) { return is_called(module, name); });
}

}  // namespace

bool is_called(std::string_view module, std::string_view target) {
  return module == target ||
         (module.ends_with(target) && module[module.size() - target.size() - 1] == '.');
}

PeftConfig::PeftConfig(const std::filesystem::path& file)
    : file_(to_string(file)), json_(Config::open(file)) {
  refuse_other_methods(json_);
  for (const auto& [key, rules] :
       {std::pair("target_modules", &targeted_), std::pair("exclude_modules", &excluded_)}) {
    if (json_.is_text(key)) rules->push_back(rule(key, key, json_.text(key, "")));
  }
  // The first pattern that fits is taken, so their order in the file counts.
  const OrderedJson in_order = parse_ordered_json(read_file(file, kMaxJsonFileBytes), file_);
  for (const auto& [key, rules] :
       {std::pair("rank_pattern", &ranks_), std::pair("alpha_pattern", &alphas_)}) {
    if (json_.object(key).empty()) continue;
    if (in_order.at(key).size() > kMaxRules) {
      json_.refuse(key, fmt::format("has more than {} entries", kMaxRules));
    }
    for (const auto& item : in_order.at(key).items()) {
      rules->push_back(rule(key, item.key(), fmt::format(R"((.*\.)?({}))", item.key())));
    }
  }
  for (const std::string& list : json_.texts("layers_pattern")) {
    if (list.empty()) continue;
    layers_.push_back(rule("layers_pattern", list, fmt::format(R"((.*\.)?({})\.\d+)", list)));
  }
  if (layers_.empty()) layers_.push_back(rule("layers_pattern", "", R"(.*\.[^.]*\.\d+)"));
}

PeftConfig::Rule PeftConfig::rule(std::string_view setting, std::string key,
                                  std::string_view pattern) const {
  return {std::move(key), in_context(fmt::format("{}: {}", file_, setting), [&] {
            return tokenization::Pattern::regex(fmt::format(R"(\A(?:{})\z)", pattern));
          })};
}

const PeftConfig::Rule* PeftConfig::first_match(const std::vector<Rule>& rules,
                                                std::string_view module) const {
  tokenization::Matcher matcher;
  const auto found = in_context(file_, [&] {
    return std::ranges::find_if(
        rules, [&](const Rule& each) { return !matcher.find_all(each.pattern, module).empty(); });
  });
  return found == rules.end() ? nullptr : &*found;
}

bool PeftConfig::is_in_layers(const std::string& module) const {
  const std::vector<std::int64_t> chosen =
      json_.integers("layers_to_transform", {0, Config::kAnySize.max});
  if (chosen.empty()) return true;
  for (std::size_t end = 0; (end = module.find('.', end + 1)) != std::string::npos;) {
    const std::string_view layer = std::string_view(module).substr(0, end);
    if (first_match(layers_, layer) == nullptr) continue;
    return std::ranges::any_of(
        chosen, [&](std::int64_t number) { return is_called(layer, std::to_string(number)); });
  }
  return false;
}

std::optional<bool> PeftConfig::targets(const std::string& module) const {
  if (excluded_.empty() ? lists(json_, "exclude_modules", module)
                        : first_match(excluded_, module) != nullptr) {
    return false;
  }
  const std::vector<std::string> names = json_.texts("target_modules");
  if (names.empty() || names.front() == "all-linear") return std::nullopt;
  if (!targeted_.empty()) return first_match(targeted_, module) != nullptr;
  return std::ranges::count(names, module) > 0 ||
         (lists(json_, "target_modules", module) && is_in_layers(module));
}

std::int64_t PeftConfig::rank_of(std::string_view module) const {
  const Rule* own = first_match(ranks_, module);
  return own != nullptr ? json_.object("rank_pattern").integer(own->key)
                        : json_.integer("r", Config::kAnySize, kUsualRank);
}

double PeftConfig::alpha_of(std::string_view module) const {
  const Rule* own = first_match(alphas_, module);
  return own != nullptr ? json_.object("alpha_pattern").number(own->key)
                        : json_.number("lora_alpha", Config::kAnyNumber, kUsualAlpha);
}

}  // namespace wick

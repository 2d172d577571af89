#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/pattern.h"
#include "wick/config.h"

namespace wick {

/// Whether a module's name is `target`, or ends in it after a dot.
bool is_called(std::string_view module, std::string_view target);
inline std::string_view last_part(std::string_view module) {
  return module.substr(module.rfind('.') + 1);
}

/// The adapter_config.json of a LoRA adapter. Modules go by their names in transformers.
class PeftConfig {
 public:
  /// Refuses by name any setting that asks for more than plain LoRA.
  explicit PeftConfig(const std::filesystem::path& file);

  /// Unknown if the config leaves the choice to PEFT.
  std::optional<bool> targets(const std::string& module) const;
  std::int64_t rank_of(std::string_view module) const;
  double alpha_of(std::string_view module) const;

  /// Empty if it names none.
  std::string base() const { return json_.text("base_model_name_or_path", ""); }
  std::string base_revision() const { return json_.text("revision", "main"); }
  bool is_rslora() const { return json_.flag("use_rslora", false); }
  double dropout() const { return json_.number("lora_dropout", {0, 1}, 0); }

 private:
  /// Matches whole names.
  struct Rule {
    std::string key;
    tokenization::Pattern pattern;
  };

  Rule rule(std::string_view setting, std::string key, std::string_view pattern) const;
  const Rule* first_match(const std::vector<Rule>& rules, std::string_view module) const;
  bool is_in_layers(const std::string& module) const;

  std::string file_;
  Config json_;
  /// Each has one rule if it is a regular expression, and none if it is a list.
  std::vector<Rule> targeted_, excluded_;
  std::vector<Rule> ranks_, alphas_;
  /// These match a name up to the end of its layer's number.
  std::vector<Rule> layers_;
};

}  // namespace wick

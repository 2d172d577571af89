#pragma once

#include <map>
#include <string>

#include "io/model_source.h"

namespace wick {

struct TemplateSource {
  std::string text;
  /// Names it in errors.
  std::string origin;
};

/// By names such as "default" and "tool_use".
using NamedTemplates = std::map<std::string, TemplateSource>;
/// By names such as "bos_token".
using NamedTokens = std::map<std::string, std::string>;

/// A model's chat templates, and the special tokens that they may print.
struct ChatSettings {
  NamedTemplates templates;
  NamedTokens tokens;
  /// Whether a prompt gets the bos_token even if its template writes none.
  bool starts_with_bos = false;
};

TemplateSource read_template_file(const std::filesystem::path& path);

/// From tokenizer_config.json and the files that go with it, any of which may be missing.
ChatSettings read_chat_settings(ModelSource& source);

}  // namespace wick

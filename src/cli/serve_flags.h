#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/serve_log.h"
#include "tasks/embed/embedding_model.h"
#include "wick/server.h"

namespace wick::cli {

struct NamedModel {
  /// What clients call it. Empty for its own name.
  std::string name;
  std::string source;
};

struct ServeCommand {
  std::vector<NamedModel> models;
  /// These hold for all of them, but the name is the last one's.
  ModelFlags model;
  ServeOptions options;
  /// As /info shows it.
  std::optional<std::string> revision;
  // For embedding models, as in tei::Settings.
  std::optional<std::int64_t> max_bulk_inputs;
  bool auto_truncate = true;
  std::optional<std::string> default_prompt;
  std::optional<std::string> default_prompt_name;
  std::optional<Pooling> pooling;
  std::string dense_path;
  std::optional<std::string> hub_token;
  std::optional<std::string> hub_cache;
  LogLevel log_level = LogLevel::requests;
  bool json_log = false;
  bool json = false;
};

void add_flags(Syntax& syntax, ServeCommand& command);
void run(const ServeCommand& command);

}  // namespace wick::cli

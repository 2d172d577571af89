#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/commands.h"
#include "cli/serve_log.h"
#include "server/server.h"
#include "server/tei/settings.h"
#include "tasks/embed/embedding_model.h"

namespace wick::cli {

struct ServeCommand {
  ModelFlags model;
  server::Server::Options server;
  server::tei::Settings api;
  /// For requests that do not give their own.
  GenerateOptions sampling;
  /// Their defaults depend on the kind of model.
  std::optional<std::int64_t> max_batch_tokens;
  std::optional<std::size_t> payload_limit;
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

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/serve_log.h"
#include "engine/embedding/embedding_model.h"
#include "server/server.h"
#include "server/tei/settings.h"

namespace wick::cli {

struct ServeCommand {
  ModelFlags model;
  server::Server::Options server;
  server::tei::Settings api;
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

/// A flag that an environment variable can stand in for, as all of TEI's.
struct ServeFlag {
  enum class Form : std::uint8_t { value, repeated, toggle };

  std::string names;
  /// Null if there is none.
  const char* variable;
  std::string placeholder;
  /// Without one, the flag is not listed.
  std::string help;
  /// It may refuse the value with an Error. A bare toggle gives it "true".
  std::function<void(const std::string&)> take;
  Form form = Form::value;
};

/// The flags point into the command.
std::vector<ServeFlag> serve_flags(ServeCommand& command);

void run(const ServeCommand& command);

}  // namespace wick::cli

#include "cli/console.h"
#include "cli/parser.h"
#include "cli/process.h"
#include "cli/serve_flags.h"
#include "cli/serve_log.h"
#include "cli/served_models.h"
#include "cli/tensor_parallel.h"
#include "core/environment.h"
#include "core/fail.h"
#include "core/os/system.h"
#include "formats/json.h"
#include "server/model_server.h"

namespace wick::cli {
namespace {

using server::ModelServer;

/// The hub client takes its settings from the environment. No other thread runs yet.
void export_hub_flags(const ServeCommand& command) {
  if (command.hub_cache) os::set_variable("HF_HUB_CACHE", command.hub_cache);
  if (command.hub_token) {
    os::set_variable("HF_TOKEN", command.hub_token);
    os::set_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", std::nullopt);
  }
}

/// A secret that was not filled in must not leave the server open to the network.
void refuse_empty_key(const ServeCommand& command, const ModelServer& server) {
  if (!command.options.api_key && os::get_variable("API_KEY") && !server.is_loopback()) {
    throw UsageError(
        "API_KEY is empty, and other machines can connect; give it a key, or unset it to serve "
        "without one");
  }
}

void announce(const ServeCommand& command, const ModelServer& server, Device device,
              const ServeLog& log) {
  const std::string names = listed(server.models(), ", ", &server::HostedModel::name);
  log.note(fmt::format("serving {} on {}", escape_controls(names), server.url()));
  for (const server::HostedModel& model : server.models()) {
    log.note(fmt::format("  {}: device {}, context of {} tokens", escape_controls(model.name()),
                         device.name(), model.context));
    log.note(fmt::format("    routes {}", listed(model.paths(), " ")));
  }
  if (server.has_page()) log.note(fmt::format("chat in a browser at {}/", server.url()));
  log.note(command.options.api_key ? "requests need the API key"
           : server.is_loopback()
               ? "no API key is set, and only this machine can connect"
               : "no API key is set, so whoever can reach this machine is served");
}

void serve(const ServeCommand& command, const ServeLog& log, const SharedRanks& ranks) {
  ServeOptions options = command.options;
  options.on_request = [log](const ServedRequest& request) { log.request(request); };
  if (options.host == "127.0.0.1" && env("HOSTNAME") == "0.0.0.0") {
    warn("unlike TEI, wick does not read HOSTNAME; pass --host 0.0.0.0 to listen everywhere");
  }
  // Before the model, which may take minutes to download.
  ModelServer server(options);
  refuse_empty_key(command, server);

  LoadedModels loaded = load_models(command, server, ranks);
  defer_stop_signal();
  for (LoadedModel& each : loaded.models) {
    std::visit([&](auto& model) { server.add(std::move(model), each.settings); }, each.model);
  }
  server.start();

  announce(command, server, loaded.device, log);
  if (command.json) print_json({{"url", server.url()}});
  await_stop_signal();
  log.note(fmt::format("stopping: running requests have {} s to finish; signal again to exit now",
                       options.drain_timeout.count()));
  server.stop();
}

}  // namespace

void run(const ServeCommand& command) {
  check_model_flags(command);
  exit_on_stop_signal();
  export_hub_flags(command);
  const ServeLog log(command.log_level, command.json_log);
  set_warning_handler([log](std::string_view message) { log.warning(message); });
  with_ranks(command.model, [&](const SharedRanks& ranks) { serve(command, log, ranks); });
}

}  // namespace wick::cli

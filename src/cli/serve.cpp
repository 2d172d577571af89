#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/parser.h"
#include "cli/process.h"
#include "cli/serve_flags.h"
#include "cli/serve_log.h"
#include "cli/tensor_parallel.h"
#include "core/environment.h"
#include "core/fail.h"
#include "core/os/system.h"
#include "engine/engine_options.h"
#include "formats/json.h"
#include "server/generation_metrics.h"
#include "server/openai/audio.h"
#include "server/openai/routes.h"
#include "server/tei/routes.h"
#include "server/tei/status_routes.h"

namespace wick::cli {
namespace {

using server::Route;
using server::Server;

/// The hub client takes its settings from the environment. No other thread runs yet.
void export_hub_flags(const ServeCommand& command) {
  if (command.hub_cache) os::set_variable("HF_HUB_CACHE", command.hub_cache);
  if (command.hub_token) {
    os::set_variable("HF_TOKEN", command.hub_token);
    os::set_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", std::nullopt);
  }
}

/// A flag that would be passed over in silence might be the one that was meant to matter.
void refuse_flags(std::initializer_list<std::pair<const char*, bool>> given,
                  std::string_view reason) {
  for (const auto& [flag, is_given] : given) {
    if (is_given) throw UsageError(fmt::format("{} {}", flag, reason));
  }
}

/// A model on the hub goes by its id. Of a local one, clients learn no more than the last name.
std::string public_name(const std::string& model) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const std::string untagged = model.substr(0, model.rfind(':'));
  if (!fs::exists(model, ignored) && !fs::exists(untagged, ignored)) return model;
  const fs::path path = fs::absolute(model).lexically_normal();
  return to_string((path.has_filename() ? path : path.parent_path()).filename());
}

void refuse_sampling_flags(const GenerateOptions& sampling) {
  refuse_flags({{"--max-tokens", sampling.max_tokens.has_value()},
                {"--temperature", sampling.temperature.has_value()},
                {"--top-k", sampling.top_k.has_value()},
                {"--top-p", sampling.top_p.has_value()},
                {"--min-p", sampling.min_p.has_value()},
                {"--repeat-penalty", sampling.repeat_penalty.has_value()},
                {"--stop", !sampling.stop.empty()},
                {"--ignore-eos", sampling.ignore_eos}},
               "is for language models");
}

/// A secret that was not filled in must not leave the server open to the network.
void refuse_empty_key(const ServeCommand& command, const Server& server) {
  if (command.server.access.api_key.empty() && os::get_variable("API_KEY") &&
      !server.is_loopback()) {
    throw UsageError(
        "API_KEY is empty, and other machines can connect; give it a key, or unset it to serve "
        "without one");
  }
}

server::tei::Settings api_settings(const ServeCommand& command) {
  server::tei::Settings settings = command.api;
  settings.model_id = public_name(command.model.name);
  if (settings.served_model_name.empty()) settings.served_model_name = settings.model_id;
  settings.max_batch_tokens = command.max_batch_tokens.value_or(settings.max_batch_tokens);
  return settings;
}

void serve_until_stopped(const ServeCommand& command, Server& server, const ServeLog& log,
                         std::vector<Route> routes) {
  const std::string name = api_settings(command).served_model_name;
  server::append_routes(routes, server::openai::model_routes(name));
  defer_stop_signal();
  const std::size_t cut_off = server.run(std::move(routes), [&] {
    log.note(fmt::format("serving {} on {}", escape_controls(name), server.url()));
    if (command.json) print_json({{"url", server.url()}});
    await_stop_signal();
    log.note(fmt::format("stopping: running requests have {} s to finish; signal again to exit now",
                         command.server.drain_timeout.count()));
  });
  if (cut_off > 0) warn("requests that had not finished in time were cut off: {}", cut_off);
}

void serve_embeddings(const ServeCommand& command, Server& server, const ServeLog& log,
                      ModelSource& source) {
  refuse_flags({{"--quant", !command.model.quantization.empty()},
                {"--context", command.model.context > 0},
                {"--kv-memory", command.model.kv_memory > 0}},
               "is for models that generate text, and this one gives embeddings or scores");
  refuse_sampling_flags(command.sampling);
  const server::tei::Settings settings = api_settings(command);
  EmbeddingModel model(source, {.device = Device::open(command.model.device),
                                .dtype = command.model.dtype,
                                .pooling = command.pooling,
                                .dense_path = command.dense_path,
                                .max_batch_tokens = settings.max_batch_tokens});

  std::vector<Route> routes =
      server::tei::routes(model, settings, server.workers(), server.metrics());
  const server::ApiError unsuited(
      400, "the model gives embeddings or scores, and generates no text", "model");
  for (const char* path : {"/v1/chat/completions", "/v1/completions"}) {
    routes.push_back(server::refusing_route(path, unsuited, server::openai::refuse));
  }
  serve_until_stopped(command, server, log, std::move(routes));
}

void serve_speech(const ServeCommand& command, Server& server, const ServeLog& log,
                  ModelSource& source) {
  refuse_flags({{"--quant", !command.model.quantization.empty()},
                {"--context", command.model.context > 0},
                {"--kv-memory", command.model.kv_memory > 0},
                {"--pooling", command.pooling.has_value()}},
               "is not for models that transcribe speech");
  refuse_sampling_flags(command.sampling);
  const server::tei::Settings settings = api_settings(command);
  SpeechModel model(SpeechRecipe::read(source), source,
                    {Device::open(command.model.device), command.model.dtype});

  std::vector<Route> routes = server::openai::audio_routes(model, settings.max_concurrent_requests);
  server::append_routes(
      routes, server::tei::status_routes(settings,
                                         {.model_type = {{"transcription", OrderedJson::object()}},
                                          .dtype = model.dtype(),
                                          .max_input_length = model.recipe().config.context,
                                          .workers = server.workers().size(),
                                          .healthy = [&] { return model.is_healthy(); }}));
  const server::ApiError unsuited(400, "the model transcribes speech, and does nothing else",
                                  "model");
  for (const char* path : {"/v1/chat/completions", "/v1/completions", "/v1/embeddings"}) {
    routes.push_back(server::refusing_route(path, unsuited, server::openai::refuse));
  }
  serve_until_stopped(command, server, log, std::move(routes));
}

void serve_generation(const ServeCommand& command, Server& server, const ServeLog& log,
                      const SharedRanks& ranks) {
  refuse_flags({{"--dense-path", !command.dense_path.empty()},
                {"--default-prompt", command.api.default_prompt.has_value()},
                {"--default-prompt-name", command.api.default_prompt_name.has_value()}},
               "is for embedding models, and this one generates text unless --pooling is given");
  server::tei::Settings settings = api_settings(command);
  GenerationService::Options options{.max_jobs = settings.max_concurrent_requests,
                                     .step_tokens = command.max_batch_tokens.value_or(0)};
  options.slots = std::min(settings.max_batch_requests.value_or(0), options.max_jobs);
  if (options.slots > EngineOptions::kSlots.max) {
    throw UsageError(fmt::format("--max-batch-requests: at most {} replies can be made at once",
                                 EngineOptions::kSlots.max));
  }
  GeneratorLoader loader = open_model(command.model, ranks);
  loader.text().check_stop_strings(command.sampling.stop);
  GenerationService service(loader, options);
  server::watch_generation(server.metrics(), service);

  settings.max_batch_requests = service.slots();
  settings.max_batch_tokens = service.step_tokens();
  settings.auto_truncate = false;
  std::vector<Route> routes = server::tei::routes(service, settings, server.workers());
  server::append_routes(routes,
                        server::openai::generation_routes(
                            service, {.model_name = settings.served_model_name,
                                      .max_client_batch_size = settings.max_client_batch_size,
                                      .defaults = command.sampling}));
  serve_until_stopped(command, server, log, std::move(routes));
}

void serve(const ServeCommand& command, const ServeLog& log, const SharedRanks& ranks) {
  Server::Options options = command.server;
  options.max_waiting =
      std::max(options.max_waiting, static_cast<std::size_t>(command.api.max_concurrent_requests));
  options.log = [log](const Server::LogEntry& entry) { log.request(entry); };
  if (options.host == "127.0.0.1" && env("HOSTNAME") == "0.0.0.0") {
    warn("unlike TEI, wick does not read HOSTNAME; pass --host 0.0.0.0 to listen everywhere");
  }
  options.limits.body_bytes = command.payload_limit.value_or(options.limits.body_bytes);
  // Before the model, which may take minutes to download.
  Server server(std::move(options));
  refuse_empty_key(command, server);

  const auto source = ModelSource::open(command.model.name, hub_options(command.model));
  if (SpeechRecipe::describes(*source)) {
    // OpenAI takes recordings of 25 MiB, and the form needs some room around one.
    if (!command.payload_limit) server.limit_bodies(26 << 20);
    serve_speech(command, server, log, *source);
  } else if (command.pooling || EmbeddingModel::describes(*source)) {
    refuse_flags({{"--tensor-parallel", ranks != nullptr}}, "is for models that generate text");
    serve_embeddings(command, server, log, *source);
  } else {
    serve_generation(command, server, log, ranks);
  }
}

}  // namespace

void run(const ServeCommand& command) {
  if (command.model.name.empty()) throw UsageError("--model is required; see `wick serve --help`");
  if (command.api.default_prompt && command.api.default_prompt_name) {
    throw UsageError("give only one of --default-prompt and --default-prompt-name");
  }
  exit_on_stop_signal();
  export_hub_flags(command);
  const ServeLog log(command.log_level, command.json_log);
  set_warning_handler([log](std::string_view message) { log.warning(message); });
  with_ranks(command.model, [&](const SharedRanks& ranks) { serve(command, log, ranks); });
}

}  // namespace wick::cli

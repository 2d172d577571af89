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
#include "server/generation/model_names.h"
#include "server/model_server.h"
#include "tasks/transcribe/speech_model.h"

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

/// A flag that would be passed over in silence might be the one that was meant to matter.
void refuse_flags(std::initializer_list<std::pair<const char*, bool>> given,
                  std::string_view reason) {
  for (const auto& [flag, is_given] : given) {
    if (is_given) throw UsageError(fmt::format("{} {}", flag, reason));
  }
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
void refuse_empty_key(const ServeCommand& command, const ModelServer& server) {
  if (!command.options.api_key && os::get_variable("API_KEY") && !server.is_loopback()) {
    throw UsageError(
        "API_KEY is empty, and other machines can connect; give it a key, or unset it to serve "
        "without one");
  }
}

server::tei::Settings api_settings(const ServeCommand& command, const ModelServer& server) {
  server::tei::Settings settings = server.settings(public_name(command.model.name));
  settings.revision = command.revision;
  settings.max_bulk_inputs = command.max_bulk_inputs.value_or(settings.max_bulk_inputs);
  settings.auto_truncate = command.auto_truncate;
  settings.default_prompt = command.default_prompt;
  settings.default_prompt_name = command.default_prompt_name;
  return settings;
}

std::shared_ptr<EmbeddingModel> load_embeddings(const ServeCommand& command, ModelSource& source,
                                                Device device,
                                                const server::tei::Settings& settings) {
  refuse_flags({{"--quant", !command.model.quantization.empty()},
                {"--adapter", !command.model.adapters.empty()},
                {"--chat-template", !command.model.chat_template.empty()},
                {"--context", command.model.context > 0},
                {"--kv-memory", command.model.kv_memory > 0}},
               "is for models that generate text, and this one gives embeddings or scores");
  refuse_sampling_flags(command.options.defaults);
  return std::make_shared<EmbeddingModel>(
      source, EmbeddingModel::Options{.device = device,
                                      .dtype = command.model.dtype,
                                      .pooling = command.pooling,
                                      .dense_path = command.dense_path,
                                      .max_batch_tokens = settings.max_batch_tokens});
}

std::shared_ptr<SpeechModel> load_speech(const ServeCommand& command, ModelSource& source,
                                         Device device) {
  refuse_flags({{"--quant", !command.model.quantization.empty()},
                {"--adapter", !command.model.adapters.empty()},
                {"--chat-template", !command.model.chat_template.empty()},
                {"--context", command.model.context > 0},
                {"--kv-memory", command.model.kv_memory > 0},
                {"--pooling", command.pooling.has_value()}},
               "is not for models that transcribe speech");
  refuse_sampling_flags(command.options.defaults);
  const std::int64_t slots =
      std::min(command.options.max_batch_requests.value_or(SpeechEngine::kUsualSlots),
               command.options.max_concurrent_requests);
  return std::make_shared<SpeechModel>(SpeechRecipe::read(source), source,
                                       LoadTarget{device, command.model.dtype}, slots);
}

std::shared_ptr<GenerationService> load_generation(const ServeCommand& command,
                                                   const std::string& name,
                                                   const GenerationService::Options& limits,
                                                   const SharedRanks& ranks) {
  refuse_flags({{"--dense-path", !command.dense_path.empty()},
                {"--default-prompt", command.default_prompt.has_value()},
                {"--default-prompt-name", command.default_prompt_name.has_value()}},
               "is for embedding models, and this one generates text unless --pooling is given");
  if (limits.slots > EngineOptions::kSlots.max) {
    throw UsageError(fmt::format("--max-batch-requests: at most {} replies can be made at once",
                                 EngineOptions::kSlots.max));
  }
  GeneratorLoader loader = open_model(command.model, ranks);
  loader.text().check_stop_strings(command.options.defaults.stop);
  const server::ModelNames checked(name, loader.adapters());
  return std::make_shared<GenerationService>(loader, limits);
}

void announce(const ServeCommand& command, const ModelServer& server, Device device,
              const ServeLog& log) {
  const ModelServer::Summary& model = server.summary();
  log.note(fmt::format("serving {} on {}", escape_controls(model.name), server.url()));
  log.note(fmt::format("  device {}, context of {} tokens", device.name(), model.context));
  log.note(fmt::format("  routes {}", listed(model.paths, " ")));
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

  const server::tei::Settings settings = api_settings(command, server);
  const auto start = [&](auto model) {
    defer_stop_signal();
    server.start(std::move(model), settings);
  };
  const auto source = ModelSource::open(command.model.name, hub_options(command.model));
  const bool is_adapter = !source->is_gguf() && source->find(kAdapterConfig);
  std::optional<Device> device;
  if (!is_adapter && SpeechRecipe::describes(*source)) {
    device = Device::open(command.model.device);
    start(load_speech(command, *source, *device));
  } else if (command.pooling || (!is_adapter && EmbeddingModel::describes(*source))) {
    refuse_flags({{"--tensor-parallel", ranks != nullptr}}, "is for models that generate text");
    device = Device::open(command.model.device);
    start(load_embeddings(command, *source, *device, settings));
  } else {
    const auto service =
        load_generation(command, settings.served_model_name, server.service_options(), ranks);
    device = service->device();
    start(service);
  }

  announce(command, server, *device, log);
  if (command.json) print_json({{"url", server.url()}});
  await_stop_signal();
  log.note(fmt::format("stopping: running requests have {} s to finish; signal again to exit now",
                       options.drain_timeout.count()));
  server.stop();
}

}  // namespace

void run(const ServeCommand& command) {
  if (command.model.name.empty()) throw UsageError("--model is required; see `wick serve --help`");
  if (command.default_prompt && command.default_prompt_name) {
    throw UsageError("give only one of --default-prompt and --default-prompt-name");
  }
  exit_on_stop_signal();
  export_hub_flags(command);
  const ServeLog log(command.log_level, command.json_log);
  set_warning_handler([log](std::string_view message) { log.warning(message); });
  with_ranks(command.model, [&](const SharedRanks& ranks) { serve(command, log, ranks); });
}

}  // namespace wick::cli

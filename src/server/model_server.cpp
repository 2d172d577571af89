#include "server/model_server.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/interrupt.h"
#include "server/anthropic/errors.h"
#include "server/anthropic/routes.h"
#include "server/generation_metrics.h"
#include "server/openai/audio.h"
#include "server/openai/errors.h"
#include "server/openai/routes.h"
#include "server/page/routes.h"
#include "server/responses/routes.h"
#include "server/tei/routes.h"
#include "server/tei/status_routes.h"

namespace wick {
namespace server {
namespace {

void check_option(std::string_view name, std::int64_t value, std::int64_t least,
                  std::int64_t most) {
  if (value < least || value > most) {
    fail("serve: {} must be from {} to {}, but is {}", name, least, most, value);
  }
}

void check_option(std::string_view name, const std::string& text,
                  std::string (*checked_text)(std::string_view)) try {
  checked_text(text);
} catch (const Error& error) {
  fail("serve: {}: {}", name, error.what());
}

void check_request_defaults(const GenerateOptions& defaults) {
  if (defaults.on_text || defaults.on_event || defaults.cancel != nullptr ||
      !defaults.json_schema.empty() || !defaults.tools.empty() || defaults.tool_choice != "auto" ||
      !defaults.parallel_tool_calls || !defaults.reasoning_effort.empty() ||
      !defaults.adapter.empty()) {
    fail(
        "serve: the defaults may set only max_tokens, sampling settings, stop and ignore_eos; "
        "requests bring their own tools, schemas, reasoning_effort and adapter");
  }
  check_option("max_tokens", defaults.max_tokens.value_or(1), 1, INT64_MAX);
  overridden({}, defaults).check();
  const StopFilter checked_stops(defaults.stop);
}

ServeOptions checked_options(ServeOptions options) {
  if (options.host.empty()) fail("serve: the host is empty; give an address such as 127.0.0.1");
  if (options.api_key) check_option("api_key", *options.api_key, checked_key);
  for (const auto& origin : options.cors_origins)
    check_option("cors_origins", origin, checked_origin);
  for (const auto& name : options.allowed_hosts)
    check_option("allowed_hosts", name, checked_host_name);
  if (options.payload_limit == 0U) fail("serve: payload_limit must be at least 1 byte");
  check_option("drain_timeout", options.drain_timeout.count(), 0, kMaxDrainSeconds);
  check_option("max_concurrent_requests", options.max_concurrent_requests, 1, kMaxRequestCount);
  check_option("max_client_batch_size", options.max_client_batch_size, 1, kMaxRequestCount);
  check_option("max_batch_requests", options.max_batch_requests.value_or(1), 1, kMaxRequestCount);
  check_option("max_batch_tokens", options.max_batch_tokens.value_or(1), 1,
               EmbeddingModel::kMaxBatchTokens);
  check_option("workers", options.workers, 0, kMaxWorkers);
  check_request_defaults(options.defaults);
  return options;
}

Server::Options http_options(const ServeOptions& options) {
  Server::Options http{.host = options.host,
                       .port = options.port,
                       .access = {.api_key = options.api_key.value_or(""),
                                  .cors_origins = options.cors_origins,
                                  .hosts = options.allowed_hosts},
                       .workers = options.workers,
                       .log = options.on_request};
  http.limits.body_bytes = options.payload_limit.value_or(http.limits.body_bytes);
  http.max_waiting =
      std::max(http.max_waiting, static_cast<std::size_t>(options.max_concurrent_requests));
  return http;
}

/// For a model that generates no text.
void refuse_generation(std::vector<Route>& routes, const ApiError& error) {
  for (const char* path :
       {"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/responses/input_tokens"}) {
    routes.push_back(refusing_route(path, error, openai::refuse));
  }
  for (const char* path : {"/v1/messages", "/v1/messages/count_tokens"}) {
    routes.push_back(refusing_route(path, error, anthropic::refuse));
  }
}

}  // namespace

ModelServer::ModelServer(ServeOptions options)
    : options_(checked_options(std::move(options))),
      server_(http_options(options_)),
      url_(server_.url()) {}

tei::Settings ModelServer::settings(const std::string& model_id) const {
  return {.model_id = model_id,
          .served_model_name = options_.model_name.empty() ? model_id : options_.model_name,
          .max_concurrent_requests = options_.max_concurrent_requests,
          .max_batch_tokens = options_.max_batch_tokens.value_or(tei::Settings().max_batch_tokens),
          .max_batch_requests = options_.max_batch_requests,
          .max_client_batch_size = options_.max_client_batch_size};
}

GenerationService::Options ModelServer::service_options() const {
  const std::int64_t jobs = options_.max_concurrent_requests;
  return {.slots = std::min(options_.max_batch_requests.value_or(0), jobs),
          .max_jobs = jobs,
          .step_tokens = options_.max_batch_tokens.value_or(0)};
}

void ModelServer::add(std::shared_ptr<GenerationService> service, tei::Settings settings) {
  GenerationService& kept = *(services_[settings.served_model_name] = std::move(service));
  settings.max_batch_requests = kept.slots();
  settings.max_batch_tokens = kept.step_tokens();
  settings.auto_truncate = false;
  const auto model = std::make_shared<const ServedModel>(
      kept, GenerationSettings{.model_name = settings.served_model_name,
                               .max_client_batch_size = settings.max_client_batch_size,
                               .defaults = options_.defaults});
  std::vector<Route> routes = openai::generation_routes(model);
  append_routes(routes, responses::routes(model, responses_));
  append_routes(routes, anthropic::routes(model));
  append_routes(routes, tei::routes(kept, settings, server_.workers()));
  hosted_.push_back({.names = model->rules().models,
                     .context = kept.context(),
                     .routes = std::move(routes),
                     .is_healthy = [&kept] { return kept.stats().healthy; }});
}

void ModelServer::add(std::shared_ptr<EmbeddingModel> model, const tei::Settings& settings) {
  HostedModel hosted = tei::host(*model, settings, server_.workers(), server_.metrics());
  other_models_.push_back(std::move(model));
  refuse_generation(hosted.routes,
                    {400, "the model gives embeddings or scores, and generates no text", "model"});
  hosted_.push_back(std::move(hosted));
}

void ModelServer::add(std::shared_ptr<SpeechModel> model, const tei::Settings& settings) {
  SpeechModel& speech = *model;
  other_models_.push_back(std::move(model));
  const std::int64_t context = speech.recipe().config.context;
  std::vector<Route> routes = openai::audio_routes(speech, settings.max_concurrent_requests);
  routes.push_back(
      tei::info_route(settings, {.model_type = {{"transcription", OrderedJson::object()}},
                                 .dtype = speech.dtype(),
                                 .max_input_length = context,
                                 .workers = server_.workers().size()}));
  const ApiError unsuited(400, "the model transcribes speech, and does nothing else", "model");
  refuse_generation(routes, unsuited);
  routes.push_back(refusing_route("/v1/embeddings", unsuited, openai::refuse));
  hosted_.push_back({.names = ModelNames(settings.served_model_name),
                     .context = context,
                     .routes = std::move(routes),
                     .is_healthy = [&speech] { return speech.is_healthy(); }});
}

void ModelServer::start() {
  for (const auto& [name, service] : services_) {
    watch_generation(server_.metrics(), *service,
                     services_.size() > 1 ? metric_label("model", name) : "");
  }
  const auto are_healthy = [this] {
    return std::ranges::all_of(hosted_,
                               [](const HostedModel& model) { return model.is_healthy(); });
  };
  const auto page_or_nothing = [has_page = has_page()](const HttpRequest& request) {
    return has_page && page::is_wanted_by(request) ? page::document() : HttpResponse();
  };
  std::vector<Route> routes = joined_routes(hosted_);
  if (options_.payload_limit) {
    for (Route& route : routes) route.max_body_bytes.reset();
  }
  append_routes(routes, openai::model_routes(hosted_));
  append_routes(routes, tei::health_routes(are_healthy, page_or_nothing));
  if (has_page()) append_routes(routes, page::file_routes());
  server_.start(std::move(routes));
}

void ModelServer::wait() {
  const auto stops_soon = [this] {
    std::unique_lock lock(mutex_);
    return stopped_.wait_for(lock, std::chrono::milliseconds(100), [this] { return has_stopped_; });
  };
  while (!stops_soon()) poll_interrupt();
}

void ModelServer::stop() {
  if (server_.is_log_thread())
    fail("serve: on_request cannot stop the server, which waits for it; tell another thread to");
  std::call_once(stopping_, [this] {
    const std::size_t cut_off = server_.stop(options_.drain_timeout);
    hosted_.clear();
    for (const auto& [name, service] : services_) service->stop();
    services_.clear();
    other_models_.clear();
    if (cut_off > 0) warn("requests that had not finished in time were cut off: {}", cut_off);
    const std::lock_guard lock(mutex_);
    has_stopped_ = true;
    stopped_.notify_all();
  });
}

}  // namespace server

Server::Server(Generator& generator, const ServeOptions& options)
    : server_(std::make_unique<server::ModelServer>(options)) {
  const std::shared_ptr<GenerationService>& service = GenerationService::of(generator);
  service->text().check_stop_strings(options.defaults.stop);
  const GenerationService::Options limits = server_->service_options();
  server::check_option("max_batch_requests", limits.slots, 0, EngineOptions::kSlots.max);
  service->start(limits);
  server_->add(service, server_->settings(service->name()));
  server_->start();
}

Server::~Server() = default;
Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;

std::string Server::url() const { return server_->url(); }
void Server::wait() const { server_->wait(); }
void Server::stop() { server_->stop(); }

}  // namespace wick

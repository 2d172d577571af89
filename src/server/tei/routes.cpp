#include "server/tei/routes.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "server/tei/errors.h"
#include "server/tei/pipeline.h"
#include "server/tei/status_routes.h"
#include "server/tei/token_routes.h"
#include "tasks/embed/pooling.h"

namespace wick::server::tei {
namespace {

using Info = EmbeddingModel::Info;

bool embeds(const Info& info) { return info.kind == EmbeddingModel::Kind::embedder; }
bool embeds_sparsely(const Info& info) { return embeds(info) && info.pooling == Pooling::splade; }
bool embeds_densely(const Info& info) { return embeds(info) && !embeds_sparsely(info); }
bool scores(const Info& info) { return !embeds(info); }
bool reranks(const Info& info) { return info.kind == EmbeddingModel::Kind::reranker; }
bool is_any_model(const Info& /*info*/) { return true; }

/// Room for 2,048 passages of about a thousand tokens.
constexpr std::size_t kMaxBulkBytes = std::size_t{8} << 20;

struct InferenceRoute {
  const char* path;
  Planner plan;
  bool (*suits)(const Info&);
  Pipeline::Refuse refusal = refuse;
  std::optional<std::size_t> max_body_bytes;
};

constexpr auto kInferenceRoutes = std::to_array<InferenceRoute>({
    {"/embed", plan_embed, embeds},
    {"/embed_all", plan_embed_all, embeds_densely},
    {"/embed_sparse", plan_embed_sparse, embeds_sparsely},
    {"/similarity", plan_similarity, embeds},
    {"/predict", plan_predict, scores},
    {"/rerank", plan_rerank, reranks},
    {"/v1/embeddings", plan_openai_embeddings, embeds_densely, refuse_as_openai, kMaxBulkBytes},
    {"/embeddings", plan_openai_embeddings, embeds_densely, refuse_as_openai, kMaxBulkBytes},
    {"/v1/rerank", plan_cohere_rerank, reranks, refuse_as_openai, kMaxBulkBytes},
    {"/v2/rerank", plan_cohere_rerank, reranks, refuse_as_openai, kMaxBulkBytes},
    {"/", plan_root, is_any_model},
    {"/invocations", plan_root, is_any_model},
    {"/vertex", plan_vertex, is_any_model},
});

OrderedJson model_type(const EmbeddingModel::Info& info) {
  OrderedJson type;
  if (info.kind == EmbeddingModel::Kind::embedder) {
    type["embedding"]["pooling"] = to_string(info.tei_pooling);
    return type;
  }
  OrderedJson& maps = type[info.kind == EmbeddingModel::Kind::reranker ? "reranker" : "classifier"];
  for (std::size_t id = 0; id < info.labels.size(); ++id) {
    maps["id2label"][std::to_string(id)] = info.labels[id];
    maps["label2id"][info.labels[id]] = id;
  }
  return type;
}

/// By the flags.
std::optional<std::string> chosen_prompt(const EmbeddingModel::Info& info,
                                         const Settings& settings) {
  if (settings.default_prompt) return settings.default_prompt;
  if (const std::optional<std::string>& name = settings.default_prompt_name) {
    const auto found = info.prompts.find(*name);
    if (found != info.prompts.end()) return found->second;
    fail("--default-prompt-name: config_sentence_transformers.json has no prompt {}", quote(*name));
  }
  return std::nullopt;
}

void warn_where_tei_differs(const EmbeddingModel::Info& info, const Settings& settings) {
  if (info.default_prompt_name && !chosen_prompt(info, settings)) {
    warn("TEI's routes use the model's default prompt {} only if --default-prompt-name says so",
         quote(*info.default_prompt_name));
  }
  if (info.default_dimensions < info.dimensions) {
    warn("TEI's routes cut vectors to the model's truncate_dim of {} only if `dimensions` says so",
         info.default_dimensions);
  }
  if (info.tei_pooling != info.pooling) {
    warn(
        "the model names no pooling, so TEI's routes take cls and /v1/embeddings the mean; "
        "--pooling chooses for both");
  }
  if (!info.unsupported.empty()) warn("only TEI's routes are served: {}", info.unsupported);
}

InputRules input_rules(const EmbeddingModel& model, const Settings& settings) {
  const EmbeddingModel::Info& info = model.info();
  if (info.max_input_length > settings.max_batch_tokens) {
    if (!settings.auto_truncate) {
      fail(
          "--max-batch-tokens is {}, below the model's limit of {} tokens; raise it, or leave "
          "--auto-truncate on",
          settings.max_batch_tokens, info.max_input_length);
    }
    warn("inputs are cut to the {} tokens of --max-batch-tokens, though the model takes {}",
         settings.max_batch_tokens, info.max_input_length);
  }
  const std::optional<std::string> chosen = chosen_prompt(info, settings);
  const std::string own =
      info.default_prompt_name ? info.prompts.at(*info.default_prompt_name) : "";
  return {.prompts = info.prompts,
          .default_prompt = chosen.value_or(""),
          .openai_prompt = chosen.value_or(own),
          .openai_truncates_left = info.truncates_left,
          .markers = model.tokenizer().encode(""),
          .max_input_length = std::min(info.max_input_length, settings.max_batch_tokens),
          .max_client_batch_size = settings.max_client_batch_size,
          .max_bulk_inputs = settings.max_bulk_inputs,
          .auto_truncate = settings.auto_truncate};
}

}  // namespace

HostedModel host(EmbeddingModel& model, const Settings& settings, Workers& workers,
                 Metrics& metrics) {
  const EmbeddingModel::Info& info = model.info();
  warn_where_tei_differs(info, settings);
  const InputRules rules = input_rules(model, settings);
  const auto pipeline = std::make_shared<Pipeline>(
      model, ServedModel{settings.served_model_name, info, rules}, settings, workers, metrics);

  std::vector<Route> all = {info_route(settings, {.model_type = model_type(info),
                                                  .dtype = info.dtype,
                                                  .max_input_length = rules.max_input_length,
                                                  .workers = workers.size()})};
  append_routes(all, token_routes(model.tokenizer(), rules));
  for (const InferenceRoute& route : kInferenceRoutes) {
    all.push_back(
        {.method = "POST",
         .path = route.path,
         .handle = std::bind_front(&Pipeline::handle, pipeline, route.plan, route.refusal),
         .refuse = route.refusal,
         .max_body_bytes = route.max_body_bytes,
         .suits_model = route.suits(info)});
  }
  return {.names = ModelNames(settings.served_model_name),
          .context = rules.max_input_length,
          .routes = std::move(all),
          .is_healthy = [pipeline] { return pipeline->healthy(); }};
}

std::vector<Route> routes(const GenerationService& service, const Settings& settings,
                          const Workers& workers) {
  std::vector<Route> all = {
      info_route(settings, {.model_type = {{"generation", OrderedJson::object()}},
                            .dtype = service.dtype(),
                            .max_input_length = service.context(),
                            .workers = workers.size()})};
  std::optional<Tokenizer> tokenizer;
  if (service.text().has_tokenizer()) tokenizer = service.text().tokenizer();
  append_routes(all,
                token_routes(tokenizer, {.max_input_length = service.context(),
                                         .max_client_batch_size = settings.max_client_batch_size}));
  const ApiError unsuited(424,
                          "the model generates text, and gives no embeddings or scores; use "
                          "/v1/chat/completions or /v1/completions, or serve it with --pooling");
  for (const InferenceRoute& route : kInferenceRoutes) {
    all.push_back(refusing_route(route.path, unsuited, route.refusal));
  }
  return all;
}

}  // namespace wick::server::tei

#include <algorithm>

#include "core/fail.h"
#include "server/tei/json_text.h"
#include "server/tei/task.h"
#include "tasks/embed/outputs.h"

namespace wick::server::tei {
namespace {

void require_embedder(const ServedModel& model) {
  if (model.info.kind == EmbeddingModel::Kind::embedder) return;
  const bool reranks = model.info.kind == EmbeddingModel::Kind::reranker;
  throw ApiError(424, fmt::format("the model is not an embedding model; use {}",
                                  reranks ? "/rerank" : "/predict"));
}

void require_dense(const ServedModel& model, std::string_view feature) {
  if (model.info.pooling != Pooling::splade) return;
  throw ApiError(424,
                 fmt::format("{} is not available for SPLADE models; use /embed_sparse", feature));
}

std::vector<Item> prompted_inputs(const ServedModel& model, const Field& body) {
  Item blank = model.rules.blank_item(body);
  blank.prompt = model.rules.prompt(body);
  return texts_or_ids(body.at("inputs"), blank, model.rules.max_client_batch_size);
}

std::size_t wanted_dimensions(const ServedModel& model, const Field& body, std::int64_t usual) {
  const std::int64_t all = model.info.dimensions;
  const Field field = body["dimensions"];
  const std::int64_t wanted = field ? field.integer(0) : usual;
  if (wanted < 1 || wanted > all) field.expected(fmt::format("a number from 1 to {}", all));
  return static_cast<std::size_t>(wanted);
}

double dot_product(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

std::span<float> normalized(std::span<float> vector) {
  normalize_length(vector);
  return vector;
}

void append_sparse(std::string& text, std::span<const float> vector) {
  std::vector<std::size_t> indices;
  for (std::size_t i = 0; i < vector.size(); ++i) {
    if (vector[i] != 0) indices.push_back(i);
  }
  append_array(text, indices.size(), [&](std::size_t i) {
    text += fmt::format(R"({{"index":{},"value":)", indices[i]);
    append_float(text, vector[indices[i]]);
    text += '}';
  });
}

bool wants_base64(const Field& body) {
  const Field format = body["encoding_format"];
  if (!format || format.string() == "float") return false;
  if (format.string() != "base64") format.expected(R"("float" or "base64")");
  return true;
}

/// The ids between the markers. OpenAI's clients count in OpenAI's vocabulary, and only the markers
/// show that ids are this model's, so a model without any takes no ids.
std::vector<TokenId> ids_within(const std::vector<TokenId>& markers, const Item& item) {
  const std::vector<TokenId>& ids = item.ids;
  if (!markers.empty() && ids.size() >= markers.size()) {
    const auto [closing, first] = std::ranges::mismatch(markers, ids);
    const auto last = ids.end() - (markers.end() - closing);
    if (std::equal(closing, markers.end(), last)) return {first, last};
  }
  throw ApiError(
      400,
      fmt::format("`{}`: these token ids lack this model's special tokens, so they may be another "
                  "tokenizer's; send text, which LangChain's OpenAIEmbeddings does with "
                  "check_embedding_ctx_length=False, or send this model's ids to /embed",
                  item.name));
}

}  // namespace

Task plan_embed(const ServedModel& model, const Field& body) {
  require_embedder(model);
  const bool normalize = body["normalize"].boolean_or(true);
  if (normalize) require_dense(model, "`normalize`");
  const std::size_t dimensions = wanted_dimensions(model, body, model.info.dimensions);
  const auto format = [=](std::string& text, const Task::Results& results) {
    append_array(text, results.outputs.size(), [&](std::size_t i) {
      const std::span<float> vector = std::span(results.outputs[i]).first(dimensions);
      append_floats(text, normalize ? normalized(vector) : vector);
    });
  };
  return {.items = prompted_inputs(model, body), .format = format};
}

Task plan_embed_all(const ServedModel& model, const Field& body) {
  require_embedder(model);
  require_dense(model, "/embed_all");
  const auto width = static_cast<std::size_t>(model.info.token_dimensions);
  const auto format = [width](std::string& text, const Task::Results& results) {
    // Growing a text of this size would hold it twice.
    text.reserve(static_cast<std::size_t>(results.tokens) * width * kMaxFloatBytes);
    append_array(text, results.outputs.size(), [&](std::size_t i) {
      const std::vector<float> rows = std::move(results.outputs[i]);
      append_array(text, rows.size() / width, [&](std::size_t row) {
        append_floats(text, std::span(rows).subspan(row * width, width));
      });
    });
  };
  return {.items = prompted_inputs(model, body), .per_token = true, .format = format};
}

Task plan_embed_sparse(const ServedModel& model, const Field& body) {
  require_embedder(model);
  if (model.info.pooling != Pooling::splade) {
    throw ApiError(424, "the model is not an embedding model with SPLADE pooling; use /embed");
  }
  const auto format = [](std::string& text, const Task::Results& results) {
    append_array(text, results.outputs.size(),
                 [&](std::size_t i) { append_sparse(text, results.outputs[i]); });
  };
  return {.items = prompted_inputs(model, body), .format = format};
}

Task plan_similarity(const ServedModel& model, const Field& body) {
  require_embedder(model);
  const Field parameters = body["parameters"];
  Item blank = model.rules.blank_item(parameters);
  blank.prompt = model.rules.prompt(parameters);

  const Field inputs = body.at("inputs");
  std::vector<Item> items = {with_text(blank, inputs.at("source_sentence"))};
  // The source counts as one of the batch.
  for (const Field& text : inputs.at("sentences").batch(model.rules.max_client_batch_size - 1)) {
    items.push_back(with_text(blank, text));
  }
  const auto format = [](std::string& text, const Task::Results& results) {
    const std::span<const float> source = normalized(results.outputs.front());
    append_array(text, results.outputs.size() - 1, [&](std::size_t i) {
      append_float(text,
                   static_cast<float>(dot_product(source, normalized(results.outputs[i + 1]))));
    });
  };
  return {.items = std::move(items), .format = format};
}

Task plan_openai_embeddings(const ServedModel& model, const Field& body) {
  require_embedder(model);
  require_dense(model, "this route");
  if (!model.info.unsupported.empty()) throw ApiError(424, "the model's " + model.info.unsupported);
  const bool base64 = wants_base64(body);
  const std::size_t dimensions = wanted_dimensions(model, body, model.info.default_dimensions);
  const auto format = [=, &model](std::string& text, const Task::Results& results) {
    text += R"({"object":"list","data":)";
    append_array(text, results.outputs.size(), [&](std::size_t i) {
      text += R"({"object":"embedding","embedding":)";
      const auto append = base64 ? append_base64 : append_floats;
      append(text, normalized(std::span(results.outputs[i]).first(dimensions)));
      text += fmt::format(R"(,"index":{}}})", i);
    });
    text += fmt::format(R"(,"model":{0},"usage":{{"prompt_tokens":{1},"total_tokens":{1}}}}})",
                        json_text(model.name), results.tokens);
  };
  const InputRules& rules = model.rules;
  const Item blank{.prompt = rules.openai_prompt,
                   .truncate = rules.auto_truncate,
                   .truncate_left = rules.openai_truncates_left,
                   .follows_tei = false};
  std::vector<Item> items = texts_or_ids(body.at("input"), blank, rules.max_bulk_inputs);
  for (Item& item : items) {
    if (!item.ids.empty()) item.ids = ids_within(rules.markers, item);
  }
  return {.items = std::move(items), .is_bulk = true, .format = format};
}

}  // namespace wick::server::tei

// The routes that hosting platforms call, whatever the model.

#include "server/tei/json_text.h"
#include "server/tei/task.h"

namespace wick::server::tei {

Task plan_root(const ServedModel& model, const Field& body) {
  switch (model.info.kind) {
    case EmbeddingModel::Kind::classifier: return plan_predict(model, body);
    case EmbeddingModel::Kind::reranker: return plan_rerank(model, body);
    case EmbeddingModel::Kind::embedder: break;
  }
  // TEI has to be told by TASK, but the two bodies cannot be mistaken for each other.
  if (body.at("inputs").json().is_object()) return plan_similarity(model, body);
  return model.info.pooling == Pooling::splade ? plan_embed_sparse(model, body)
                                               : plan_embed(model, body);
}

Task plan_vertex(const ServedModel& model, const Field& body) {
  struct Part {
    std::size_t first;
    std::size_t count;
    decltype(Task::format) format;
  };
  Task all;
  std::vector<Part> parts;
  for (const Field& instance : body.at("instances").batch(model.rules.max_client_batch_size)) {
    Task task = plan_root(model, instance);
    parts.push_back({all.items.size(), task.items.size(), std::move(task.format)});
    for (Item& item : task.items) all.items.push_back(std::move(item));
  }
  all.format = [parts = std::move(parts)](std::string& text, const Task::Results& results) {
    text += R"({"predictions":)";
    append_array(text, parts.size(), [&](std::size_t i) {
      parts[i].format(text, {.outputs = results.outputs.subspan(parts[i].first, parts[i].count)});
    });
    text += '}';
  };
  return all;
}

}  // namespace wick::server::tei

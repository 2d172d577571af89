#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "server/tei/input_rules.h"

namespace wick::server::tei {

/// What a request asks of the model, and how to word the result.
struct Task {
  struct Results {
    /// One for each item. They may be changed in place.
    std::span<std::vector<float>> outputs;
    std::int64_t tokens = 0;
  };

  std::vector<Item> items;
  bool per_token = false;
  /// It may have more items than TEI's routes take, and holds no more slots than those would.
  bool is_bulk = false;
  /// Appends the answer's JSON.
  std::function<void(std::string& text, const Results&)> format;
};

/// What the routes know of the model.
struct ServedModel {
  std::string name;
  EmbeddingModel::Info info;
  InputRules rules;
};

// Each reads the body of the route of its name. They throw ApiErrors, and the model outlives the
// task.
using Planner = Task (*)(const ServedModel&, const Field& body);

Task plan_embed(const ServedModel& model, const Field& body);
Task plan_embed_all(const ServedModel& model, const Field& body);
Task plan_embed_sparse(const ServedModel& model, const Field& body);
Task plan_similarity(const ServedModel& model, const Field& body);
Task plan_openai_embeddings(const ServedModel& model, const Field& body);
Task plan_predict(const ServedModel& model, const Field& body);
Task plan_rerank(const ServedModel& model, const Field& body);
Task plan_cohere_rerank(const ServedModel& model, const Field& body);

/// The route that suits the model.
Task plan_root(const ServedModel& model, const Field& body);
/// Several of those.
Task plan_vertex(const ServedModel& model, const Field& body);

}  // namespace wick::server::tei

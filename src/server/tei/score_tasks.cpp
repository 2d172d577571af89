#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "server/generation/wire.h"
#include "server/tei/json_text.h"
#include "server/tei/task.h"
#include "tasks/embed/outputs.h"

namespace wick::server::tei {
namespace {

/// One half may be empty.
Item with_pair(Item blank, std::string_view first, const Field& second) {
  if (first.empty() && second.string().empty()) second.reject_as_empty();
  if (!blank.prompt.empty()) throw ApiError(422, "a default prompt cannot go with a pair of texts");
  blank.name = second.path();
  blank.first = first;
  blank.second = second.string();
  return blank;
}

/// ["text"] or ["first", "second"].
Item with_sequence(const Item& blank, const Field& sequence) {
  if (!sequence.json().is_array() || sequence.json().size() > 2) {
    sequence.expected(R"(one text or a pair, in an array; a batch is written [["a"], ["b", "c"]])");
  }
  const std::vector<Field> texts = sequence.batch(2);
  return texts.size() == 1 ? with_text(blank, texts[0])
                           : with_pair(blank, texts[0].string(), texts[1]);
}

Item scored_blank(const ServedModel& model, const Field& body) {
  Item blank = model.rules.blank_item(body);
  blank.prompt = model.rules.default_prompt;
  return blank;
}

std::vector<float> scores_of(std::vector<float> logits, bool raw) {
  if (!raw) to_probabilities(logits);
  return logits;
}

/// The highest logit comes first, since probabilities near 0 or 1 round alike.
std::vector<std::size_t> best_first(std::span<const float> logits) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(-logits[i], i); });
  return order;
}

/// Appends an object for each index in `order`: the members that `describe` gives it, and its
/// score.
template <typename Describe>
void append_ranking(std::string& text, std::span<const std::size_t> order,
                    std::string_view score_key, std::span<const float> scores, Describe describe) {
  append_array(text, order.size(), [&](std::size_t rank) {
    text += fmt::format(R"({{{},"{}":)", describe(order[rank]), score_key);
    append_float(text, scores[order[rank]]);
    text += '}';
  });
}

/// How an API words the scores of a query's pairs.
struct Reranking {
  void append(std::string& text, const Task::Results& results) const {
    std::vector<float> logits;
    std::vector<float> scores;
    for (const std::vector<float>& output : results.outputs) {
      logits.push_back(output.front());
      scores.push_back(scores_of(output, raw).front());
    }
    std::vector<std::size_t> order = best_first(logits);
    order.resize(std::min(order.size(), most));
    append_ranking(text, order, score_key, scores,
                   [&](std::size_t i) { return fmt::format(R"("index":{}{})", i, echoes[i]); });
  }

  std::string_view score_key;
  bool raw = false;
  std::size_t most = SIZE_MAX;
  /// For each pair, any further members, each after a comma.
  std::vector<std::string> echoes;
};

void require_reranker(const ServedModel& model) {
  if (model.info.kind == EmbeddingModel::Kind::reranker) return;
  const bool embeds = model.info.kind == EmbeddingModel::Kind::embedder;
  throw ApiError(424, fmt::format("the model is not a re-ranker model; use {}",
                                  embeds ? "/embed" : "/predict"));
}

/// As much of it as is worth the copy that every pair gets.
std::string_view read_query(const ServedModel& model, const Field& body, Item blank) {
  blank.name = "query";
  return model.rules.shorten(body.at("query").string(), blank);
}

/// Cohere would score other texts than the documents as they are.
void refuse_rearranged_documents(const Field& body) {
  if (const Field fields = body["rank_fields"]; fields && fields.json() != Json::array({"text"})) {
    fields.expected(R"(["text"]; join other fields into that one)");
  }
  if (const Field chunks = body["max_chunks_per_doc"]; chunks && chunks.integer(1) > 1) {
    chunks.expected("1; split long documents before sending them");
  }
}

}  // namespace

Task plan_predict(const ServedModel& model, const Field& body) {
  if (model.info.kind == EmbeddingModel::Kind::embedder) {
    throw ApiError(424, "the model is not a classifier model; use /embed");
  }
  const bool raw = body["raw_scores"].boolean_or(false);
  const Item blank = scored_blank(model, body);
  const Field inputs = body.at("inputs");
  const Json& value = inputs.json();
  const bool is_batch = value.is_array() && !value.empty() && value.front().is_array();

  Task task;
  if (is_batch) {
    for (const Field& sequence : inputs.batch(model.rules.max_client_batch_size)) {
      task.items.push_back(with_sequence(blank, sequence));
    }
  } else {
    task.items = {value.is_array() ? with_sequence(blank, inputs) : with_text(blank, inputs)};
  }
  task.format = [=, &model](std::string& text, const Task::Results& results) {
    const auto append_labels = [&](std::size_t i) {
      const std::vector<float>& logits = results.outputs[i];
      append_ranking(text, best_first(logits), "score", scores_of(logits, raw),
                     [&](std::size_t label) {
                       return R"("label":)" + json_text(model.info.labels.at(label));
                     });
    };
    if (!is_batch) return append_labels(0);
    append_array(text, results.outputs.size(), append_labels);
  };
  return task;
}

Task plan_rerank(const ServedModel& model, const Field& body) {
  require_reranker(model);
  Reranking ranking{.score_key = "score", .raw = body["raw_scores"].boolean_or(false)};
  const bool return_text = body["return_text"].boolean_or(false);
  const Item blank = scored_blank(model, body);
  const std::string_view query = read_query(model, body, blank);

  Task task;
  for (const Field& text : body.at("texts").batch(model.rules.max_client_batch_size)) {
    task.items.push_back(with_pair(blank, query, text));
    ranking.echoes.push_back(return_text ? R"(,"text":)" + json_text(text.string()) : "");
  }
  task.format = std::bind_front(&Reranking::append, std::move(ranking));
  return task;
}

Task plan_cohere_rerank(const ServedModel& model, const Field& body) {
  constexpr std::int64_t kMaxQueryCopyBytes = 64 << 20;
  require_reranker(model);
  Item blank = scored_blank(model, body);
  const std::string_view query = read_query(model, body, blank);
  refuse_rearranged_documents(body);
  blank.max_second_tokens = body["max_tokens_per_doc"].integer_or(0, 1, INT32_MAX);
  const bool return_documents = body["return_documents"].boolean_or(false);
  const std::vector<Field> documents = body.at("documents").batch(model.rules.max_bulk_inputs);
  if (std::ssize(query) * std::ssize(documents) > kMaxQueryCopyBytes) {
    throw ApiError(
        422,
        fmt::format("`query`, once for each document, is more than {}; shorten it, or send fewer",
                    format_bytes(kMaxQueryCopyBytes)));
  }
  Reranking ranking{.score_key = "relevance_score"};
  // vLLM's clients send 0 for all of them.
  if (const std::int64_t top_n = body["top_n"].integer_or(0, 0, INT32_MAX); top_n > 0) {
    ranking.most = static_cast<std::size_t>(top_n);
  }

  Task task{.is_bulk = true};
  for (const Field& document : documents) {
    const Field text = document.json().is_object() ? document.at("text") : document;
    task.items.push_back(with_pair(blank, query, text));
    ranking.echoes.push_back(
        return_documents ? fmt::format(R"(,"document":{{"text":{}}})", json_text(text.string()))
                         : "");
  }
  task.format = [ranking = std::move(ranking), &model](std::string& text,
                                                       const Task::Results& results) {
    text += fmt::format(R"({{"id":"{}","model":{},"results":)", random_id("rerank-"),
                        json_text(model.name));
    ranking.append(text, results);
    // The tokens, where Cohere's clients look for them, and where Jina's and vLLM's do.
    text += fmt::format(
        R"(,"meta":{{"tokens":{{"input_tokens":{0}}}}},"usage":{{"total_tokens":{0}}}}})",
        results.tokens);
  };
  return task;
}

}  // namespace wick::server::tei

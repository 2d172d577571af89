#include <algorithm>
#include <numeric>

#include "core/fail.h"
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

/// Appends an object for each score, with the members that `describe` gives its index. The highest
/// logit comes first, since probabilities near 0 or 1 round alike.
template <typename Describe>
void append_ranking(std::string& text, std::span<const float> logits, std::span<const float> scores,
                    Describe describe) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(-logits[i], i); });
  append_array(text, order.size(), [&](std::size_t rank) {
    text += fmt::format(R"({{{},"score":)", describe(order[rank]));
    append_float(text, scores[order[rank]]);
    text += '}';
  });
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
      append_ranking(text, logits, scores_of(logits, raw), [&](std::size_t label) {
        return R"("label":)" + json_text(model.info.labels.at(label));
      });
    };
    if (!is_batch) return append_labels(0);
    append_array(text, results.outputs.size(), append_labels);
  };
  return task;
}

Task plan_rerank(const ServedModel& model, const Field& body) {
  if (model.info.kind != EmbeddingModel::Kind::reranker) {
    const bool embeds = model.info.kind == EmbeddingModel::Kind::embedder;
    throw ApiError(424, fmt::format("the model is not a re-ranker model; use {}",
                                    embeds ? "/embed" : "/predict"));
  }
  const bool raw = body["raw_scores"].boolean_or(false);
  const bool return_text = body["return_text"].boolean_or(false);
  Item blank = scored_blank(model, body);
  blank.name = "query";
  // Every pair gets a copy of it.
  const std::string_view query = model.rules.shorten(body.at("query").string(), blank);

  Task task;
  std::vector<std::string> echoes;
  for (const Field& text : body.at("texts").batch(model.rules.max_client_batch_size)) {
    task.items.push_back(with_pair(blank, query, text));
    echoes.push_back(return_text ? R"(,"text":)" + json_text(text.string()) : "");
  }
  task.format = [raw, echoes = std::move(echoes)](std::string& text, const Task::Results& results) {
    std::vector<float> logits;
    std::vector<float> scores;
    for (const std::vector<float>& output : results.outputs) {
      logits.push_back(output.front());
      scores.push_back(scores_of(output, raw).front());
    }
    append_ranking(text, logits, scores,
                   [&](std::size_t i) { return fmt::format(R"("index":{}{})", i, echoes[i]); });
  };
  return task;
}

}  // namespace wick::server::tei

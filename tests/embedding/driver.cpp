// Runs an embedding model for the reference tests and the benchmark. Each line of stdin is a JSON
// request, and gets one line of JSON in reply:
//
//   {"load": MODEL, "device": NAME, "dtype": NAME, "threads": N, "max_batch_tokens": N}
//                                   the model for the requests that follow; gives labels,
//                                   max_length
//   {"embed": TEXTS}, {"classify": TEXTS}, {"pairs": PAIRS}, {"rerank": TEXTS, "query": TEXT}
//                                   give what Embedder does, as result; "raw": true asks for logits
//   {"ids": LISTS, "per_token": BOOL}
//                                   gives what EmbeddingModel::run does for one batch, as result
//
// With "repeats": N, a request gives instead the seconds that one of N calls took. A failure gives
// error.

#include <functional>
#include <iostream>
#include <optional>

#include "core/stopwatch.h"
#include "formats/json.h"
#include "tasks/embed/embedding_model.h"
#include "wick/error.h"

namespace wick {
namespace {

using Rows = std::vector<std::vector<float>>;
using Texts = std::vector<std::string>;

class Driver {
 public:
  Json answer(const Json& request) {
    if (request.contains("load")) return load(request);
    const std::function<Rows()> call = call_for(request);
    const int repeats = request.value("repeats", 0);
    if (repeats == 0) return {{"result", call()}};
    const Stopwatch stopwatch;
    for (int i = 0; i < repeats; ++i) call();
    return {{"seconds", stopwatch.seconds() / repeats}};
  }

 private:
  Json load(const Json& request) {
    name_ = request["load"];
    set_num_threads(request.value("threads", 0));
    options_ = {.device = Device::open(request.value("device", "cpu"))};
    options_.max_batch_tokens = request.value("max_batch_tokens", options_.max_batch_tokens);
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      if (request.value("dtype", "") == to_string(dtype)) options_.dtype = dtype;
    }
    model_.reset();
    embedder_.emplace(name_, EmbedderOptions{.device = options_.device,
                                             .dtype = options_.dtype,
                                             .max_batch_tokens = options_.max_batch_tokens});
    return {{"labels", embedder_->labels()}, {"max_length", embedder_->max_length()}};
  }

  std::function<Rows()> call_for_ids(const Json& request) {
    if (!model_) model_.emplace(*ModelSource::open(name_), options_);
    std::vector<EmbeddingModel::Input> inputs;
    for (const std::vector<TokenId> ids : request.at("ids")) {
      inputs.push_back(
          {{ids, std::vector<std::int32_t>(ids.size())}, 0, request.value("per_token", false)});
    }
    return [this, inputs] { return model_->run(inputs); };
  }

  std::function<Rows()> call_for(const Json& request) {
    Embedder& embedder = embedder_.value();
    const ScoreOptions options{.raw_scores = request.value("raw", false)};
    if (request.contains("embed")) {
      return [&, texts = request["embed"].get<Texts>()] { return embedder.embed(texts); };
    }
    if (request.contains("classify")) {
      return [&, options] { return embedder.classify(request["classify"].get<Texts>(), options); };
    }
    if (request.contains("pairs")) {
      std::vector<TextPair> pairs;
      for (const Json& pair : request["pairs"]) pairs.push_back({pair.at(0), pair.at(1)});
      return [&, pairs, options] { return embedder.classify_pairs(pairs, options); };
    }
    if (!request.contains("rerank")) return call_for_ids(request);
    return [&, options] {
      Rows rows;
      for (const auto& [index, score] : embedder.rerank(request.at("query").get<std::string>(),
                                                        request["rerank"].get<Texts>(), options)) {
        rows.push_back({static_cast<float>(index), score});
      }
      return rows;
    };
  }

  std::string name_;
  EmbeddingModel::Options options_;
  std::optional<Embedder> embedder_;
  std::optional<EmbeddingModel> model_;
};

}  // namespace
}  // namespace wick

// NOLINTNEXTLINE(bugprone-exception-escape): any other exception is to fail the test.
int main() {
  wick::Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    wick::Json reply;
    try {
      reply = driver.answer(wick::parse_json(line, "the request"));
    } catch (const wick::Error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply.dump() << '\n' << std::flush;
  }
}

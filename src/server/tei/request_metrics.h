#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "server/metrics.h"
#include "server/route.h"
#include "tasks/embed/embedding_model.h"

namespace wick::server::tei {

/// In seconds.
struct Timings {
  double total = 0;
  double tokenization = 0;
  double queue = 0;
  double inference = 0;
};

/// TEI's te_* metrics.
class RequestMetrics {
 public:
  RequestMetrics(Metrics& metrics, const EmbeddingModel::Info& model,
                 std::int64_t max_batch_tokens);

  void received(std::int64_t inputs);
  void succeeded(std::int64_t inputs, const Timings& timings);
  void failed(const ApiError& error);
  void batched(std::span<const EmbeddingModel::Input> batch);

 private:
  /// TEI counts both requests and their inputs, under different prefixes.
  struct Durations {
    Durations(Metrics& metrics, const std::string& prefix);
    void observe(const Timings& timings);

    Histogram& total;
    Histogram& tokenization;
    Histogram& queue;
    Histogram& inference;
  };

  Metrics& metrics_;
  const std::string input_prefix_;
  Counter& inputs_;
  Counter& answered_inputs_;
  Durations request_durations_;
  Durations input_durations_;
  Histogram& input_length_;
  Histogram& batch_size_;
  Histogram& batch_tokens_;
};

}  // namespace wick::server::tei

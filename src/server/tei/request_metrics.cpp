#include "server/tei/request_metrics.h"

#include <cctype>

#include "core/fail.h"
#include "server/tei/errors.h"

namespace wick::server::tei {
namespace {

std::string method_label(std::int64_t inputs) {
  return inputs == 1 ? R"(method="single")" : R"(method="batch")";
}

}  // namespace

RequestMetrics::Durations::Durations(Metrics& metrics, const std::string& prefix)
    : total(metrics.histogram(prefix + "_duration", "Seconds in all", Histogram::durations())),
      tokenization(metrics.histogram(prefix + "_tokenization_duration", "Seconds to tokenize",
                                     Histogram::durations())),
      queue(metrics.histogram(prefix + "_queue_duration", "Seconds before the first batch",
                              Histogram::durations())),
      inference(metrics.histogram(prefix + "_inference_duration", "Seconds in batches",
                                  Histogram::durations())) {}

void RequestMetrics::Durations::observe(const Timings& timings) {
  total.observe(timings.total);
  tokenization.observe(timings.tokenization);
  queue.observe(timings.queue);
  inference.observe(timings.inference);
}

RequestMetrics::RequestMetrics(Metrics& metrics, const EmbeddingModel::Info& model,
                               std::int64_t max_batch_tokens)
    : metrics_(metrics),
      input_prefix_(model.kind == EmbeddingModel::Kind::embedder ? "te_embed" : "te_predict"),
      inputs_(metrics.counter(input_prefix_ + "_count", "Inputs received")),
      answered_inputs_(metrics.counter(input_prefix_ + "_success", "Inputs answered")),
      request_durations_(metrics, "te_request"),
      input_durations_(metrics, input_prefix_),
      input_length_(metrics.histogram("te_request_input_length", "Tokens in an input",
                                      Histogram::powers_of_two(max_batch_tokens))),
      batch_size_(metrics.histogram("te_batch_next_size", "Inputs in a batch",
                                    Histogram::powers_of_two(max_batch_tokens))),
      batch_tokens_(metrics.histogram("te_batch_next_tokens", "Tokens in a batch",
                                      Histogram::powers_of_two(max_batch_tokens))) {}

void RequestMetrics::received(std::int64_t inputs) {
  ++metrics_.counter("te_request_count", "Requests received", method_label(inputs));
  inputs_ += inputs;
}

void RequestMetrics::succeeded(std::int64_t inputs, const Timings& timings) {
  ++metrics_.counter("te_request_success", "Requests answered", method_label(inputs));
  answered_inputs_ += inputs;
  request_durations_.observe(timings);
  for (std::int64_t i = 0; i < inputs; ++i) input_durations_.observe(timings);
}

void RequestMetrics::failed(const ApiError& error) {
  std::string type = error_type(error);
  type[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(type[0])));
  ++metrics_.counter("te_request_failure", "Requests refused or failed",
                     fmt::format(R"(err="{}")", type));
}

void RequestMetrics::batched(std::span<const EmbeddingModel::Input> batch) {
  double tokens = 0;
  for (const EmbeddingModel::Input& input : batch) {
    const auto length = static_cast<double>(input.tokens.ids.size());
    input_length_.observe(length);
    tokens += length;
  }
  batch_size_.observe(static_cast<double>(batch.size()));
  batch_tokens_.observe(tokens);
}

}  // namespace wick::server::tei

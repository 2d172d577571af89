#pragma once

#include <memory>

#include "server/tei/batcher.h"
#include "server/tei/large_answers.h"
#include "server/tei/request_metrics.h"
#include "server/tei/settings.h"
#include "server/tei/task.h"
#include "server/workers.h"

namespace wick::server::tei {

/// Takes a request through its stages: workers tokenize, the batcher runs the model, and a worker
/// words the answer. No stage waits for another.
class Pipeline {
 public:
  using Refuse = HttpResponse (*)(const ApiError&);

  /// The workers have to stop before this is destroyed.
  Pipeline(EmbeddingModel& model, ServedModel served, const Settings& settings, Workers& workers,
           Metrics& metrics);

  void handle(Planner plan, Refuse refuse, const HttpRequest& request,
              const std::shared_ptr<Exchange>& exchange);
  bool healthy() const { return batcher_.healthy(); }

 private:
  struct Call;
  using CallPtr = std::shared_ptr<Call>;

  /// Runs a stage, unless the call has ended. What it throws ends the call.
  template <typename Stage>
  void advance(Call& call, Stage stage);

  void admit(Call& call) const;
  void tokenize(const CallPtr& call);
  void enqueue(const CallPtr& call);
  void answer(Call& call, Batcher::Result result);

  const EmbeddingModel& model_;
  const ServedModel served_;
  const std::int64_t slot_count_;
  const Budget slots_;
  const LargeAnswers large_answers_;
  Workers& workers_;
  RequestMetrics metrics_;
  Batcher batcher_;
};

}  // namespace wick::server::tei

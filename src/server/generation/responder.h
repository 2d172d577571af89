#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/generation/reply_options.h"
#include "server/generation/served_model.h"
#include "server/route.h"
#include "tasks/generate/generation_service.h"

namespace wick::server {

/// In tokens. Each prompt counts once, and `cached` is a part of that.
struct Usage {
  std::int64_t prompt = 0, cached = 0, generated = 0;
};

/// Runs one request's jobs for as long as its client stays. A subclass words what they yield.
class Responder : public std::enable_shared_from_this<Responder> {
 public:
  virtual ~Responder() = default;

  /// Submits the jobs, or throws a refusal. From here on, they keep this alive.
  void start();

 protected:
  Responder(std::shared_ptr<Exchange> exchange, std::shared_ptr<const ServedModel> model,
            ReplyOptions options);

  /// The jobs of one prompt are added one after another. Gives the job until the next is added.
  GenerationService::Job& add_job(std::vector<TokenId> prompt);

  Exchange& exchange() const { return *exchange_; }
  const ServedModel& model() const { return *model_; }
  const ReplyOptions& options() const { return options_; }
  const Usage& usage() const { return usage_; }
  bool is_streamed() const { return options_.stream.enabled; }
  /// Of what answers: the model, or an adapter.
  const std::string& model_name() const;

 private:
  // These are called on the service's thread, after a stream has been begun.

  /// Returns false once that job's reply is whole, which its parser may know before the service.
  virtual bool write_token(std::size_t index, const GenerationService::Delta& delta) = 0;
  /// Ends the response. All of the jobs have been cancelled.
  virtual void write_failure(const ApiError& error) = 0;

  bool receive(std::size_t index, const GenerationService::Delta& delta);

  std::shared_ptr<Exchange> exchange_;
  std::shared_ptr<const ServedModel> model_;
  ReplyOptions options_;
  std::vector<GenerationService::Job> jobs_;
  /// Holds back a first token that comes before `start` has ended.
  std::mutex starting_;
  GenerationService::Cancel cancel_;

  // Once the jobs are submitted, only the service's thread touches these.

  /// For each job, whether its next token is to tell how much of a prompt was cached.
  std::vector<bool> reports_cache_;
  bool has_failed_ = false;
  Usage usage_;
};

}  // namespace wick::server

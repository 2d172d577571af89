#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/hosted_model.h"
#include "server/responses/store.h"
#include "server/server.h"
#include "server/tei/settings.h"
#include "tasks/generate/generation_service.h"
#include "wick/server.h"

namespace wick {
class EmbeddingModel;
class SpeechModel;
}  // namespace wick

namespace wick::server {

inline constexpr std::int64_t kMaxRequestCount = 1'000'000;
inline constexpr int kMaxWorkers = 1024;
inline constexpr std::int64_t kMaxDrainSeconds = 86'400;

/// A server with the routes that suit its models: what `wick serve` and wick::Server share.
class ModelServer {
 public:
  /// Checks the options and takes the port, which can thus come before a long download.
  explicit ModelServer(ServeOptions options);
  ~ModelServer() { stop(); }
  ModelServer(const ModelServer&) = delete;
  ModelServer& operator=(const ModelServer&) = delete;

  const std::string& url() const { return url_; }
  bool is_loopback() const { return server_.is_loopback(); }
  /// What the options say, for a model that clients know by that id.
  tei::Settings settings(const std::string& model_id) const;
  GenerationService::Options service_options() const;

  // A model is kept until `stop`. All have different names.

  /// The service has been started, and is stopped with the server.
  void add(std::shared_ptr<GenerationService> service, tei::Settings settings);
  void add(std::shared_ptr<EmbeddingModel> model, const tei::Settings& settings);
  void add(std::shared_ptr<SpeechModel> model, const tei::Settings& settings);
  /// Call this once, when the last has been added.
  void start();
  const std::vector<HostedModel>& models() const { return hosted_; }
  /// The chat page is there if a model generates text.
  bool has_page() const { return !services_.empty(); }

  // As in wick::Server.
  void wait();
  void stop();

 private:
  const ServeOptions options_;
  Server server_;
  const std::string url_;
  /// By their names.
  std::map<std::string, std::shared_ptr<GenerationService>> services_;
  std::vector<std::shared_ptr<void>> other_models_;
  std::vector<HostedModel> hosted_;
  const std::shared_ptr<responses::Store> responses_ = std::make_shared<responses::Store>();

  std::once_flag stopping_;
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool has_stopped_ = false;
};

}  // namespace wick::server

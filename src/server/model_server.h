#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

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

/// A server with the routes that suit one model: what `wick serve` and wick::Server share.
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

  // One of these is called, once. The model is kept until `stop`.

  /// The service has been started, and is stopped with the server.
  void start(std::shared_ptr<GenerationService> service, tei::Settings settings);
  void start(std::shared_ptr<EmbeddingModel> model, const tei::Settings& settings);
  void start(std::shared_ptr<SpeechModel> model, const tei::Settings& settings);

  /// What a started server has to say of a model.
  struct Summary {
    std::string name;
    /// The most tokens that it reads.
    std::int64_t context = 0;
    /// The paths that put it to work.
    std::vector<std::string> paths;
  };
  const Summary& summary() const { return summary_; }

  // As in wick::Server.
  void wait();
  void stop();

 private:
  void open(std::vector<Route> routes, const tei::Settings& settings, std::int64_t context);

  const ServeOptions options_;
  Server server_;
  const std::string url_;
  /// At most one of these is set.
  std::shared_ptr<GenerationService> service_;
  std::shared_ptr<void> model_;
  Summary summary_;

  std::once_flag stopping_;
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool has_stopped_ = false;
};

}  // namespace wick::server

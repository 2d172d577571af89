#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wick/export.h"
#include "wick/generator.h"

// `wick serve` as a library: wick::server in CMake, and wick-server in pkg-config.
namespace wick {

/// A request that has ended, without its headers and body, which hold keys and prompts. Its texts
/// are visible ASCII.
struct ServedRequest {
  std::string client;
  std::string method;
  std::string path;
  /// 0 if no response was begun.
  int status = 0;
  /// Whether all of the response was sent.
  bool complete = false;
  double seconds = 0;
  /// Whether it is one that machines send all day, such as a health check.
  bool is_routine = false;
};

/// The flags of `wick serve`, with their defaults.
struct ServeOptions {
  /// "0.0.0.0" or "::" is everywhere.
  std::string host = "127.0.0.1";
  /// 0 takes any free one.
  std::uint16_t port = 3000;
  /// What answers call the model. Unless given, its hub id, or the last name of its path.
  std::string model_name;
  /// Requests have to send it as a bearer token. An empty one is refused.
  std::optional<std::string> api_key;
  /// The sites whose pages may call the server, such as "https://example.com", or "*".
  std::vector<std::string> cors_origins;
  /// More names to answer to in a Host header, or "*".
  std::vector<std::string> allowed_hosts;
  /// How long running requests get once the server is told to stop.
  std::chrono::seconds drain_timeout{30};
  /// The most bytes in a body. Unless given, 2 MB.
  std::optional<std::size_t> payload_limit;
  /// The most replies that run and wait together, and the most in one request.
  std::int64_t max_concurrent_requests = 512;
  std::int64_t max_client_batch_size = 32;
  /// The most replies, and the most tokens, in a step. Unless given, what suits the memory.
  std::optional<std::int64_t> max_batch_requests;
  std::optional<std::int64_t> max_batch_tokens;
  /// Threads that parse and tokenize. 0 means one for each core.
  int workers = 0;
  /// The length, sampling settings and stop strings of requests that do not give their own.
  GenerateOptions defaults;
  /// Called on a thread of its own, so that a slow log holds up no client. It must not stop the
  /// server.
  std::function<void(const ServedRequest&)> on_request;
};

namespace server {
class ModelServer;
}

/// Answers OpenAI's API in the background, for as long as it lives. Until it has stopped, the
/// Generator takes no other calls.
class WICK_API Server {
 public:
  /// Returns once it answers. Throws if the port is taken.
  explicit Server(Generator& generator, const ServeOptions& options = {});
  ~Server();
  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;

  /// As in http://127.0.0.1:3000.
  std::string url() const;
  /// Returns once another thread has stopped it.
  void wait() const;
  /// Takes no more requests, waits for the running ones, and frees the port. Any thread may call
  /// this, any number of times, but no signal handler.
  void stop();

 private:
  std::unique_ptr<server::ModelServer> server_;
};

/// Serves until the process ends.
inline void serve(Generator& generator, const ServeOptions& options = {}) {
  Server(generator, options).wait();
}

}  // namespace wick

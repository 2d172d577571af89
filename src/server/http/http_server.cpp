#include "server/http/http_server.h"

#include <algorithm>
#include <atomic>
#include <boost/asio/post.hpp>
#include <thread>
#include <unordered_set>
#include <vector>

#include "core/fail.h"
#include "server/http/connection.h"

#ifndef _WIN32
#include <sys/resource.h>
#endif

namespace wick::server {
namespace {

/// Raises the limit on open files as far as is needed and allowed, and says how many connections
/// fit under it.
std::size_t make_room_for(std::size_t connections) {
#ifndef _WIN32
  constexpr rlim_t kOtherFiles = 128;
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return connections;
  const rlimit raised{std::clamp<rlim_t>(connections + kOtherFiles, files.rlim_cur, files.rlim_max),
                      files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return std::min<rlim_t>(connections, files.rlim_cur - std::min(kOtherFiles, files.rlim_cur / 2));
#else
  return connections;
#endif
}

/// Of a name's addresses, IPv4's is the one that every client tries.
Tcp::endpoint resolve(const Executor& executor, const std::string& host, std::uint16_t port) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::string name = bracketed ? host.substr(1, host.size() - 2) : host;
  ErrorCode error;
  const auto entries = boost::asio::ip::basic_resolver<Tcp, Executor>(executor).resolve(
      name, std::to_string(port), Tcp::resolver::numeric_service, error);
  if (error || entries.empty()) fail("cannot listen on {}: {}", quote(host), error.message());
  for (const auto& entry : entries) {
    if (entry.endpoint().address().is_v4()) return entry.endpoint();
  }
  return entries.begin()->endpoint();
}

std::string authority(const Tcp::endpoint& endpoint) {
  const std::string address = endpoint.address().to_string();
  return endpoint.address().is_v6() ? fmt::format("[{}]:{}", address, endpoint.port())
                                    : fmt::format("{}:{}", address, endpoint.port());
}

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const std::string& host, std::uint16_t port, const HttpLimits& limits)
      : context_{.limits = limits,
                 .bodies = Budget(std::max(limits.held_body_bytes, limits.body_bytes)),
                 .on_close = [this](const auto& connection) { forget(connection); }},
        max_connections_(make_room_for(limits.connections)) {
    listen(resolve(io_.get_executor(), host, port));
  }

  const Tcp::endpoint& endpoint() const { return endpoint_; }
  std::size_t open_connections() const { return open_connections_; }

  void start(HttpHandler& handler) {
    context_.handler = &handler;
    await_client();
    thread_ = std::thread([this] { run(); });
  }

  std::size_t drain(HttpLimits::Duration deadline) {
    if (!thread_.joinable()) return 0;
    boost::asio::post(io_, [this, deadline] { begin_draining(deadline); });
    thread_.join();
    return cut_off_;
  }

 private:
  /// How long accepting rests when it has failed, or there is no room.
  static constexpr std::chrono::milliseconds kPause{50};
  /// How long a connection may be silent before it has to make way.
  static constexpr std::chrono::milliseconds kGrace{250};
  static constexpr int kAcceptsPerTurn = 64;

  void listen(const Tcp::endpoint& endpoint) {
    ErrorCode error;
    acceptor_.open(endpoint.protocol(), error);
#ifndef _WIN32
    // A restart need not wait for the last run's connections to fade.
    if (!error) acceptor_.set_option(Socket::reuse_address(true), error);
#endif
    if (!error) acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(Socket::max_listen_connections, error);
    if (!error) acceptor_.non_blocking(true, error);
    if (!error) endpoint_ = acceptor_.local_endpoint(error);
    if (error) {
      fail("cannot listen on {}: {}; choose another --host or --port", authority(endpoint),
           error.message());
    }
  }

  /// Returns once it has drained, because nothing is then left to wait for.
  void run() {
    while (!io_.stopped()) {
      try {
        io_.run();
      } catch (const std::exception& error) {
        warn("the network thread goes on after a failure: {}", error.what());
        if (acceptor_.is_open()) pause();
      }
    }
  }

  void await_client() {
    acceptor_.async_wait(Socket::wait_read, [this](ErrorCode) {
      if (acceptor_.is_open()) accept();
    });
  }

  void accept() {
    if (connections_.size() >= max_connections_ && !evict()) return pause();
    for (int i = 0; i < kAcceptsPerTurn && connections_.size() < max_connections_; ++i) {
      Socket socket(io_);
      ErrorCode error;
      acceptor_.accept(socket, error);
      if (error == boost::asio::error::would_block) break;
      if (error) {
        // Out of files, most likely. The client stays in the queue, so trying at once would spin.
        if (i == 0 && error == boost::asio::error::no_descriptors && evict()) break;
        return pause();
      }
      const auto connection = std::make_shared<Connection>(std::move(socket), context_);
      connections_.insert(connection);
      open_connections_ = connections_.size();
      connection->start();
    }
    await_client();
  }

  void pause() {
    timer_.expires_after(kPause);
    timer_.async_wait([this](ErrorCode error) {
      if (!error && acceptor_.is_open()) await_client();
    });
  }

  /// Closes the connection that has kept the server waiting longest, if any has.
  bool evict() {
    Connection* slowest = nullptr;
    NetworkClock::time_point earliest = NetworkClock::now() - kGrace;
    for (const auto& connection : connections_) {
      if (const auto since = connection->waiting_since(); since && *since < earliest) {
        earliest = *since;
        slowest = connection.get();
      }
    }
    if (slowest != nullptr) slowest->close();
    return slowest != nullptr;
  }

  void forget(const std::shared_ptr<Connection>& connection) {
    connections_.erase(connection);
    open_connections_ = connections_.size();
    if (connections_.empty() && !acceptor_.is_open()) timer_.cancel();
  }

  void begin_draining(HttpLimits::Duration deadline) {
    ErrorCode ignored;
    acceptor_.close(ignored);
    timer_.expires_after(deadline);
    if (connections_.empty()) return;
    for (const auto& connection : connections_) connection->drain();
    timer_.async_wait([this](ErrorCode) {
      for (const auto& connection : std::vector(connections_.begin(), connections_.end())) {
        if (connection->has_request()) ++cut_off_;
        connection->close();
      }
    });
  }

  Connection::Context context_;
  const std::size_t max_connections_;
  boost::asio::io_context io_;
  boost::asio::basic_socket_acceptor<Tcp, Executor> acceptor_{io_};
  Tcp::endpoint endpoint_;
  /// Ends a pause or, while draining, the wait.
  Timer timer_{io_};
  std::unordered_set<std::shared_ptr<Connection>> connections_;
  std::atomic<std::size_t> open_connections_ = 0;
  std::size_t cut_off_ = 0;
  std::thread thread_;
};

HttpServer::HttpServer(const std::string& host, std::uint16_t port, const HttpLimits& limits)
    : listener_(std::make_unique<Listener>(host, port, limits)) {}

HttpServer::~HttpServer() { drain({}); }

std::uint16_t HttpServer::port() const { return listener_->endpoint().port(); }

std::string HttpServer::url() const { return "http://" + authority(listener_->endpoint()); }

bool HttpServer::is_loopback() const {
  namespace ip = boost::asio::ip;
  const ip::address address = listener_->endpoint().address();
  return address.is_v6() && address.to_v6().is_v4_mapped()
             ? ip::make_address_v4(ip::v4_mapped, address.to_v6()).is_loopback()
             : address.is_loopback();
}

std::size_t HttpServer::open_connections() const { return listener_->open_connections(); }

void HttpServer::start(HttpHandler& handler) { listener_->start(handler); }

std::size_t HttpServer::drain(HttpLimits::Duration deadline) { return listener_->drain(deadline); }

}  // namespace wick::server

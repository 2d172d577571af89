#pragma once

#include <array>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/http/outbox.h"
#include "server/http/request_reader.h"
#include "server/http/response_writer.h"

namespace wick::server {

// With the executor named, these compile and run faster than Asio's type-erased defaults.
using Executor = boost::asio::io_context::executor_type;
using Tcp = boost::asio::ip::tcp;
using Socket = boost::asio::basic_stream_socket<Tcp, Executor>;
using NetworkClock = std::chrono::steady_clock;
using Timer = boost::asio::basic_waitable_timer<NetworkClock,
                                                boost::asio::wait_traits<NetworkClock>, Executor>;
using ErrorCode = boost::system::error_code;

/// One client's requests, one after the other. It lives on the network thread, and keeps a read
/// pending even while it answers, which is how it learns at once that the client has gone.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  struct Context {
    HttpLimits limits;
    Budget bodies;
    HttpHandler* handler = nullptr;
    std::function<void(const std::shared_ptr<Connection>&)> on_close;
  };

  Connection(Socket socket, const Context& context);

  void start();
  /// Closes as soon as no request is under way.
  void drain();
  void close();

  bool has_request() const { return request_.has_value(); }
  /// Since when it has waited for its client to send, unless it is the server's turn.
  std::optional<NetworkClock::time_point> waiting_since() const;

 private:
  enum class Phase : std::uint8_t { idle, head, body, answering, lingering, closed };

  struct Request {
    explicit Request(const Context& context) : reader(context.limits, context.bodies) {}

    RequestReader reader;
    ResponseWriter writer;
    /// Null if the connection answers by itself.
    std::shared_ptr<Outbox> outbox;
    /// As in HttpResponse.
    std::string filler;
    /// Where such a request ends is in doubt, so no other follows it.
    bool refused = false;
  };

  /// A completion handler that keeps the connection alive, and closes it if `step` throws.
  template <typename Step>
  auto guarded(Step step);

  void await_request();
  void receive();
  void parse();
  void parse_request();
  void invite_body();
  void dispatch();

  void answer(HttpResponse response);
  void refuse(int status, const std::string& message);
  void begin_response(const HttpResponse& head, std::optional<std::size_t> length);
  void collect();
  void send();
  void finish_response();
  void end_request(bool complete);

  void set_deadline(NetworkClock::time_point deadline);
  void expire();

  const Context& context_;
  Socket socket_;
  Timer timer_;
  std::string client_;
  Phase phase_ = Phase::idle;
  /// When the connection fell idle, or else when the request began.
  NetworkClock::time_point since_;
  std::optional<Request> request_;
  bool receiving_ = false;
  bool draining_ = false;
  /// Received, and not yet parsed.
  std::string input_;
  std::array<char, std::size_t{16} << 10> buffer_;
};

}  // namespace wick::server

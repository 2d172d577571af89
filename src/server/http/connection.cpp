#include "server/http/connection.h"

#include <boost/asio/post.hpp>
#include <utility>

#include "core/fail.h"

namespace wick::server {
namespace {

constexpr NetworkClock::time_point kNever = NetworkClock::time_point::max();

}  // namespace

template <typename Step>
auto Connection::guarded(Step step) {
  return [self = shared_from_this(), step](auto... results) {
    if (self->phase_ == Phase::closed) return;
    try {
      step(results...);
    } catch (const std::exception& error) {
      warn("closing a connection after a failure: {}", error.what());
      self->close();
    }
  };
}

Connection::Connection(Socket socket, const Context& context)
    : context_(context), socket_(std::move(socket)), timer_(socket_.get_executor()) {}

void Connection::start() {
  // If these fail, the client has gone, as the first read will find.
  ErrorCode ignored;
  socket_.set_option(Tcp::no_delay(true), ignored);
  socket_.non_blocking(true, ignored);
  client_ = socket_.remote_endpoint(ignored).address().to_string();
  await_request();
}

void Connection::drain() {
  draining_ = true;
  // A request may have arrived that is not read yet.
  boost::asio::post(socket_.get_executor(), guarded([this] {
                      ErrorCode ignored;
                      if (phase_ == Phase::idle && socket_.available(ignored) == 0) close();
                    }));
}

void Connection::close() {
  if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
  const auto self = shared_from_this();
  ErrorCode ignored;
  socket_.close(ignored);
  timer_.cancel();
  context_.on_close(self);
  if (request_) end_request(false);
}

std::optional<NetworkClock::time_point> Connection::waiting_since() const {
  return phase_ == Phase::answering ? std::nullopt : std::optional(since_);
}

void Connection::await_request() {
  phase_ = Phase::idle;
  since_ = NetworkClock::now();
  set_deadline(since_ + context_.limits.idle);
  parse();
  receive();
}

void Connection::receive() {
  // Requests that are sent ahead of their turn wait in the kernel.
  const bool full = phase_ == Phase::answering && input_.size() > context_.limits.head_bytes;
  if (receiving_ || full || phase_ == Phase::closed) return;
  receiving_ = true;
  socket_.async_read_some(boost::asio::buffer(buffer_),
                          guarded([this](ErrorCode error, std::size_t bytes) {
                            receiving_ = false;
                            if (error) return close();
                            if (phase_ != Phase::lingering) input_.append(buffer_.data(), bytes);
                            parse();
                            receive();
                          }));
}

void Connection::parse() {
  if (phase_ == Phase::idle) {
    // Some clients end a body with a line break that its length does not count.
    input_.erase(0, input_.find_first_not_of("\r\n"));
    if (input_.empty()) return;
    phase_ = Phase::head;
    since_ = NetworkClock::now();
    request_.emplace(context_);
  }
  if (phase_ != Phase::head && phase_ != Phase::body) return;
  try {
    parse_request();
  } catch (const RequestReader::Fault& fault) {
    refuse(fault.status, fault.message);
  }
}

void Connection::parse_request() {
  RequestReader& reader = request_->reader;
  const bool head_arrived = phase_ == Phase::head && reader.read_head(input_);
  if (head_arrived) {
    if (auto response = context_.handler->screen(reader.head()))
      return answer(std::move(*response));
    if (const auto bytes = context_.handler->body_limit(reader.head())) reader.limit_body(*bytes);
    phase_ = Phase::body;
  }
  if (phase_ == Phase::body && reader.read_body(input_)) return dispatch();

  const HttpLimits& limits = context_.limits;
  const std::chrono::seconds earned(reader.bytes_read() / limits.slowest_bytes_per_second);
  set_deadline(since_ + limits.receive + earned);
  if (head_arrived && reader.expects_continue()) invite_body();
}

void Connection::invite_body() {
  // This fits at once, unless the client has left earlier responses unread.
  constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
  ErrorCode ignored;
  const boost::asio::const_buffer bytes(kContinue.data(), kContinue.size());
  if (socket_.write_some(bytes, ignored) != kContinue.size()) close();
}

void Connection::dispatch() {
  phase_ = Phase::answering;
  set_deadline(kNever);
  // Only the network thread may own the connection, so only it turns this pointer into an owner.
  const auto wake = [weak = weak_from_this(), executor = socket_.get_executor()] {
    boost::asio::post(executor, [weak] {
      if (const auto self = weak.lock()) self->guarded([&self] { self->collect(); })();
    });
  };
  RequestReader& reader = request_->reader;
  request_->outbox = std::make_shared<Outbox>(context_.limits.backlog_bytes, wake);
  context_.handler->handle(reader.take_request(),
                           Outbox::open(request_->outbox, reader.take_body_share()));
}

void Connection::answer(HttpResponse response) {
  phase_ = Phase::answering;
  begin_response(response, response.body.size());
  request_->writer.add(std::move(response.body), true);
  send();
}

void Connection::refuse(int status, const std::string& message) {
  request_->refused = true;
  answer(context_.handler->refuse(request_->reader.head(), status, message));
}

void Connection::begin_response(const HttpResponse& head, std::optional<std::size_t> length) {
  const RequestReader& reader = request_->reader;
  request_->filler = head.filler;
  request_->writer.begin(head, length,
                         {.omits_body = reader.head().method == "HEAD",
                          .may_chunk = reader.is_http_1_1(),
                          .keep_alive = reader.keeps_alive() && !request_->refused && !draining_,
                          .headers = context_.handler->common_headers(reader.head())});
}

/// Sends what the outbox holds. What arrives during a write waits there, and leaves as one piece.
void Connection::collect() {
  using State = Outbox::State;
  if (!request_ || !request_->outbox) return;
  ResponseWriter& writer = request_->writer;
  if (request_->outbox->state() == State::overrun) return close();
  if (writer.has_unsent()) return;

  auto [head, body, state] = request_->outbox->take();
  const bool complete = state == State::complete;
  if (head) begin_response(*head, complete ? std::optional(body.size()) : std::nullopt);
  if (writer.status() != 0) writer.add(std::move(body), complete);

  if (writer.has_unsent()) return send();
  if (complete) return finish_response();
  if (state != State::abandoned) return;
  // A stream without its last chunk shows the client that it was cut short.
  if (writer.status() != 0) return close();
  refuse(500, "the request was dropped without an answer");
}

void Connection::send() {
  set_deadline(NetworkClock::now() + context_.limits.send);
  const auto parts = request_->writer.unsent();
  std::array<boost::asio::const_buffer, parts.size()> buffers;
  for (std::size_t i = 0; i < parts.size(); ++i) buffers[i] = {parts[i].data(), parts[i].size()};
  socket_.async_write_some(buffers, guarded([this](ErrorCode error, std::size_t bytes) {
                             if (error) return close();
                             ResponseWriter& writer = request_->writer;
                             writer.mark_sent(bytes);
                             if (writer.has_unsent()) return send();
                             if (writer.has_ended()) return finish_response();
                             set_deadline(request_->filler.empty()
                                              ? kNever
                                              : NetworkClock::now() + context_.limits.silence);
                             collect();
                           }));
}

void Connection::finish_response() {
  const bool keep_alive = request_->writer.keeps_alive() && !draining_;
  const bool more_may_come = !request_->reader.is_whole() || request_->refused || !input_.empty();
  end_request(true);
  if (keep_alive) return await_request();
  if (!more_may_come) return close();

  // Closing with input unread sends a reset, which would destroy the response on its way.
  phase_ = Phase::lingering;
  input_.clear();
  ErrorCode ignored;
  socket_.shutdown(Socket::shutdown_send, ignored);
  set_deadline(NetworkClock::now() + context_.limits.linger);
  receive();
}

void Connection::end_request(bool complete) {
  if (request_->outbox) request_->outbox->close(complete);
  const std::chrono::duration<double> elapsed = NetworkClock::now() - since_;
  context_.handler->record(request_->reader.head(),
                           {client_, request_->writer.status(), complete, elapsed.count()});
  // An unfinished write still points into the response.
  if (complete) request_.reset();
}

void Connection::set_deadline(NetworkClock::time_point deadline) {
  timer_.expires_at(deadline);
  if (deadline == kNever) return;
  timer_.async_wait(guarded([this](ErrorCode error) {
    // The deadline may have moved after this call was queued.
    if (!error && timer_.expiry() <= NetworkClock::now()) expire();
  }));
}

void Connection::expire() {
  if (phase_ == Phase::head || phase_ == Phase::body) {
    return refuse(408, "the request arrived too slowly");
  }
  const bool is_silent = phase_ == Phase::answering && !request_->writer.has_unsent();
  if (!is_silent) return close();
  request_->writer.add(request_->filler, /*is_last=*/false);
  send();
}

}  // namespace wick::server

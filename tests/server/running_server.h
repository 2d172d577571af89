#pragma once

#include <future>
#include <string>
#include <vector>

#include "server/client.h"
#include "server/server.h"

namespace wick::test {

/// Has a server answer for as long as this lives.
class RunningServer {
 public:
  RunningServer(server::Server& server, std::vector<server::Route> routes)
      : port_(static_cast<std::uint16_t>(
            std::stoi(server.url().substr(server.url().rfind(':') + 1)))),
        server_(server) {
    server.start(std::move(routes));
  }
  ~RunningServer() { server_.stop(std::chrono::seconds(30)); }

  std::uint16_t port() const { return port_; }
  Reply ask(std::string_view request) const { return Client(port_).ask(request); }

  /// `series` is a name with any labels. NaN if there is none.
  double metric(const std::string& series) const {
    const std::string text = ask(get("/metrics")).body;
    const std::size_t line = text.find("\n" + series + " ");
    return std::stod(line == std::string::npos ? "nan" : text.substr(line + series.size() + 2));
  }

 private:
  std::uint16_t port_;
  server::Server& server_;
};

}  // namespace wick::test

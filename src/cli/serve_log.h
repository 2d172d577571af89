#pragma once

#include <cstdint>
#include <string_view>

#include "wick/server.h"

namespace wick::cli {

enum class LogLevel : std::uint8_t { quiet, requests, all_requests };

/// The server's lines on stderr, as text or as one JSON object each.
class ServeLog {
 public:
  ServeLog(LogLevel level, bool json) : level_(level), json_(json) {}

  void note(std::string_view message) const;
  void warning(std::string_view message) const;
  void request(const ServedRequest& entry) const;

 private:
  LogLevel level_;
  bool json_;
};

}  // namespace wick::cli

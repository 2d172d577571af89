#include "runtime/link.h"

#include <cstring>

namespace wick {
namespace {

/// A message is its body's size, its kind, and its body.
constexpr std::size_t kSizeBytes = sizeof(std::uint32_t);
constexpr std::size_t kHeadBytes = kSizeBytes + 1;

}  // namespace

bool Link::send(Kind kind, std::string_view body) const {
  const auto size = static_cast<std::uint32_t>(body.size());
  std::string message(kHeadBytes, static_cast<char>(kind));
  std::memcpy(message.data(), &size, kSizeBytes);
  return socket_.write(message.append(body));
}

std::optional<Link::Message> Link::poll(std::uint32_t max_bytes) {
  while (!is_broken_) {
    std::uint32_t size = 0;
    if (arrived_.size() >= kHeadBytes) std::memcpy(&size, arrived_.data(), kSizeBytes);
    if (size <= max_bytes && arrived_.size() >= kHeadBytes + size) {
      Message message{static_cast<Kind>(arrived_[kSizeBytes]), arrived_.substr(kHeadBytes, size)};
      arrived_.erase(0, kHeadBytes + size);
      return message;
    }
    const std::size_t before = arrived_.size();
    is_broken_ = size > max_bytes || !socket_.read(arrived_);
    if (arrived_.size() == before) break;
  }
  return std::nullopt;
}

}  // namespace wick

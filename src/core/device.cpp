#include "wick/device.h"

#include <charconv>
#include <vector>

#include "core/backend.h"
#include "core/tensor_impl.h"

// Devices are opened in runtime/, the one folder that knows every backend.
namespace wick {

bool Device::is_cpu() const { return backend_->is_host(); }
std::string Device::name() const { return backend_->name(); }
void Device::synchronize() const { backend_->synchronize(); }

std::string Backend::type() const {
  const std::string whole = name();
  return whole.substr(0, whole.find(':'));
}

std::optional<int> Backend::index() const {
  const std::string whole = name();
  const std::size_t colon = whole.find(':');
  if (colon == std::string::npos) return std::nullopt;
  int number = 0;
  const auto parsed = std::from_chars(&whole[colon + 1], whole.data() + whole.size(), number);
  return parsed.ec == std::errc() ? std::optional(number) : std::nullopt;
}

PendingDownload Backend::download_later(const void* source, std::int64_t bytes) {
  std::vector<std::byte> saved(bytes);
  download(source, saved.data(), bytes);
  return [saved = std::move(saved)] { return std::span(saved); };
}

std::int64_t Backend::expert_bytes(const Tensor& experts) const {
  return byte_size({experts.size(-2), experts.size(-1)}, experts.dtype());
}

}  // namespace wick

#include "backends/cuda/kernel.h"

#include <algorithm>
#include <cctype>

namespace wick::cuda {
namespace {

/// The largest number that stands right before `label` in a log, or 0.
int largest_before(const std::string& log, std::string_view label) {
  int largest = 0;
  for (auto end = log.find(label); end != std::string::npos; end = log.find(label, end + 1)) {
    std::size_t start = end;
    while (start > 0 && std::isdigit(static_cast<unsigned char>(log[start - 1])) != 0) --start;
    if (start < end) largest = std::max(largest, std::stoi(log.substr(start, end - start)));
  }
  return largest;
}

}  // namespace

std::string Kernel::symbol() const {
  std::string name = "wick_" + std::string(file);
  std::ranges::replace(name, '/', '_');
  return name;
}

int KernelImage::registers() const { return largest_before(log, " registers"); }
int KernelImage::static_shared_bytes() const { return largest_before(log, " bytes smem"); }
int KernelImage::spilled_bytes() const { return largest_before(log, " bytes spill stores"); }

}  // namespace wick::cuda

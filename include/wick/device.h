#pragma once

#include <string>
#include <string_view>

#include "wick/export.h"

namespace wick {

class Backend;

/// Where a tensor lives and its ops run. A device is opened once and stays open.
class WICK_API Device {
 public:
  static Device cpu();
  /// Throws, with the cause and its remedy, if that GPU cannot be used.
  static Device cuda(int index = 0);
  /// "cpu", "cuda", "cuda:N", or "auto": the first GPU if it can be used, else the CPU.
  static Device open(std::string_view name);

  bool is_cpu() const;
  /// "cpu" or "cuda:N".
  std::string name() const;
  /// Waits for all work queued on the device.
  void synchronize() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend class Backend;
  explicit Device(Backend& backend) : backend_(&backend) {}

  Backend* backend_;
};

/// Sets how many threads CPU ops use. 0, the default, means every core the process may use.
WICK_API void set_num_threads(int count);
WICK_API int get_num_threads();

}  // namespace wick

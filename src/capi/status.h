#pragma once

#include <exception>

#include "wick/c_api.h"

namespace wick::capi {

void set_last_error(const char* message) noexcept;

/// Runs body(failure), and lets no exception out. `failure` is the status to return if the body
/// throws: it starts as WICK_INVALID_ARGUMENT, and the body changes it as it goes.
template <typename Body>
wick_status guarded(const Body& body) noexcept {
  wick_status failure = WICK_INVALID_ARGUMENT;
  try {
    body(failure);
    return WICK_OK;
  } catch (const std::exception& error) {
    set_last_error(error.what());
  } catch (...) {
    set_last_error("an unknown exception was thrown");
  }
  return failure;
}

}  // namespace wick::capi

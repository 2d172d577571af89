#pragma once

#include <gtest/gtest.h>

#include "backends/cuda/api/nvrtc.h"
#include "wick/error.h"

/// Skips the test, visibly, where kernels cannot be compiled.
#define REQUIRE_NVRTC()                  \
  try {                                  \
    ::wick::cuda::nvrtc::api();          \
  } catch (const ::wick::Error& error) { \
    GTEST_SKIP() << error.what();        \
  }

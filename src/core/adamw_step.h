#pragma once

// The CPU and CUDA kernels both compile this file, so it includes nothing.
namespace wick {

/// What AdamW does to one element, with its gradient g:
///   mean        += mean_rate × (g - mean)
///   mean_square += square_rate × (g² - mean_square)
///   value        = decay × value - size × mean / (sqrt(mean_square) × root_correction + eps)
struct AdamWStep {
  double mean_rate = 0;
  double square_rate = 0;
  double decay = 1;
  double size = 0;
  double root_correction = 1;
  double eps = 0;
};

}  // namespace wick

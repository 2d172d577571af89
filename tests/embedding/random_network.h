#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tasks/embed/batch_runner.h"

namespace wick::test {

/// A family at a small size, and how its tokens are pooled.
struct NetworkCase {
  std::string family;
  Pooling pooling = Pooling::mean;
  bool classifies = false;

  std::string name() const;
  EmbeddingRecipe recipe() const;
};

/// Between them, every kind of position, pooling and head.
const std::vector<NetworkCase>& network_cases();

inline constexpr std::int64_t kMaxLength = 300;

/// The ids are from 2 on.
std::vector<EmbeddingModel::Input> random_inputs(const std::vector<std::int64_t>& lengths,
                                                 std::mt19937& random);

}  // namespace wick::test

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/sampling_row.h"

// Sampling in plain float64, as core/sampling_row.h defines it.
namespace wick::test::reference {

/// The log of each token's chance to be drawn. `counts` says how often each has occurred.
std::vector<double> log_chances(std::span<const double> logits, std::span<const double> counts,
                                const SamplingRow& row);

/// The log-softmax of the logits as they are, where NaN counts as -inf.
std::vector<double> log_probabilities(std::span<const double> logits);

/// What the Gumbel trick adds to a token's log-chance.
double gumbel_noise(const SamplingRow& row, std::int64_t token);

}  // namespace wick::test::reference

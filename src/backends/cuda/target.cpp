#include "backends/cuda/target.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace wick::cuda {
namespace {

constexpr int kKiB = 1024;

// The multiprocessor counts are those of typical cards. A real GPU's target has its own.
constexpr std::array<Target, 12> kTargets = {{
    {75, 64 * kKiB, 40},
    {80, 163 * kKiB, 108},
    {86, 99 * kKiB, 84},
    {87, 163 * kKiB, 16},
    {88, 99 * kKiB, 12},
    {89, 99 * kKiB, 58},
    {90, 227 * kKiB, 132},
    {100, 227 * kKiB, 148},
    {103, 227 * kKiB, 148},
    {110, 227 * kKiB, 20},
    {120, 99 * kKiB, 170},
    {121, 99 * kKiB, 48},
}};

}  // namespace

Target Target::of(int capability) {
  if (capability < kTargets.front().capability) {
    fail("cuda: this GPU is sm_{}, and wick needs Turing (sm_75) or newer; use the CPU",
         capability);
  }
  const auto known = std::ranges::find(kTargets, capability, &Target::capability);
  // No GPU since Turing has offered less than 99 KiB.
  return known != kTargets.end() ? *known : Target{capability, 99 * kKiB, 128};
}

Target Target::parse(std::string_view name) {
  const std::string_view number = name.starts_with("sm_") ? name.substr(3) : name;
  for (const Target& target : kTargets) {
    if (number == std::to_string(target.capability) || number == target.name().substr(3)) {
      return target;
    }
  }
  fail("cuda: unknown architecture {}; expected one of {}", quote(name),
       listed(kTargets, ", ", &Target::name));
}

std::string Target::name() const {
  return fmt::format("sm_{}{}", capability, has_wgmma() ? "a" : "");
}

}  // namespace wick::cuda

#pragma once

namespace wick::grammar {

/// Which keywords of a schema are relaxed. All that are not are held, or refused by name.
enum class Rigor {
  /// None.
  kStrict,
  /// Those that masks cannot hold.
  kLenient,
  /// Those, and faulty ones.
  kAdvisory,
};

}  // namespace wick::grammar

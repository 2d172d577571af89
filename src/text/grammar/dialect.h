#pragma once

namespace wick::grammar {

/// Whose reading of patterns and formats a schema is meant in.
enum class Dialect {
  kStandard,
  /// Pydantic writes the same keywords for more values: naive times, and text beyond ASCII.
  kPydantic,
};

}  // namespace wick::grammar

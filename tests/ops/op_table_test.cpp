#include "ops/register.h"

namespace wick::test {
namespace {

// The table itself is in op_table.cpp.
[[maybe_unused]] const bool kTableRegistered = register_suites("OpTable", op_table_suites());

}  // namespace
}  // namespace wick::test

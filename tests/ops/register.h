#pragma once

#include <string>
#include <vector>

#include "ops/cases.h"

namespace wick::test {

/// Makes each suite a test on every device, named as DeviceTest names them: "Group.suite/cuda".
bool register_suites(const char* group, const std::vector<Suite>& suites);

}  // namespace wick::test

#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "formats/bytes.h"
#include "wick/tensor.h"

namespace wick::test {

/// An allocation of just this size, so that the sanitizers report a read of one more byte.
inline SharedBytes in_memory(std::string_view file) {
  const auto bytes = std::make_shared<std::vector<char>>(file.begin(), file.end());
  return {bytes, {bytes->data(), bytes->size()}};
}

template <typename... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  append_numbers(bytes, numbers...);
  return bytes;
}

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

/// No start of the file loads, and with any byte changed it is refused or gives readable tensors.
template <typename Parse>
void expect_survives_damage(const std::string& file, const Parse& parse) {
  ASSERT_NO_THROW(parse(in_memory(file)));
  for (std::size_t i = 0; i < file.size(); ++i) {
    EXPECT_THROW(parse(in_memory(file.substr(0, i))), Error) << i;
    for (const int flip : {0x01, 0xFF}) {
      std::string damaged = file;
      damaged[i] = static_cast<char>(damaged[i] ^ flip);
      try {
        for (const auto& [name, tensor] : parse(in_memory(damaged))) tensor.clone();
      } catch (const Error& error) {
        EXPECT_STRNE(error.what(), "");
      }
    }
  }
}

}  // namespace wick::test

#pragma once

#include <cstdint>
#include <span>

#include "wick/stored_tensor.h"

// Codes of 4 or 8 bits, packed into bytes or words from the low bits up.
namespace wick::prequantized {

constexpr std::int64_t codes_per_word(int bits) { return 32 / bits; }

/// Fills `codes`, with a byte for each.
void unpack(const std::uint8_t* packed, int bits, std::span<std::uint8_t> codes);

/// The first `count` codes in each row of i32 `words`, as u8.
StoredTensor unpacked(const StoredTensor& words, int bits, std::int64_t count);

/// Bytes in two's complement, as the codes that are 128 higher.
StoredTensor as_unsigned(const StoredTensor& bytes);

}  // namespace wick::prequantized

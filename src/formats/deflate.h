#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

// zlib's raw streams and checksum, for sizes beyond 32 bits.
namespace wick::zip {

/// No stream expands more: its longest match, of 258 bytes, takes two bits.
inline constexpr std::uint64_t kMaxDeflateRatio = 1032;

/// Throws unless the stream fills `out` exactly.
void inflate_into(std::string_view stream, std::span<char> out);

/// Hands `write` the stream of all the parts, a piece at a time.
void deflate_parts(std::span<const std::string_view> parts,
                   const std::function<void(std::string_view)>& write);

/// With zlib's header and checksum, for up to 1 GiB.
std::string compress(std::string_view bytes);

std::uint32_t crc_of(std::span<const std::string_view> parts);

}  // namespace wick::zip

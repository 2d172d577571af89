#include "formats/deflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <new>
#include <vector>

#include "formats/bytes.h"

namespace wick::zip {
namespace {

/// A negative window asks for a stream without zlib's own header.
constexpr int kRawWindow = -MAX_WBITS;

using StreamGuard = std::unique_ptr<z_stream, int (*)(z_stream*)>;

/// Takes from `left` as much as zlib can count.
uInt next_piece(std::size_t& left) {
  const std::size_t piece = std::min<std::size_t>(left, std::numeric_limits<uInt>::max());
  left -= piece;
  return static_cast<uInt>(piece);
}

const Bytef* zlib_bytes(std::string_view bytes) {
  return reinterpret_cast<const Bytef*>(bytes.data());
}

}  // namespace

void inflate_into(std::string_view stream, std::span<char> out) {
  z_stream state{};
  if (inflateInit2(&state, kRawWindow) != Z_OK) throw std::bad_alloc();
  const StreamGuard guard(&state, inflateEnd);
  Bytef unused = 0;  // zlib refuses a null pointer, even to no bytes.
  state.next_in = zlib_bytes(stream);
  state.next_out = out.empty() ? &unused : reinterpret_cast<Bytef*>(out.data());
  std::size_t input = stream.size();
  std::size_t room = out.size();
  int status = Z_OK;
  while (status == Z_OK) {
    if (state.avail_in == 0) state.avail_in = next_piece(input);
    if (state.avail_out == 0) state.avail_out = next_piece(room);
    status = inflate(&state, Z_NO_FLUSH);
  }
  if (status != Z_STREAM_END || room + state.avail_out != 0) {
    fail_damaged(fmt::format("the compressed data does not give its {} bytes", out.size()));
  }
}

void deflate_parts(std::span<const std::string_view> parts,
                   const std::function<void(std::string_view)>& write) {
  constexpr int kDefaultMemoryLevel = 8;
  constexpr uInt kBufferBytes = 1 << 16;
  z_stream state{};
  if (deflateInit2(&state, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kRawWindow, kDefaultMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const StreamGuard guard(&state, deflateEnd);
  std::vector<char> buffer(kBufferBytes);
  const auto drain = [&](int flush) {
    do {
      state.next_out = reinterpret_cast<Bytef*>(buffer.data());
      state.avail_out = kBufferBytes;
      deflate(&state, flush);
      write({buffer.data(), kBufferBytes - state.avail_out});
    } while (state.avail_out == 0);
  };
  for (const std::string_view part : parts) {
    state.next_in = zlib_bytes(part);
    for (std::size_t left = part.size(); left > 0; drain(Z_NO_FLUSH)) {
      state.avail_in = next_piece(left);
    }
  }
  drain(Z_FINISH);
}

std::string compress(std::string_view bytes) {
  uLongf size = compressBound(static_cast<uLong>(bytes.size()));
  std::string stream(size, '\0');
  if (::compress(reinterpret_cast<Bytef*>(stream.data()), &size,
                 reinterpret_cast<const Bytef*>(bytes.data()),
                 static_cast<uLong>(bytes.size())) != Z_OK) {
    throw std::bad_alloc();
  }
  stream.resize(size);
  return stream;
}

std::uint32_t crc_of(std::span<const std::string_view> parts) {
  uLong crc = 0;
  for (const std::string_view part : parts) {
    // A null pointer would start the sum over.
    if (!part.empty()) crc = crc32_z(crc, zlib_bytes(part), part.size());
  }
  return static_cast<std::uint32_t>(crc);
}

}  // namespace wick::zip

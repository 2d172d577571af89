#include <vector>

#include "core/fail.h"
#include "core/os/windows/win32.h"
#include "io/ascii.h"
#include "io/digest.h"
// This one needs windows.h before it.
#include <bcrypt.h>

namespace wick {
namespace {

void check_hashing(NTSTATUS status) {
  if (status < 0) fail("download: Windows could not compute a hash");
}

}  // namespace

Digest::Digest(Kind kind) {
  BCRYPT_ALG_HANDLE algorithm = nullptr;
  check_hashing(::BCryptOpenAlgorithmProvider(
      &algorithm, kind == Kind::sha1 ? BCRYPT_SHA1_ALGORITHM : BCRYPT_SHA256_ALGORITHM, nullptr,
      0));
  BCRYPT_HASH_HANDLE hash = nullptr;
  const NTSTATUS status = ::BCryptCreateHash(algorithm, &hash, nullptr, 0, nullptr, 0, 0);
  state_.reset(hash, [algorithm](BCRYPT_HASH_HANDLE made) {
    if (made != nullptr) ::BCryptDestroyHash(made);
    ::BCryptCloseAlgorithmProvider(algorithm, 0);
  });
  check_hashing(status);
}

void Digest::add(std::string_view bytes) {
  auto* const data = reinterpret_cast<PUCHAR>(const_cast<char*>(bytes.data()));
  check_hashing(::BCryptHashData(state_.get(), data, static_cast<ULONG>(bytes.size()), 0));
}

std::string Digest::finish() {
  ULONG size = 0;
  ULONG written = 0;
  check_hashing(::BCryptGetProperty(state_.get(), BCRYPT_HASH_LENGTH,
                                    reinterpret_cast<PUCHAR>(&size), sizeof(size), &written, 0));
  std::vector<unsigned char> hash(size);
  check_hashing(::BCryptFinishHash(state_.get(), hash.data(), size, 0));
  return ascii::hexadecimal(hash);
}

}  // namespace wick

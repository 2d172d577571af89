#include <openssl/evp.h>

#include <array>

#include "core/fail.h"
#include "io/ascii.h"
#include "io/digest.h"

namespace wick {
namespace {

void check_hashing(int status) {
  if (status != 1) fail("download: OpenSSL could not compute a hash");
}

}  // namespace

Digest::Digest(Kind kind) : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check_hashing(state_ ? EVP_DigestInit(static_cast<EVP_MD_CTX*>(state_.get()),
                                        kind == Kind::sha1 ? EVP_sha1() : EVP_sha256())
                       : 0);
}

void Digest::add(std::string_view bytes) {
  check_hashing(
      EVP_DigestUpdate(static_cast<EVP_MD_CTX*>(state_.get()), bytes.data(), bytes.size()));
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  unsigned size = 0;
  check_hashing(EVP_DigestFinal_ex(static_cast<EVP_MD_CTX*>(state_.get()), hash.data(), &size));
  return ascii::hexadecimal(std::span(hash).first(size));
}

}  // namespace wick

#include <algorithm>
#include <utility>
#include <vector>

#include "core/backend.h"
#include "formats/deflate.h"
#include "formats/zip.h"

namespace wick::zip {
namespace {

/// A member, as the directory describes it.
struct Listing {
  std::string_view name;
  std::uint16_t flags;
  std::uint16_t method;
  std::uint32_t crc;
  std::uint64_t stored_size;
  std::uint64_t size;
  std::uint64_t offset;
};

void expect_signature(ByteReader& in, std::string_view signature, std::string_view what) {
  if (in.take(signature.size()) != signature) fail_damaged(fmt::format("{} is missing", what));
}

/// A reader that has passed the signature of the record at `offset`.
ByteReader record_at(std::string_view file, std::uint64_t offset, std::string_view signature,
                     std::string_view what) {
  ByteReader in(file, "the archive");
  in.take(offset);
  expect_signature(in, signature, what);
  return in;
}

/// The end record is followed only by a comment, which may hold its signature too.
std::size_t find_end_record(std::string_view file) {
  constexpr std::size_t kRecordBytes = 22;
  constexpr std::size_t kMaxCommentBytes = 0xFFFF;
  for (std::size_t comment = 0;
       comment <= kMaxCommentBytes && kRecordBytes + comment <= file.size(); ++comment) {
    const std::size_t start = file.size() - comment - kRecordBytes;
    if (!file.substr(start).starts_with(kEndSignature)) continue;
    ByteReader length(file.substr(start + kRecordBytes - 2), "the archive");
    if (length.read<std::uint16_t>() <= comment) return start;
  }
  fail_damaged("the archive is truncated: it has no directory at its end");
}

std::string_view find_directory(std::string_view file) {
  constexpr std::size_t kLocatorBytes = 20;
  const std::size_t end = find_end_record(file);
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  if (end >= kLocatorBytes && file.substr(end - kLocatorBytes).starts_with(kLocatorSignature)) {
    ByteReader locator = record_at(file, end - kLocatorBytes, kLocatorSignature, "the locator");
    locator.take(4);  // A disk.
    ByteReader in =
        record_at(file, locator.read<std::uint64_t>(), kEnd64Signature, "the zip64 end record");
    in.take(36);  // Its size, versions, disks and counts.
    size = in.read<std::uint64_t>();
    offset = in.read<std::uint64_t>();
  } else {
    ByteReader in = record_at(file, end, kEndSignature, "the end record");
    in.take(8);  // Disks and counts.
    size = in.read<std::uint32_t>();
    offset = in.read<std::uint32_t>();
  }
  ByteReader in(file, "the archive");
  in.take(offset);
  return in.take(size);
}

void read_zip64_field(std::string_view extra, Listing& listing) {
  constexpr std::size_t kFieldHeaderBytes = 4;
  for (ByteReader fields(extra, "an extra field"); fields.rest().size() >= kFieldHeaderBytes;) {
    const auto id = fields.read<std::uint16_t>();
    ByteReader field(fields.counted<std::uint16_t>(), "the zip64 field");
    if (id != kZip64Field) continue;
    for (std::uint64_t* value : {&listing.size, &listing.stored_size, &listing.offset}) {
      if (*value == kSeeZip64) *value = field.read<std::uint64_t>();
    }
    return;
  }
}

Listing read_listing(ByteReader& in) {
  Listing listing{};
  expect_signature(in, kEntrySignature, "an entry of the directory");
  in.take(4);  // Versions.
  listing.flags = in.read<std::uint16_t>();
  listing.method = in.read<std::uint16_t>();
  in.take(4);  // Time and date.
  listing.crc = in.read<std::uint32_t>();
  listing.stored_size = in.read<std::uint32_t>();
  listing.size = in.read<std::uint32_t>();
  const auto name_bytes = in.read<std::uint16_t>();
  const auto extra_bytes = in.read<std::uint16_t>();
  const auto comment_bytes = in.read<std::uint16_t>();
  in.take(8);  // A disk and attributes.
  listing.offset = in.read<std::uint32_t>();
  listing.name = in.take(name_bytes);
  read_zip64_field(in.take(extra_bytes), listing);
  in.take(comment_bytes);
  return listing;
}

Member locate(const SharedBytes& file, const Listing& listing) {
  constexpr std::uint16_t kEncrypted = 1;
  if ((listing.flags & kEncrypted) != 0) fail("it is encrypted; save it without a password");
  if (listing.method != kStored && listing.method != kDeflated) {
    fail("its compression method is {}; only 0 (stored) and 8 (deflated) are supported",
         listing.method);
  }
  ByteReader in = record_at(file.view, listing.offset, kLocalSignature, "its header");
  in.take(22);  // What the directory says too.
  const auto name_bytes = in.read<std::uint16_t>();
  const auto extra_bytes = in.read<std::uint16_t>();
  if (in.take(name_bytes) != listing.name) fail_damaged("its header has another name");
  in.take(extra_bytes);
  const std::string_view data = in.take(listing.stored_size);
  const bool deflated = listing.method == kDeflated;
  if (deflated ? listing.size / kMaxDeflateRatio > data.size() : listing.size != data.size()) {
    fail_damaged(fmt::format("its {} bytes cannot hold {}", data.size(), listing.size));
  }
  return {file.share(data), deflated, listing.size, listing.crc};
}

}  // namespace

bool is_archive(std::string_view file) {
  return file.starts_with(kLocalSignature) || file.starts_with(kEndSignature);
}

Members read_directory(const SharedBytes& file, MemoryAllowance& memory) {
  std::vector<Listing> listings;
  for (ByteReader in(find_directory(file.view), "the directory"); !in.rest().empty();) {
    listings.push_back(read_listing(in));
  }
  std::ranges::sort(listings, {}, &Listing::offset);

  Members members;
  std::uint64_t end = 0;
  for (const Listing& listing : listings) {
    if (listing.name.ends_with('/')) continue;
    in_context(fmt::format("member {}", quote(listing.name)), [&] {
      // Members that share their bytes could unpack to any multiple of the file.
      if (listing.offset < end) fail_damaged("it overlaps another");
      const Member member = locate(file, listing);
      end = member.data.view.data() - file.view.data() + listing.stored_size;
      if (member.deflated) memory.take(static_cast<std::int64_t>(member.size));
      if (!members.emplace(listing.name, member).second) fail_damaged("it occurs twice");
    });
  }
  return members;
}

SharedBytes content_of(const Member& member) {
  if (!member.deflated) return member.data;
  const std::shared_ptr<void> memory =
      Backend::of(Device::cpu()).allocate(static_cast<std::int64_t>(member.size));
  char* content = static_cast<char*>(memory.get());
  inflate_into(member.data.view, {content, member.size});
  return {memory, {content, member.size}};
}

void check_crc(const Member& member, std::string_view content) {
  if (crc_of({&content, 1}) != member.crc) fail_damaged("its checksum is wrong");
}

}  // namespace wick::zip

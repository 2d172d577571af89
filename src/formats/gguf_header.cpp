#include "formats/gguf_header.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "formats/gguf_types.h"
#include "formats/json.h"

namespace wick::gguf {
namespace {

constexpr std::uint32_t kVersion = 3;
constexpr std::int64_t kDefaultAlignment = 32;
// With an empty name: a length, a type and a byte; a length, a rank, a type and an offset.
constexpr std::int64_t kMinKeyBytes = 13;
constexpr std::int64_t kMinEntryBytes = 24;
constexpr std::string_view kRemedy = "the file is damaged, so download or convert it again";

/// Reads a header from front to back, and never past the end of the file.
class Parser {
 public:
  Parser(std::span<const std::byte> file, std::string_view source)
      : file_(reinterpret_cast<const char*>(file.data()), file.size()), source_(source) {
    check_magic();
    check_version(read<std::uint32_t>());
    tensor_count_ = read_count("tensors", kMinEntryBytes, kMaxTensors);
    key_count_ = read_count("keys", kMinKeyBytes, kMaxKeys);
  }

  Metadata read_metadata() {
    Metadata metadata{std::string(source_)};
    for (std::int64_t i = 0; i < key_count_; ++i) {
      const std::string_view key = read_text();
      if (metadata.has(key)) fail("{}: the key {} occurs twice; {}", source_, quote(key), kRemedy);
      metadata.set(key, read_value(key));
    }
    return metadata;
  }

  std::vector<Entry> read_entries(std::int64_t alignment, std::int64_t file_bytes) {
    std::vector<Entry> entries;
    std::set<std::string_view> names;
    for (std::int64_t i = 0; i < tensor_count_; ++i) {
      const std::string_view name = read_text();
      if (!names.insert(name).second) fail_tensor(name, "occurs twice");
      if (std::optional<Entry> entry = read_entry(name)) entries.push_back(*std::move(entry));
    }
    place(entries, round_up(position_, alignment), alignment, file_bytes);
    return entries;
  }

 private:
  void check_magic() {
    refuse_lfs_pointer(file_, source_);
    for (const std::string_view old : {"lmgg", "fmgg", "tjgg"}) {
      if (!file_.starts_with(old)) continue;
      fail("{}: this is a GGML file, which came before GGUF; download the model as GGUF", source_);
    }
    if (const std::string_view magic = take(std::ssize(kMagic)); magic != kMagic) {
      fail("{}: not a GGUF file, since it does not start with \"GGUF\"; download it again",
           source_);
    }
  }

  void check_version(std::uint32_t version) const {
    if (version == 2 || version == kVersion) return;
    if (version != 0 && (version & 0xFFFF) == 0) {
      fail("{}: this GGUF file is big-endian; use a little-endian one", source_);
    }
    fail("{}: GGUF version {} is not supported; use a file of version 2 or 3", source_, version);
  }

  std::string_view take(std::int64_t bytes) {
    if (bytes > std::ssize(file_) - position_) {
      throw ShortHeader(fmt::format(
          "{}: the file is truncated: its {} bytes end inside the header; download it again",
          source_, file_.size()));
    }
    if (bytes > kMaxHeaderBytes - position_) {
      fail("{}: the header is larger than the limit of {}; {}", source_,
           format_bytes(kMaxHeaderBytes), kRemedy);
    }
    position_ += bytes;
    return file_.substr(position_ - bytes, bytes);
  }

  template <typename T>
  T read() {
    T value;
    const std::string_view bytes = take(sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  /// How many items follow, each of `item_bytes` or more.
  std::int64_t read_count(std::string_view items, std::int64_t item_bytes,
                          std::uint64_t limit = kMaxHeaderBytes) {
    const auto count = read<std::uint64_t>();
    const std::uint64_t left = file_.size() - position_;
    if (count > left / item_bytes) {
      throw ShortHeader(fmt::format(
          "{}: the file is truncated or damaged: it announces {} {} where only {} bytes are left; "
          "download it again",
          source_, count, items, left));
    }
    if (count > limit) {
      fail("{}: {} {} are more than the limit of {}; {}", source_, count, items, limit, kRemedy);
    }
    return static_cast<std::int64_t>(count);
  }

  std::string_view read_text() { return take(read_count("bytes of text", 1)); }

  Type read_type(std::string_view key) {
    const auto type = read<std::uint32_t>();
    if (type > static_cast<std::uint32_t>(Type::f64)) {
      fail("{}: the key {} has the unknown type {}; {}", source_, quote(key), type, kRemedy);
    }
    return static_cast<Type>(type);
  }

  Value read_array_head(std::string_view key) {
    const Type type = read_type(key);
    return {type, true, read_count("elements", size_of(type))};
  }

  Value read_value(std::string_view key) {
    const Type type = read_type(key);
    Value value = type == Type::array ? read_array_head(key) : Value{type};
    const std::int64_t start = position_;
    skip_elements(key, value, 1);
    value.bytes = file_.substr(start, position_ - start);
    return value;
  }

  void skip_elements(std::string_view key, const Value& value, int depth) {
    if (depth > kMaxArrayDepth) {
      fail("{}: the key {} nests arrays deeper than the limit of {} levels; {}", source_,
           quote(key), kMaxArrayDepth, kRemedy);
    }
    if (value.type == Type::text) {
      for (std::int64_t i = 0; i < value.count; ++i) read_text();
    } else if (value.type == Type::array) {
      for (std::int64_t i = 0; i < value.count; ++i) {
        skip_elements(key, read_array_head(key), depth + 1);
      }
    } else {
      take(value.count * size_of(value.type));
    }
  }

  /// Nothing for a tensor of an unknown type in the image encoder, which Ollama's files include.
  std::optional<Entry> read_entry(std::string_view name) {
    Entry entry{std::string(name)};
    const auto rank = read<std::uint32_t>();
    if (rank > kMaxTensorRank) {
      fail_tensor(name,
                  fmt::format("has {} dimensions, over the limit of {}", rank, kMaxTensorRank));
    }
    for (std::uint32_t d = 0; d < rank; ++d) entry.shape.insert(0, read<std::int64_t>());
    const auto id = read<std::uint32_t>();
    const std::optional<DType> dtype = dtype_of_id(id);
    entry.offset = read<std::int64_t>();
    if (!dtype && (name.starts_with("v.") || name.starts_with("mm."))) return std::nullopt;
    if (!dtype) {
      fail(
          "{}: tensor {} has type {}, which is not supported; use a file such as the model's "
          "Q4_K_M, whose types are among {}",
          source_, quote(name), type_name(id), supported_type_names());
    }
    entry.dtype = *dtype;
    return entry;
  }

  std::int64_t checked_size(const Entry& entry) const {
    try {
      return byte_size(entry.shape, entry.dtype);
    } catch (const Error& error) {
      fail_tensor(entry.name, fmt::format("is unusable ({})", error.what()));
    }
  }

  /// Makes offsets count from the start of the file.
  void place(std::vector<Entry>& entries, std::int64_t data_offset, std::int64_t alignment,
             std::int64_t file_bytes) const {
    std::ranges::sort(entries, {}, &Entry::offset);
    std::int64_t end = 0;
    for (Entry& entry : entries) {
      if (entry.offset < 0 || entry.offset % alignment != 0) {
        fail_tensor(entry.name, fmt::format("starts at offset {}, which is not aligned to {} bytes",
                                            entry.offset, alignment));
      }
      const std::int64_t size = checked_size(entry);
      if (size > 0 && entry.offset < end) fail_tensor(entry.name, "overlaps another");
      if (entry.offset > file_bytes - data_offset - size) {
        fail("{}: the file is truncated: its {} bytes end before tensor {} does; download it again",
             source_, file_bytes, quote(entry.name));
      }
      end = std::max(end, entry.offset + size);
      entry.offset += data_offset;
    }
  }

  [[noreturn]] void fail_tensor(std::string_view name, std::string_view fault) const {
    fail("{}: tensor {} {}; {}", source_, quote(name), fault, kRemedy);
  }

  std::string_view file_;
  std::string_view source_;
  std::int64_t position_ = 0;
  std::int64_t tensor_count_ = 0;
  std::int64_t key_count_ = 0;
};

template <typename T>
void append(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

void append_value(std::string& bytes, const Value& value) {
  if (value.is_array) append(bytes, static_cast<std::uint32_t>(Type::array));
  append(bytes, static_cast<std::uint32_t>(value.type));
  if (value.is_array) append(bytes, value.count);
  bytes += value.bytes;
}

}  // namespace

Header parse_header(std::span<const std::byte> file, std::string_view source, Extent extent) {
  constexpr std::int64_t kLargestFile = std::int64_t{1} << 50;
  Parser parser(file, source);
  Header header{parser.read_metadata()};
  header.entries =
      parser.read_entries(alignment_of(header.metadata),
                          extent == Extent::whole_file ? std::ssize(file) : kLargestFile);
  return header;
}

Metadata parse_metadata(std::span<const std::byte> file, std::string_view source) {
  return Parser(file, source).read_metadata();
}

std::int64_t alignment_of(const Metadata& metadata) {
  const std::int64_t alignment = metadata.integer("general.alignment").value_or(kDefaultAlignment);
  if (alignment > kMaxAlignment || alignment < 1 ||
      !std::has_single_bit(static_cast<std::uint64_t>(alignment))) {
    fail("{}: general.alignment is {}, but must be a power of two up to {}; {}", metadata.source(),
         alignment, kMaxAlignment, kRemedy);
  }
  return alignment;
}

std::string format_header(const Metadata& metadata, std::span<const Entry> entries,
                          std::string_view source) {
  const std::vector<std::string_view> keys = metadata.keys();
  const std::int64_t alignment = alignment_of(metadata);
  std::string bytes(kMagic);
  append(bytes, kVersion);
  append<std::uint64_t>(bytes, entries.size());
  append<std::uint64_t>(bytes, keys.size());
  for (const std::string_view key : keys) {
    append_text(bytes, key);
    append_value(bytes, *metadata.find(key));
  }
  std::int64_t offset = 0;
  for (const Entry& entry : entries) {
    const std::optional<std::uint32_t> id = id_of(entry.dtype);
    if (!id || entry.shape.rank() > kMaxTensorRank) {
      fail("{}: tensor {} is {} {}, but a GGUF file holds up to {} dimensions of {}", source,
           quote(entry.name), entry.dtype, entry.shape, kMaxTensorRank, supported_type_names());
    }
    append_text(bytes, entry.name);
    append<std::uint32_t>(bytes, entry.shape.rank());
    for (int d = entry.shape.rank() - 1; d >= 0; --d) append(bytes, entry.shape[d]);
    append(bytes, *id);
    append(bytes, offset);
    offset += round_up(byte_size(entry.shape, entry.dtype), alignment);
  }
  bytes.resize(round_up(std::ssize(bytes), alignment));
  return bytes;
}

}  // namespace wick::gguf

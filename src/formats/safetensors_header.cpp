#include "formats/safetensors_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "formats/json.h"

namespace wick::safetensors {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are used as they are stored");

constexpr std::int64_t kLengthBytes = sizeof(std::uint64_t);
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::string_view kRemedy = "the file is damaged, so download or save it again";

struct DTypeName {
  DType dtype;
  std::string_view name;
};

constexpr std::array<DTypeName, 9> kDTypeNames = {{{DType::f32, "F32"},
                                                   {DType::f16, "F16"},
                                                   {DType::bf16, "BF16"},
                                                   {DType::f64, "F64"},
                                                   {DType::i64, "I64"},
                                                   {DType::i32, "I32"},
                                                   {DType::u8, "U8"},
                                                   {DType::boolean, "BOOL"},
                                                   {DType::f8_e4m3, "F8_E4M3"}}};

/// Quantized checkpoints keep their codes and scales in these, whose bits are read as they lie.
constexpr std::array<DTypeName, 3> kDTypesOfCodes = {
    {{DType::i32, "U32"}, {DType::u8, "I8"}, {DType::u8, "F8_E8M0"}}};

/// One tensor's part of the header.
class EntryReader {
 public:
  EntryReader(const std::string& name, const Json& fields, std::string_view source)
      : name_(name), fields_(fields), source_(source) {}

  Entry read(ForeignDTypes foreign) const {
    const std::optional<DType> known = dtype(foreign);
    Entry entry{name_, known.value_or(DType::u8), shape()};
    const std::vector<std::int64_t> offsets = sizes("data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1]) invalid("data_offsets");
    entry.begin = offsets[0];
    entry.end = offsets[1];
    if (!known) entry.shape = Shape{entry.end - entry.begin};
    const std::int64_t needed = entry.shape.numel() * size_of(entry.dtype);
    if (entry.end - entry.begin != needed) {
      fail("{}: tensor {} is {} {}, which takes {} bytes, but its offsets span {}; {}", source_,
           quote(name_), entry.dtype, entry.shape, needed, entry.end - entry.begin, kRemedy);
    }
    return entry;
  }

 private:
  [[noreturn]] void invalid(std::string_view key) const {
    fail("{}: tensor {} has no valid \"{}\"; {}", source_, quote(name_), key, kRemedy);
  }

  std::optional<DType> dtype(ForeignDTypes foreign) const {
    const auto field = fields_.find("dtype");
    if (field == fields_.end() || !field->is_string()) invalid("dtype");
    const auto& name = field->get_ref<const std::string&>();
    const auto known = std::ranges::find(kDTypeNames, name, &DTypeName::name);
    if (known != kDTypeNames.end()) return known->dtype;
    if (foreign == ForeignDTypes::as_bytes) {
      const auto alike = std::ranges::find(kDTypesOfCodes, name, &DTypeName::name);
      return alike != kDTypesOfCodes.end() ? std::optional(alike->dtype) : std::nullopt;
    }
    std::string supported;
    for (const DTypeName& other : kDTypeNames) {
      supported += fmt::format("{}{}", supported.empty() ? "" : ", ", other.name);
    }
    fail("{}: tensor {} has dtype {}, which is not supported; convert it to one of {}", source_,
         quote(name_), quote(name), supported);
  }

  Shape shape() const {
    const std::vector<std::int64_t> values = sizes("shape");
    try {
      const Shape shape(values);
      shape.numel();  // Throws on overflow.
      return shape;
    } catch (const Error& error) {
      fail("{}: tensor {} has an unusable {}; download or save the file again", source_,
           quote(name_), error.what());
    }
  }

  std::vector<std::int64_t> sizes(std::string_view key) const {
    constexpr std::uint64_t kMax = std::numeric_limits<std::int64_t>::max();
    const auto field = fields_.find(key);
    if (field == fields_.end() || !field->is_array()) invalid(key);
    std::vector<std::int64_t> values;
    for (const Json& value : *field) {
      if (!value.is_number_unsigned() || value.get<std::uint64_t>() > kMax) invalid(key);
      values.push_back(value.get<std::int64_t>());
    }
    return values;
  }

  const std::string& name_;
  const Json& fields_;
  std::string_view source_;
};

[[noreturn]] void fail_truncated(std::string_view source, std::uint64_t size,
                                 std::uint64_t needed) {
  fail("{}: the file is truncated: it has {} bytes and needs {}; download or save it again", source,
       size, needed);
}

std::string_view header_text(std::string_view file, std::string_view source) {
  refuse_lfs_pointer(file, source);
  if (std::ssize(file) < kLengthBytes) fail_truncated(source, file.size(), kLengthBytes);
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    fail(
        "{}: not a safetensors file, or a damaged one: its header would take {} bytes, over the "
        "limit of {}; download the model's .safetensors file again",
        source, length, kMaxHeaderBytes);
  }
  if (kLengthBytes + length > file.size()) {
    fail_truncated(source, file.size(), kLengthBytes + length);
  }
  return file.substr(kLengthBytes, length);
}

Json parse_object(std::string_view text, std::string_view source) {
  try {
    Json json = parse_unambiguous_json(text, "header");
    if (!json.is_object()) fail("header: expected a JSON object");
    return json;
  } catch (const Error& error) {
    fail("{}: {}; {}", source, error.what(), kRemedy);
  }
}

/// The entries have to fill the data exactly.
void check_layout(const Header& header, std::uint64_t file_size, std::string_view source) {
  std::int64_t end = 0;
  for (const Entry& entry : header.entries) {
    if (entry.begin != end) {
      fail("{}: tensor {} starts at offset {} instead of {}, {}; {}", source, quote(entry.name),
           entry.begin, end, entry.begin < end ? "overlapping another" : "after a gap", kRemedy);
    }
    end = entry.end;
  }
  const std::uint64_t needed = static_cast<std::uint64_t>(end) + header.data_offset;
  if (file_size < needed) fail_truncated(source, file_size, needed);
  if (file_size > needed) {
    fail("{}: {} bytes follow the last tensor; {}", source, file_size - needed, kRemedy);
  }
}

}  // namespace

Header parse_header(std::span<const std::byte> file, std::string_view source,
                    ForeignDTypes foreign) {
  const std::string_view text =
      header_text({reinterpret_cast<const char*>(file.data()), file.size()}, source);
  const Json json = parse_object(text, source);
  Header header{.data_offset = kLengthBytes + std::ssize(text)};
  for (const auto& [name, fields] : json.items()) {
    if (name != kMetadataKey) {
      header.entries.push_back(EntryReader(name, fields, source).read(foreign));
    } else if (fields.is_object()) {
      for (const auto& [key, value] : fields.items()) {
        if (value.is_string()) header.metadata.emplace(key, value.get<std::string>());
      }
    }
  }
  std::ranges::sort(header.entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  check_layout(header, file.size(), source);
  return header;
}

std::string format_header(std::span<const Entry> entries,
                          const std::map<std::string, std::string>& metadata,
                          std::string_view source) {
  Json json = Json::object();
  if (!metadata.empty()) json[kMetadataKey] = metadata;
  for (const Entry& entry : entries) {
    if (entry.name == kMetadataKey) {
      fail("{}: the name {} is reserved by the format; rename the tensor", source,
           quote(entry.name));
    }
    json[entry.name] = {
        {"dtype", std::ranges::find(kDTypeNames, entry.dtype, &DTypeName::dtype)->name},
        {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
        {"data_offsets", {entry.begin, entry.end}}};
  }
  std::string text;
  try {
    text = json.dump();
  } catch (const Json::type_error&) {
    fail("{}: a tensor's name or the metadata is not valid UTF-8; encode it as UTF-8", source);
  }
  const std::int64_t length = round_up(std::ssize(text), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    fail("{}: the header would take {} bytes, over the limit of {}; save several files", source,
         length, kMaxHeaderBytes);
  }
  text.resize(length, ' ');
  return text.insert(0, reinterpret_cast<const char*>(&length), kLengthBytes);
}

}  // namespace wick::safetensors

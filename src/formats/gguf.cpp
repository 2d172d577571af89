#include "formats/gguf.h"

#include <algorithm>
#include <deque>
#include <set>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/files.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "formats/bytes.h"

namespace wick::gguf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kPartIndexKey = "split.no";
constexpr std::string_view kPartCountKey = "split.count";
constexpr std::string_view kTensorCountKey = "split.tensors.count";

std::string part_name(std::string_view stem, int number, int count) {
  return fmt::format("{}-{:05}-of-{:05}{}", stem, number, count, kExtension);
}

/// Not beside the file's target: in a hub snapshot, every file is a link into one pool of blobs.
fs::path find_part(const fs::path& path, int number) {
  const PartName name(path.filename().string());
  if (number == name.number) return path;
  fs::path part = path.parent_path() / name.part(number);
  if (std::error_code error; !fs::exists(part, error) && !error) {
    fail("{}: part {} of {}, {}, is missing; download it into the same folder", path, number,
         name.count, quote(name.part(number)));
  }
  return part;
}

/// A part has to be the one that its name says.
void check_place(const Metadata& metadata, int number, int count) {
  const std::int64_t index = metadata.integer(kPartIndexKey).value_or(0);
  // A file that was merged from parts has a count of 0.
  const std::int64_t stated =
      std::max<std::int64_t>(metadata.integer(kPartCountKey).value_or(1), 1);
  if (index == number - 1 && stated == count) return;
  fail(
      "{}: by its content this is part {} of {}, but by its name part {} of {}; keep the names "
      "that the parts came with, as in NAME-00001-of-00002.gguf",
      metadata.source(), static_cast<std::uint64_t>(index) + 1, stated, number, count);
}

Tensor make_tensor(const Entry& entry, const SharedBytes& file) {
  const auto bytes = file.view.substr(entry.offset, byte_size(entry.shape, entry.dtype));
  if (entry.offset % alignof(float) != 0) {
    Tensor copy = Tensor::from_bytes(std::as_bytes(std::span(bytes)), entry.shape, entry.dtype);
    FileWatch(bytes.data()).check();
    return copy;
  }
  return wrap_memory({file.owner, const_cast<char*>(bytes.data())}, entry.shape,
                     contiguous_strides(entry.shape), entry.dtype, Device::cpu());
}

/// A tensor is never divided, so one that is over the limit has a part to itself.
std::vector<std::span<const Entry>> divide(std::span<const Entry> entries, std::int64_t limit) {
  std::vector<std::span<const Entry>> parts;
  std::size_t first = 0;
  std::int64_t bytes = 0;
  for (std::size_t i = 0; limit > 0 && i < entries.size(); ++i) {
    const std::int64_t size = byte_size(entries[i].shape, entries[i].dtype);
    if (i > first && bytes + size > limit) {
      parts.push_back(entries.subspan(first, i - first));
      first = i;
      bytes = 0;
    }
    bytes += size;
  }
  parts.push_back(entries.subspan(first));
  return parts;
}

void check_names(std::span<const Entry> entries, const fs::path& path) {
  std::set<std::string_view> names;
  for (const Entry& entry : entries) {
    if (!names.insert(entry.name).second) {
      fail("{}: two tensors are named {}; rename one", path, quote(entry.name));
    }
  }
}

void write_tensor(AtomicFile& file, const Entry& entry, const Tensor& tensor,
                  std::int64_t alignment) {
  if (tensor.dtype() != entry.dtype || tensor.shape() != entry.shape) {
    fail("save: tensor {} was announced as {} {}, but is {} {}", quote(entry.name), entry.dtype,
         entry.shape, tensor.dtype(), tensor.shape());
  }
  const Tensor dense = tensor.contiguous().to(Device::cpu());
  const std::int64_t size = byte_size(dense);
  file.write(std::span(data_as<const std::byte>(dense), size));
  FileWatch(data_as<const std::byte>(tensor)).check();
  file.write(std::string(round_up(size, alignment) - size, '\0'));
}

}  // namespace

PartName::PartName(std::string_view name) : stem(name), name_(name) {
  if (name.ends_with(kExtension)) stem.resize(name.size() - kExtension.size());
  constexpr std::size_t kSuffixBytes = std::string_view("-00001-of-00002.gguf").size();
  if (name.size() < kSuffixBytes) return;
  const std::string_view front = name.substr(0, name.size() - kSuffixBytes);
  const auto digits_at = [&](std::size_t start) {
    int value = 0;
    for (const char c : name.substr(front.size() + start, 5)) value = value * 10 + (c - '0');
    return value;
  };
  const int index = digits_at(1);
  const int total = digits_at(10);
  if (index < 1 || index > total || name != part_name(front, index, total)) return;
  stem = front;
  number = index;
  count = total;
}

std::string PartName::part(int index) const {
  return index == number ? name_ : part_name(stem, index, count);
}

bool is_gguf(const fs::path& path) {
  if (path.extension() == kExtension) return true;
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  return read_file_start(path, std::ssize(kMagic)) == kMagic;
}

Metadata read_metadata(const fs::path& path) {
  const fs::path first = find_part(path, 1);
  Metadata metadata = read_mapped(first, Backing::watched_file, [&](const SharedBytes& file) {
    return parse_metadata(std::as_bytes(std::span(file.view)), to_string(first));
  });
  check_place(metadata, 1, PartName(path.filename().string()).count);
  return metadata;
}

TensorMap load_tensors(const fs::path& path) {
  const int count = PartName(path.filename().string()).count;
  TensorMap tensors;
  std::optional<std::int64_t> announced;
  for (int number = 1; number <= count; ++number) {
    const fs::path part = find_part(path, number);
    const auto [file, header] =
        read_mapped(part, Backing::watched_file, [&](const SharedBytes& all) {
          return std::pair(all, parse_header(std::as_bytes(std::span(all.view)), to_string(part)));
        });
    check_place(header.metadata, number, count);
    if (number == 1 && count > 1) announced = header.metadata.integer(kTensorCountKey);
    for (const Entry& entry : header.entries) {
      if (tensors.emplace(entry.name, make_tensor(entry, file)).second) continue;
      fail("{}: tensor {} is in an earlier part too; download all parts again, from one revision",
           part, quote(entry.name));
    }
  }
  if (announced && *announced != std::ssize(tensors)) {
    fail("{}: the parts hold {} tensors instead of {}; download all parts again, from one revision",
         path, tensors.size(), *announced);
  }
  return tensors;
}

std::vector<fs::path> save(const fs::path& path, Metadata metadata, std::span<const Entry> entries,
                           const Producer& produce, std::int64_t max_part_bytes) {
  check_names(entries, path);
  const std::vector<std::span<const Entry>> parts = divide(entries, max_part_bytes);
  if (parts.size() > kMaxParts) {
    fail("{}: {} parts are more than the limit of {}; allow larger parts", path, parts.size(),
         kMaxParts);
  }
  const int count = static_cast<int>(parts.size());
  const PartName name(path.filename().string());
  if (count == 1 && name.count > 1) {
    fail("{}: this is the name of one part of a split model; choose another", path);
  }
  for (const auto key : {kPartIndexKey, kPartCountKey, kTensorCountKey}) metadata.erase(key);

  std::vector<fs::path> paths;
  std::deque<AtomicFile> files;
  for (int index = 0; index < count; ++index) {
    if (count > 1) {
      metadata.set(kPartIndexKey, static_cast<std::uint16_t>(index));
      metadata.set(kPartCountKey, static_cast<std::uint16_t>(count));
      metadata.set(kTensorCountKey, static_cast<std::int32_t>(entries.size()));
    }
    paths.push_back(count > 1 ? path.parent_path() / part_name(name.stem, index + 1, count) : path);
    AtomicFile& file = files.emplace_back(paths.back());
    file.write(format_header(metadata, parts[index], to_string(path)));
    const std::int64_t alignment = alignment_of(metadata);
    for (const Entry& entry : parts[index]) write_tensor(file, entry, produce(entry), alignment);
    metadata = Metadata();
  }
  for (AtomicFile& file : files) file.commit();
  return paths;
}

}  // namespace wick::gguf

#include "backends/cuda/disk_cache.h"

#include "backends/cuda/embedded_sources.h"
#include "core/environment.h"
#include "core/fail.h"
#include "core/files.h"

// An entry is four fields with a zero byte between them: a checksum of the rest, the compiler, its
// log, and the code.
namespace wick::cuda {
namespace {

constexpr std::int64_t kMaxEntryBytes = std::int64_t{64} << 20;

/// FNV-1a. It guards against accidents; the folder's permissions guard against people.
class Hash {
 public:
  Hash& add(std::string_view bytes) {
    for (const char byte : bytes) mix(static_cast<unsigned char>(byte));
    mix(bytes.size());
    return *this;
  }
  std::string hex() const { return fmt::format("{:016x}", value_); }

 private:
  void mix(std::uint64_t word) { value_ = (value_ ^ word) * 0x100000001B3; }

  std::uint64_t value_ = 0xCBF29CE484222325;
};

std::string hash_of_headers() {
  Hash hash;
  for (const EmbeddedSource& header : embedded_sources()) hash.add(header.name).add(header.text);
  return hash.hex();
}

/// Other versions of wick have other folders, so that theirs never pass for this one's kernels.
std::string subfolder(const Target& target) {
  static const std::string headers = hash_of_headers();
  return fmt::format("{}{}-{}", target.name(), target.emulated ? "-ptx" : "", headers);
}

std::string_view take_field(std::string_view& entry) {
  const std::string_view field = entry.substr(0, entry.find('\0'));
  entry.remove_prefix(std::min(field.size() + 1, entry.size()));
  return field;
}

}  // namespace

std::optional<std::filesystem::path> DiskCache::default_folder() {
  if (const auto folder = env("WICK_CACHE_DIR")) return *folder;
  if (const auto folder = user_cache_folder()) return *folder / "wick" / "kernels";
  return std::nullopt;
}

std::filesystem::path DiskCache::path_of(const CompileJob& job) const {
  const std::string architecture = subfolder(job.target);
  Hash key;
  key.add(job.source).add(architecture);
  for (const std::string& option : job.options) key.add(option);
  return *folder_ / architecture / fmt::format("{}-{}.kernel", job.symbol, key.hex());
}

bool DiskCache::has_kernels_for(const Target& target) const {
  std::error_code ignored;
  return folder_ && std::filesystem::exists(*folder_ / subfolder(target), ignored);
}

std::optional<KernelImage> DiskCache::find(const CompileJob& job) const {
  if (!folder_) return std::nullopt;
  std::string content;
  try {
    content = read_file(path_of(job), kMaxEntryBytes);
  } catch (const Error&) {
    return std::nullopt;
  }
  std::string_view entry = content;
  const std::string_view checksum = take_field(entry);
  if (checksum != Hash().add(entry).hex()) return std::nullopt;
  KernelImage image;
  image.compiler = take_field(entry);
  image.log = take_field(entry);
  image.code = entry;
  return image;
}

void DiskCache::store(const CompileJob& job, const KernelImage& image) const {
  if (!folder_) return;
  const std::filesystem::path path = path_of(job);
  const std::string fields = image.compiler + '\0' + image.log + '\0' + image.code;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  try {
    write_file(path, Hash().add(fields).hex() + '\0' + fields);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next run compiles it again.
  }
}

}  // namespace wick::cuda

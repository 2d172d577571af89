#include "formats/pytorch.h"

#include <algorithm>
#include <map>
#include <string>

#include "formats/pytorch_globals.h"
#include "formats/pytorch_names.h"
#include "formats/shard_index.h"
#include "formats/zip.h"

namespace wick {
namespace pytorch {
namespace {

using pickle::Kind, pickle::Pickle, pickle::Value;

/// The name of the folder that holds everything, with its slash. It is the file's first name.
std::string folder_of(const zip::Members& members) {
  for (const auto& [name, member] : members) {
    const std::size_t length = name.find('/') + 1;
    if (name.substr(length) == "data.pkl") return std::string(name.substr(0, length));
  }
  fail("not a PyTorch file: this zip archive has no data.pkl");
}

/// Since PyTorch 1.6: an archive of data.pkl, and of data/KEY for each storage. As in PyTorch,
/// checksums are not compared: they are optional, and would have the whole file read at once.
TensorMap read_archive(const SharedBytes& file, ForeignDTypes foreign) {
  MemoryAllowance memory;
  const zip::Members members = zip::read_directory(file, memory);
  const std::string folder = folder_of(members);
  const auto has = [&](const std::string& name) { return members.contains(folder + name); };
  const auto content = [&](const std::string& name) {
    if (!has(name)) fail_damaged(fmt::format("the archive has no {}", quote(name)));
    return zip::content_of(members.at(folder + name));
  };
  if (has("constants.pkl")) {
    fail("this is a TorchScript program; save torch.jit.load(path).state_dict() instead");
  }
  const SharedBytes program = content("data.pkl");
  ByteReader in(program.view, "the pickle");
  const Pickle object(in, find_global);
  Storages storages([&](std::string_view key) { return content("data/" + std::string(key)); },
                    has("byteorder") && content("byteorder").view == "big", foreign, memory);
  return name_tensors(object.root(), storages);
}

void read_legacy_preamble(ByteReader& in) {
  constexpr std::string_view kMagicNumber = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  constexpr std::int64_t kVersion = 1001;
  if (Pickle(in, find_global).root().text != kMagicNumber) {
    fail("not a PyTorch file, but some other pickle; write it with torch.save");
  }
  if (Pickle(in, find_global).root().number != kVersion) fail_damaged("its version is unknown");
  const Pickle machine(in, find_global);  // Of no use: the elements are always little-endian.
}

/// Each is a count and then its elements, whose size only the pickle knows.
std::map<std::string_view, SharedBytes> read_legacy_storages(const SharedBytes& file,
                                                             ByteReader& in, const Pickle& object) {
  std::map<std::string_view, StorageId> ids;
  for (const Value& value : object.values()) {
    if (value.kind != Kind::persistent) continue;
    const StorageId id = StorageId::of(value);
    ids.emplace(id.key, id);
  }
  std::map<std::string_view, SharedBytes> storages;
  const Pickle keys(in, find_global);
  for (const Value* key : keys.root().items) {
    const auto id = ids.find(storage_key(*key));
    if (id == ids.end() || in.read<std::int64_t>() != id->second.count) {
      fail_damaged(fmt::format("storage {} is not as the pickle describes it", quote(key->text)));
    }
    storages.emplace(id->first, file.share(in.take(id->second.bytes())));
  }
  return storages;
}

/// Before PyTorch 1.6: three small pickles, the object's, one that lists the keys of the storages,
/// and then those.
TensorMap read_legacy(const SharedBytes& file, ForeignDTypes foreign) {
  ByteReader in(file.view, "the file");
  read_legacy_preamble(in);
  const Pickle object(in, find_global);
  const auto contents = read_legacy_storages(file, in, object);
  const auto fetch = [&](std::string_view key) {
    if (!contents.contains(key)) fail_damaged(fmt::format("storage {} is missing", quote(key)));
    return contents.at(key);
  };
  MemoryAllowance memory;
  Storages storages(fetch, /*big_endian=*/false, foreign, memory);
  return name_tensors(object.root(), storages);
}

TensorMap read_either_form(const SharedBytes& file, ForeignDTypes foreign) {
  if (zip::is_archive(file.view)) return read_archive(file, foreign);
  if (file.view.starts_with('\x80')) return read_legacy(file, foreign);
  fail(
      "not a PyTorch file: it is neither a zip archive nor a pickle of protocol 2 to 5; if PyTorch "
      "can load it, save it again with torch.save's defaults");
}

}  // namespace
}  // namespace pytorch

TensorMap parse_pytorch(const SharedBytes& file) {
  return pytorch::read_either_form(file, ForeignDTypes::refused);
}

TensorMap read_pytorch(const std::filesystem::path& path, Backing backing, ForeignDTypes foreign) {
  return load_whole_or_shards(path, [=](const std::filesystem::path& file) {
    return parse_file(file, backing, [=](const SharedBytes& bytes) {
      return pytorch::read_either_form(bytes, foreign);
    });
  });
}

TensorMap load_pytorch(const std::filesystem::path& path, const LoadOptions& options) {
  return read_pytorch(path, backing_for(options));
}

}  // namespace wick

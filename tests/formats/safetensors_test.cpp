#include "wick/safetensors.h"

#include <fmt/core.h>

#include <random>

#include "core/files.h"
#include "core/os/system.h"
#include "formats/shard_index.h"
#include "support/files.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::Key;

std::string with_length(std::uint64_t length, const std::string& rest) {
  std::string bytes;
  for (int i = 0; i < 8; ++i) bytes += static_cast<char>(length >> (8 * i));
  return bytes + rest;
}

std::string file_of(const std::string& entries, const std::string& data = "") {
  return with_length(entries.size() + 2, "{" + entries + "}" + data);
}

std::string entry(const char* name, const char* dtype, const char* shape, const char* offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                     shape, offsets);
}

class Safetensors : public ::testing::Test {
 protected:
  TensorMap load(const std::string& bytes) const {
    return load_safetensors(folder_.write("model.safetensors", bytes));
  }

  /// Each letter of `names` is a scalar tensor that holds `value`.
  fs::path shard(const char* file, std::string_view names, float value) const {
    TensorMap tensors;
    for (const char name : names) tensors[{name}] = Tensor::from<float>({value}, {});
    save_safetensors(folder_.path() / file, tensors);
    return folder_.path() / file;
  }

  fs::path index(const std::string& weight_map) const {
    return folder_.write("model.safetensors.index.json", R"({"weight_map":{)" + weight_map + "}}");
  }

  TempDir folder_;
};

TEST_F(Safetensors, ReadsPublicFiles) {
  REQUIRE_TEST_DATA();
  const auto read = [](const std::string& name) {
    return load_safetensors(test_data() / "safetensors" / (name + ".safetensors")).at("embedding");
  };
  EXPECT_EQ(read("tensor-1d-int32").dtype(), DType::i32);
  EXPECT_THAT(read("tensor-1d-int32").to_vector<std::int32_t>(), ElementsAre(1, 2, 3));
  EXPECT_THAT(read("tensor-3d-float32").to_vector<float>(),
              ElementsAre(22, 23, 24, 11, 12, 13, 2, 3, 4, 1, 2, 3));
  EXPECT_EQ(read("tensor-4d-float32").shape(), Shape({2, 3, 1, 3}));
  EXPECT_EQ(read("tensor-2d-float64").dtype(), DType::f64);
}

TEST_F(Safetensors, ReadsScalarsEmptyTensorsAndEmptyFiles) {
  EXPECT_TRUE(load(file_of("")).empty());
  const TensorMap tensors =
      load(file_of(entry("a", "U8", "", "0,1") + "," + entry("b", "F32", "0,3", "0,0") +
                       R"(,"__metadata__":{"k":"v"})",
                   "\x07"));
  EXPECT_THAT(tensors.at("a").to_vector<std::uint8_t>(), ElementsAre(7));
  EXPECT_EQ(tensors.at("b").shape(), Shape({0, 3}));
}

TEST_F(Safetensors, AlignsMisalignedData) {
  for (int padding = 0; padding < 8; ++padding) {
    const std::string header = entry("a", "I64", "1", "0,8") + std::string(padding, ' ');
    const Tensor a = load(file_of(header, with_length(0x0102030405060708, ""))).at("a");
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(a.data()) % 8, 0);
    EXPECT_THAT(a.to_vector<std::int64_t>(), ElementsAre(0x0102030405060708));
  }
}

TEST_F(Safetensors, AnyNonzeroByteIsTrue) {
  const Tensor a = load(file_of(entry("a", "BOOL", "4", "0,4"), {0, 1, 2, '\xFF'})).at("a");
  EXPECT_THAT(a.to_vector<std::int32_t>(), ElementsAre(0, 1, 1, 1));
}

TEST_F(Safetensors, RefusesBadFiles) {
  const std::string a = entry("a", "U8", "4", "0,4");
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "truncated: it has 0 bytes"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"},
      {"<!DOCTYPE html>", "not a safetensors file"},
      {with_length(100'000'001, "{}"), "over the limit of 100000000"},
      {with_length(~0ULL, "{}"), "over the limit"},
      {with_length(2, "[]"), "expected a JSON object"},
      {with_length(0, ""), "not valid JSON"},
      {file_of(a, "123"), "truncated"},
      {file_of(a, "12345"), "1 bytes follow the last tensor"},
      {file_of(a + "," + a, "1234"), "the key \"a\" occurs twice"},
      {file_of(a + "," + entry("b", "U8", "4", "2,6"), "123456"), "overlapping"},
      {file_of(entry("a", "U8", "1", "1,2"), "12"), "after a gap"},
      {file_of(entry("a", "F32", "2", "0,4"), "1234"), "takes 8 bytes, but its offsets span 4"},
      {file_of(entry("a", "U8", "0", "4,0")), "no valid \"data_offsets\""},
      {file_of(entry("a", "U8", "0", "0")), "no valid \"data_offsets\""},
      {file_of(entry("a", "U8", "1", "0,18446744073709551615")), "no valid \"data_offsets\""},
      {file_of(entry("a", "U8", "-1", "0,0")), "no valid \"shape\""},
      {file_of(entry("a", "U8", "1.5", "0,0")), "no valid \"shape\""},
      {file_of(entry("a", "F32", "4294967296,4294967296", "0,0")), "too many elements"},
      {file_of(entry("a", "U8", "1,1,1,1,1,1,1,1,1", "0,1"), "1"), "limit of 8"},
      {file_of(entry("a", "U8", "1000000000000000", "0,1000000000000000")), "truncated"},
      {file_of(entry("a", "F8_E5M2", "1", "0,1"), "1"), "\"F8_E5M2\", which is not supported"},
      {file_of(R"("a":3)"), "no valid \"dtype\""}};
  for (const auto& bad : cases) {
    EXPECT_ERROR(load(bad.first), bad.second);
    EXPECT_ERROR(load(bad.first), "model.safetensors: ");
  }
  EXPECT_ERROR(load_safetensors(folder_.path()), "expected a regular file");
}

TEST_F(Safetensors, DamagedFilesLoadWhollyOrFailCleanly) {
  const std::string intact = read_file(shard("intact", "ab", 1), 1000);
  for (std::size_t size = 0; size < intact.size(); size += 3) {
    EXPECT_ERROR(load(intact.substr(0, size)), "truncated");
  }
  constexpr std::string_view kSyntax = "0123456789-,[]{}\"";
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string damaged = intact;
    damaged[random() % damaged.size()] = kSyntax[random() % kSyntax.size()];
    try {
      for (const auto& [name, tensor] : load(damaged))
        EXPECT_EQ(tensor.to_vector<float>().size(), 1);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("model.safetensors: "));
    }
  }
}

TEST_F(Safetensors, SavesViewsInRowMajorOrder) {
  const fs::path path = folder_.path() / "saved";
  const Tensor x = Tensor::from<std::uint8_t>({'a', 'b', 'c', 'd', 'e', 'f'}, {2, 3});
  save_safetensors(path, {{"x", x.transpose(0, 1)}});
  const std::string header = R"("x":{"data_offsets":[0,6],"dtype":"U8","shape":[3,2]})";
  EXPECT_EQ(read_file(path, 1000), with_length(56, "{" + header + "} adbecf"));
}

TEST_F(Safetensors, TensorsAndTheirFileAreIndependent) {
  const fs::path path = shard("saved", "a", 1);
  const Tensor a = load_safetensors(path).at("a");
  load_safetensors(path).at("a").copy_(Tensor::from<float>({2}, {}));
  EXPECT_THAT(load_safetensors(path).at("a").to_vector<float>(), ElementsAre(1));
  if (os::kIsWindows) GTEST_SKIP() << "Windows does not replace a mapped file";
  shard("saved", "a", 3);
  EXPECT_THAT(a.to_vector<float>(), ElementsAre(1));
}

TEST_F(Safetensors, FailedSaveKeepsTheOldFile) {
  const fs::path path = folder_.write("saved", "old");
  const Tensor x = Tensor::from<float>({1}, {1});
  EXPECT_ERROR(save_safetensors(path, {{"a", x}, {"b", Tensor()}}), "\"b\" has no value");
  EXPECT_ERROR(save_safetensors(path, {{"__metadata__", x}}), "reserved");
  EXPECT_ERROR(save_safetensors(path, {{"\xFF", x}}), "not valid UTF-8");
  EXPECT_EQ(read_file(path, 1000), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 1);
}

TEST_F(Safetensors, IndexChoosesAmongShards) {
  shard("1", "abd", 1);
  shard("2", "bc", 2);
  const fs::path path = index(R"("a":"1","b":"2","c":"2")");
  const TensorMap tensors = load_safetensors(path);
  EXPECT_THAT(tensors, ElementsAre(Key("a"), Key("b"), Key("c"), Key("d")));
  EXPECT_THAT(tensors.at("b").to_vector<float>(), ElementsAre(2));
  EXPECT_THAT(shard_files(path), ElementsAre("1", "2"));
}

TEST_F(Safetensors, ShardsLieBesideALinkedIndex) {
  if (os::kIsWindows) GTEST_SKIP() << "links need a privilege on Windows";
  const fs::path snapshot = folder_.path() / "snapshot";
  fs::create_directory(snapshot);
  fs::create_symlink(shard("blob", "a", 1), snapshot / "shard");
  fs::create_symlink(index(R"("a":"shard")"), snapshot / "index.json");
  EXPECT_THAT(load_safetensors(snapshot / "index.json"), ElementsAre(Key("a")));
}

TEST_F(Safetensors, RefusesBadIndexes) {
  shard("1", "ac", 1);
  shard("2", "bc", 2);
  EXPECT_ERROR(load_safetensors(index(R"("a":"3")")), "the shard \"3\" is missing");
  EXPECT_ERROR(load_safetensors(index(R"("b":"1")")), "tensor \"b\" in \"1\", which lacks it");
  EXPECT_ERROR(load_safetensors(index(R"("a":"1","b":"2")")), "\"c\" is in several shards");
  EXPECT_ERROR(load_safetensors(index(R"("a":"1","a":"2")")), "occurs twice");
  EXPECT_ERROR(load_safetensors(index("")), "has no \"weight_map\"");
  for (const std::string file : {R"("../1")", R"("/1")", R"("x/../../1")", R"("..\\1")", R"("C:1")",
                                 R"("1\u0000")", R"("")", "1"}) {
    EXPECT_ERROR(shard_files(index(R"("a":)" + file)), "not a file inside the model's folder")
        << file;
  }
}

}  // namespace
}  // namespace wick::test

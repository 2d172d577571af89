#include "formats/gguf.h"

#include <fmt/core.h>

#include <array>
#include <random>

#include "core/fail.h"
#include "core/files.h"
#include "core/tensor_impl.h"
#include "support/files.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using namespace ::testing;
using gguf::Metadata;
using std::uint32_t;
using std::uint64_t;

// Files are spelt out here as the format's specification has them, without wick's writer.

constexpr uint32_t kU8 = 0, kI16 = 3, kU32 = 4, kFloat = 6, kBool = 7, kText = 8, kArray = 9;
constexpr uint32_t kU64 = 10, kDouble = 12;
constexpr uint32_t kF32 = 0, kQ8 = 8;
constexpr uint64_t kHuge = uint64_t{1} << 62;

template <typename... T>
std::string raw(T... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof(values)) + ...);
}

std::string text(const std::string& content) { return raw<uint64_t>(content.size()) + content; }

std::string head(uint64_t tensors, uint64_t keys, uint32_t version = 3) {
  return "GGUF" + raw(version, tensors, keys);
}

std::string key(const std::string& name, uint32_t type, const std::string& value) {
  return text(name) + raw(type) + value;
}

/// The sizes are in the file's order, columns first.
std::string entry(const std::string& name, const std::vector<uint64_t>& sizes, uint32_t type,
                  uint64_t offset = 0) {
  std::string bytes = text(name) + raw<uint32_t>(sizes.size());
  for (const uint64_t size : sizes) bytes += raw(size);
  return bytes + raw(type, offset);
}

std::string padded(std::string bytes, std::size_t alignment = 32) {
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
  return bytes;
}

std::string sample(uint32_t version = 3) {
  const std::string nested = raw(kArray, uint64_t{1}, kText, uint64_t{1}) + text("deep");
  return padded(head(2, 7, version) + key("name", kText, text("tiny")) +
                key("short", kI16, raw<std::int16_t>(-2)) + key("half", kDouble, raw(0.5)) +
                key("yes", kBool, "\1") + key("nested", kArray, nested) +
                key("words", kArray, raw(kText, uint64_t{2}) + text("") + text("b\xFF")) +
                key("scores", kArray, raw(kFloat, uint64_t{2}, 1.5F, -2.0F)) +
                entry("blocks", {32}, kQ8) + entry("matrix", {4, 2}, kF32, 64)) +
         padded(raw<std::uint16_t>(0x3800) + std::string(32, '\6')) +
         raw(1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F, 7.0F, 8.0F);
}

std::string bytes_of(const Tensor& x) {
  return {data_as<const char>(x), std::size_t(byte_size(x))};
}

class Gguf : public Test {
 protected:
  fs::path write(const std::string& bytes) const { return folder_.write("model.gguf", bytes); }
  TensorMap load(const std::string& bytes) const { return gguf::load_tensors(write(bytes)); }
  /// With room for 256 bytes of tensors.
  TensorMap load_entries(uint64_t count, const std::string& entries) const {
    return load(padded(head(count, 0) + entries) + std::string(256, '\0'));
  }

  std::vector<fs::path> save(const TensorMap& tensors, const Metadata& metadata = Metadata(),
                             std::int64_t max_part_bytes = 0) const {
    std::vector<gguf::Entry> entries;
    for (const auto& [name, x] : tensors) entries.push_back({name, x.dtype(), x.shape()});
    const auto produce = [&](const gguf::Entry& wanted) { return tensors.at(wanted.name); };
    return gguf::save(folder_.path() / "out.gguf", metadata, entries, produce, max_part_bytes);
  }

  /// Three parts: a and b, then c, which is over the limit, and then d.
  std::vector<fs::path> save_parts() const {
    const auto filled = [](std::int64_t size, float value) {
      return Tensor::from(std::vector<float>(size, value), {size});
    };
    Metadata metadata;
    metadata.set("name", "split");
    return save(
        {{"a", filled(4, 1)}, {"b", filled(4, 2)}, {"c", filled(9, 3)}, {"d", filled(1, 4)}},
        metadata, 32);
  }

  TempDir folder_;
};

TEST_F(Gguf, ReadsVersions2And3) {
  for (const uint32_t version : {2, 3}) {
    const fs::path path = write(sample(version));
    const Metadata metadata = gguf::read_metadata(path);
    EXPECT_EQ(metadata.text("name"), "tiny");
    EXPECT_EQ(metadata.integer("short"), -2);
    EXPECT_EQ(metadata.number("half"), 0.5);
    EXPECT_EQ(metadata.flag("yes"), true);
    EXPECT_THAT(metadata.texts("words"), ElementsAre("", "b\xFF"));
    EXPECT_THAT(metadata.numbers("scores"), ElementsAre(1.5, -2));
    EXPECT_EQ(metadata.integer("absent"), std::nullopt);

    const TensorMap tensors = gguf::load_tensors(path);
    EXPECT_EQ(tensors.at("matrix").shape(), (Shape{2, 4}));
    EXPECT_THAT(tensors.at("matrix").to_vector<float>(), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
    EXPECT_EQ(tensors.at("blocks").dtype(), DType::q8_0);
    EXPECT_THAT(tensors.at("blocks").to_vector<float>(), AllOf(SizeIs(32), Each(3)));
  }
}

TEST_F(Gguf, WritesBackTheSameBytes) {
  const fs::path path = write(sample());
  const fs::path copy = save(gguf::load_tensors(path), gguf::read_metadata(path)).at(0);
  EXPECT_EQ(read_file(copy, 1 << 20), sample());
}

TEST_F(Gguf, EveryTypeSurvivesAnyAlignment) {
  std::mt19937 random(1);
  TensorMap tensors;
  using enum DType;
  for (const DType dtype : {f32, f16, bf16, q4_0, q4_1, q5_0, q5_1, q8_0, q2_k, q3_k, q4_k, q5_k,
                            q6_k, iq4_nl, mxfp4}) {
    const Shape shape{3, 1, block_size(dtype)};
    std::vector<std::byte> bytes(byte_size(shape, dtype));
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    tensors.emplace(to_string(dtype), Tensor::from_bytes(bytes, shape, dtype));
  }
  for (const uint32_t alignment : {1, 8, 4096}) {
    Metadata metadata;
    metadata.set("general.alignment", alignment);
    const TensorMap loaded = gguf::load_tensors(save(tensors, metadata).at(0));
    ASSERT_EQ(loaded.size(), tensors.size());
    for (const auto& [name, tensor] : tensors) {
      EXPECT_EQ(loaded.at(name).dtype(), tensor.dtype());
      EXPECT_EQ(loaded.at(name).shape(), tensor.shape());
      EXPECT_EQ(bytes_of(loaded.at(name)), bytes_of(tensor)) << name;
    }
  }
}

TEST_F(Gguf, ValueOfAnotherKindIsNamed) {
  const Metadata metadata = gguf::read_metadata(write(sample()));
  EXPECT_ERROR(metadata.integer("half"), R"("half" should hold an integer, but holds float64)");
  EXPECT_ERROR(metadata.text("words"), "should hold a string, but holds an array of string");
  EXPECT_ERROR(metadata.texts("nested"), "should hold strings, but holds an array of array");
  const fs::path path = write(head(0, 1) + key("large", kU64, raw(~uint64_t{0})));
  EXPECT_EQ(gguf::read_metadata(path).integer("large"), std::numeric_limits<std::int64_t>::max());
}

TEST_F(Gguf, EveryTruncationIsRefused) {
  const std::string whole = sample();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    // A copy of just that size, so that the sanitizers see a read beyond it.
    const std::vector<char> cut(whole.data(), whole.data() + size);
    EXPECT_ERROR(gguf::parse_header(std::as_bytes(std::span(cut)), "cut"),
                 "cut: the file is truncated")
        << size;
  }
  EXPECT_ERROR(load(""), "model.gguf: the file is truncated");
}

TEST_F(Gguf, CountsThatTheFileCannotHoldAreRefused) {
  const std::string room(64, '\0');
  for (const uint64_t count : {uint64_t{1000}, kHuge, ~uint64_t{0}}) {
    const auto announces = [&](const char* what) {
      return fmt::format("announces {} {} where only", count, what);
    };
    EXPECT_ERROR(load(head(count, 0) + room), announces("tensors"));
    EXPECT_ERROR(load(head(0, count) + room), announces("keys"));
    EXPECT_ERROR(load(head(0, 1) + raw(count) + room), announces("bytes of text"));
    EXPECT_ERROR(load(head(1, 0) + raw(count) + room), announces("bytes of text"));
    for (const uint32_t type : {kU8, kU64, kText, kArray}) {
      EXPECT_ERROR(load(head(0, 1) + key("k", kArray, raw(type, count)) + room),
                   announces("elements"));
    }
  }
}

TEST_F(Gguf, LimitsHoldInLargeFiles) {
  const auto load_sparse = [&](const std::string& bytes) {
    const fs::path path = write(bytes);
    fs::resize_file(path, 2 * gguf::kMaxHeaderBytes);
    gguf::load_tensors(path);
  };
  EXPECT_ERROR(load_sparse(head(gguf::kMaxTensors + 1, 0)), "tensors are more than the limit");
  EXPECT_ERROR(load_sparse(head(0, gguf::kMaxKeys + 1)), "keys are more than the limit");
  EXPECT_ERROR(load_sparse(head(0, 1) + raw(gguf::kMaxHeaderBytes)), "larger than the limit");
}

TEST_F(Gguf, OtherFilesAreRecognized) {
  EXPECT_ERROR(load(sample(1)), "GGUF version 1 is not supported");
  EXPECT_ERROR(load(sample(4)), "GGUF version 4 is not supported");
  EXPECT_ERROR(load(sample(3 << 24)), "big-endian");
  EXPECT_ERROR(load("tjgg" + sample()), "GGML file");
  EXPECT_ERROR(load("<!doctype html>"), "not a GGUF file");
  EXPECT_ERROR(load("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
}

TEST_F(Gguf, FaultyKeysAreRefused) {
  const std::string flag = key("k", kBool, "\1");
  EXPECT_ERROR(load(head(0, 2) + flag + flag), R"(the key "k" occurs twice)");
  EXPECT_ERROR(load(head(0, 1) + key("k", 13, "\1")), "unknown type 13");
  std::string nested;
  for (int i = 0; i < 1000; ++i) nested += raw(kArray, uint64_t{1});
  EXPECT_ERROR(load(head(0, 1) + key("k", kArray, nested)), "nests arrays deeper");
  for (const uint32_t alignment : {0U, 24U, 1U << 31}) {
    EXPECT_ERROR(load(head(0, 1) + key("general.alignment", kU32, raw(alignment))),
                 "must be a power of two");
  }
}

TEST_F(Gguf, FaultyTensorsAreRefused) {
  const std::string first = entry("a", {16}, kF32);
  EXPECT_ERROR(load_entries(2, first + entry("a", {1}, kF32, 64)), R"("a" occurs twice)");
  EXPECT_ERROR(load_entries(2, first + entry("b", {1}, kF32, 32)), R"("b" overlaps another)");
  EXPECT_ERROR(load_entries(1, entry("a", {1}, kF32, 4)), "not aligned to 32 bytes");
  EXPECT_ERROR(load_entries(1, entry("a", {1}, kF32, 2 * kHuge)), "starts at offset");
  EXPECT_ERROR(load_entries(1, entry("a", {1}, kF32, kHuge)), R"(end before tensor "a" does)");
  EXPECT_ERROR(load_entries(1, entry("a", {65}, kF32)), R"(end before tensor "a" does)");
  EXPECT_ERROR(load_entries(1, entry("a", {1, 1, 1, 1, 1}, kF32)), "has 5 dimensions");
  EXPECT_ERROR(load_entries(1, entry("a", {kHuge, 4}, kF32)), "too many elements");
  EXPECT_ERROR(load_entries(1, entry("a", {~uint64_t{0}}, kF32)), "negative size");
  EXPECT_ERROR(load_entries(1, entry("a", {16, 2}, kQ8)), "must be a multiple of 32");
}

TEST_F(Gguf, OtherTypesAreRefusedByName) {
  EXPECT_ERROR(load_entries(1, entry("a", {256}, 99)), R"("a" has type number 99, which is not)");
  EXPECT_ERROR(load_entries(1, entry("a", {256}, 35)), R"("a" has type TQ2_0, which is not)");
  EXPECT_NO_THROW(gguf::read_metadata(folder_.path() / "model.gguf"));
  EXPECT_ERROR(save({{"ids", Tensor::from<std::int32_t>({1}, {1})}}), R"("ids" is i32 [1], but)");
}

TEST_F(Gguf, AnyPartOpensASplitModel) {
  const std::vector<fs::path> parts = save_parts();
  ASSERT_THAT(parts, SizeIs(3));
  EXPECT_EQ(parts[1].filename(), "out-00002-of-00003.gguf");
  for (const fs::path& part : parts) {
    EXPECT_EQ(gguf::read_metadata(part).text("name"), "split");
    const TensorMap tensors = gguf::load_tensors(part);
    ASSERT_THAT(tensors, ElementsAre(Key("a"), Key("b"), Key("c"), Key("d")));
    EXPECT_THAT(tensors.at("c").to_vector<float>(), AllOf(SizeIs(9), Each(3)));
    EXPECT_THAT(tensors.at("d").to_vector<float>(), ElementsAre(4));
  }
  const fs::path merged = save(gguf::load_tensors(parts[0]), gguf::read_metadata(parts[0])).at(0);
  EXPECT_THAT(gguf::read_metadata(merged).keys(), ElementsAre("name"));
  EXPECT_THAT(gguf::load_tensors(merged), SizeIs(4));
}

TEST_F(Gguf, PartsMustBeCompleteAndBelongTogether) {
  const std::vector<fs::path> parts = save_parts();
  const auto replace_last = [&](uint64_t count, const std::string& entries) {
    write_file(parts[2], padded(head(count, 2) + key("split.no", kU8, "\2") +
                                key("split.count", kU8, "\3") + entries) +
                             raw(0.0F));
  };
  replace_last(1, entry("a", {1}, kF32));
  EXPECT_ERROR(gguf::load_tensors(parts[0]), R"("a" is in an earlier part too)");
  replace_last(0, "");
  EXPECT_ERROR(gguf::load_tensors(parts[0]), "hold 3 tensors instead of 4");
  write_file(parts[2], read_file(parts[1], 1 << 20));
  EXPECT_ERROR(gguf::load_tensors(parts[0]), "part 2 of 3, but by its name part 3 of 3");
  fs::remove(parts[2]);
  EXPECT_ERROR(gguf::load_tensors(parts[0]), R"("out-00003-of-00003.gguf", is missing)");
  EXPECT_ERROR(load(read_file(parts[0], 1 << 20)), "part 1 of 3, but by its name part 1 of 1");
}

TEST_F(Gguf, FailedSaveChangesNothing) {
  const fs::path path = write("before");
  const std::array entries = {gguf::Entry{"a", DType::f32, {1}}, gguf::Entry{"b", DType::f32, {2}}};
  const auto produce = [](const gguf::Entry&) { return Tensor::from<float>({1}, {1}); };
  for (const std::int64_t max_part_bytes : {0, 4}) {
    EXPECT_ERROR(gguf::save(path, Metadata(), entries, produce, max_part_bytes),
                 R"("b" was announced as f32 [2], but is f32 [1])");
    EXPECT_EQ(read_file(path, 100), "before");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 1);
  }
}

TEST(GgufPartName, OnlyTheExactFormCounts) {
  const gguf::PartName name("a-b-00002-of-00012.gguf");
  EXPECT_EQ(name.stem, "a-b");
  EXPECT_EQ(name.number, 2);
  EXPECT_EQ(name.part(11), "a-b-00011-of-00012.gguf");
  for (const char* other : {"", "a.gguf", "a-2-of-3.gguf", "a-00003-of-00002.gguf",
                            "a-00000-of-00002.gguf", "a-0000x-of-00099.gguf", "a-00001-of-00002"}) {
    EXPECT_EQ(gguf::PartName(other).count, 1) << other;
    EXPECT_EQ(gguf::PartName(other).part(1), other);
  }
}

}  // namespace
}  // namespace wick::test

// Damaged files and limits. tests/reference/test_numpy_files.py has the files that NumPy writes.

#include "wick/numpy.h"

#include "core/files.h"
#include "core/os/system.h"
#include "damage.h"
#include "formats/npy.h"
#include "formats/zip.h"
#include "support/files.h"

namespace wick::test {
namespace {

using ::testing::ElementsAre;

std::string npy_file(const std::string& dict, const std::string& elements = "") {
  return "\x93NUMPY" + packed(std::uint16_t{1}, static_cast<std::uint16_t>(dict.size())) + dict +
         elements;
}

std::string npy_dict(std::string_view descr, std::string_view shape) {
  return fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, shape);
}

Tensor npy_tensor(const std::string& file) { return parse_npy(in_memory(file)); }

TEST(Npy, ReadsHeadersAsOtherWritersSpellThem) {
  const Tensor x = npy_tensor(npy_file(
      "{ \"shape\" :(2L,3L),\t\"fortran_order\":True,\"descr\":\"u1\"}\r\n", "\1\2\3\4\5\6"));
  EXPECT_THAT(x.to_vector<std::int32_t>(), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST(Npy, AlignsElementsAndMakesBoolsZeroOrOne) {
  for (int padding = 0; padding < 8; ++padding) {
    const Tensor x =
        npy_tensor(npy_file(npy_dict("<f8", "") + std::string(padding, ' '), packed(1.5)));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(x.data()) % 8, 0);
    EXPECT_EQ(x.item(), 1.5);
  }
  const Tensor flags = npy_tensor(npy_file(npy_dict("|b1", "3,"), {0, 2, '\xFF'}));
  EXPECT_THAT(flags.to_vector<std::int32_t>(), ElementsAre(0, 1, 1));
}

TEST(Npy, RefusesBadHeaders) {
  const std::string good = npy_dict("<f4", "1,");
  for (const auto& [dict, message] : std::vector<std::pair<std::string, std::string>>{
           {npy_dict("<f4", "2,"), "4 bytes are left where 8 are needed"},
           {npy_dict("<f2", "1,"), "2 bytes follow the array"},
           {npy_dict("<f4", "-1,"), "negative size"},
           {npy_dict("<f4", "4294967296, 4294967296"), "too many elements"},
           {npy_dict("<f4", "99999999999999999999,"), "instead of a size"},
           {npy_dict("<f4", "1,1,1,1,1,1,1,1,1"), "limit of 8 dimensions"},
           {npy_dict("<i2147483647", "1,"), "is not supported"},
           {npy_dict("", "1,"), "dtype unknown"},
           {replaced(good, "False", "0"), "instead of True or False"},
           {replaced(good, "descr", "other"), "unknown key \"other\""},
           {"{'descr': '<f4'}", "lacks one of"},
           {"{'descr", "instead of a string"},
           {good + "x", "instead of its end"}}) {
    const std::string file = npy_file(dict, "abcd");
    EXPECT_THAT([&file] { npy_tensor(file); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(message)));
  }
  EXPECT_ERROR(npy_tensor(replaced(npy_file(good), "Y\1", "Y\4")), "version 4.0");
  EXPECT_ERROR(npy_tensor(""), "not an npy file");
}

TEST(Npy, SurvivesDamage) {
  expect_survives_damage(npy_file(npy_dict(">i2", "2, 3"), std::string(12, 'x')),
                         [](const SharedBytes& file) { return TensorMap{{"", parse_npy(file)}}; });
}

class Npz : public ::testing::Test {
 protected:
  std::string saved(bool compress) const {
    save_npz(path_, {{"a", tensor_}, {"b", tensor_}}, {.compress = compress});
    return read_file(path_, 1 << 20);
  }

  /// With another size, stored size or offset for the last member.
  static std::string with_field(std::string file, int index, std::uint64_t value) {
    return file.replace(file.rfind("b.npy") + 9 + 8 * static_cast<std::size_t>(index), 8,
                        packed(value));
  }

  static TensorMap parse(const std::string& file) { return parse_npz(in_memory(file)); }

  TempDir folder_;
  std::filesystem::path path_ = folder_.path() / "arrays.npz";
  Tensor tensor_ = Tensor::from<float>({1, 2}, {2});
};

TEST_F(Npz, StoredArraysAreUsedWhereTheyLie) {
  const SharedBytes file = in_memory(saved(false));
  const auto* first = static_cast<const char*>(parse_npz(file).at("b").data());
  EXPECT_EQ(first - file.view.data(), file.view.rfind(packed(1.F, 2.F)));
  EXPECT_EQ((first - file.view.data()) % zip::Writer::kAlignment, 0);
}

TEST_F(Npz, RefusesBadArchives) {
  const std::string file = saved(false);
  EXPECT_ERROR(parse(replaced(file, packed(2.F), packed(3.F))), "\"a\": its checksum is wrong");
  EXPECT_ERROR(parse(replaced(file, "b.npy", "c.npy")), "another name");
  EXPECT_ERROR(parse(replaced(replaced(file, "b.npy", "a.npy"), "b.npy", "a.npy")), "twice");
  EXPECT_ERROR(parse(with_field(file, 1, ~std::uint64_t{0})), "truncated");
  EXPECT_ERROR(parse(with_field(file, 2, ~std::uint64_t{0})), "truncated");
  std::string encrypted = file;
  encrypted[file.find(zip::kEntrySignature) + 8] |= 1;
  EXPECT_ERROR(parse(encrypted), "encrypted");
}

TEST_F(Npz, RefusesBombs) {
  const std::string file = saved(true);
  EXPECT_ERROR(parse(with_field(file, 2, 0)), "overlaps another");
  EXPECT_ERROR(parse(with_field(file, 0, std::uint64_t{1} << 40)), "cannot hold 1099511627776");
  EXPECT_ERROR(parse(with_field(file, 0, 10)), "does not give its 10 bytes");
  EXPECT_ERROR(parse(with_field(file, 0, 1000)), "does not give its 1000 bytes");

  MemoryAllowance memory;
  EXPECT_ERROR(for (int i = 0; i < 1 << 30; ++i) memory.take(1 << 20), "not enough memory");
}

TEST_F(Npz, SurvivesDamage) {
  expect_survives_damage(saved(false), parse_npz);
  expect_survives_damage(saved(true), parse_npz);
}

TEST_F(Npz, AFailedSaveKeepsTheOldFile) {
  const std::string before = saved(false);
  EXPECT_ERROR(save_npz(path_, {{"a", tensor_}, {"z", tensor_.to(DType::bf16)}}),
               "arrays.npz: tensor \"z\": NumPy has no bf16");
  EXPECT_ERROR(save_npz(path_, {{"a", {}}}), "no value to save");
  EXPECT_ERROR(save_npz(path_, {{"\xFF", tensor_}}), "not valid UTF-8");
  EXPECT_ERROR(save_npz(path_, {{{'a', 0}, tensor_}}), "zero byte");
  EXPECT_ERROR(save_npz(path_, {{std::string(70'000, 'a'), tensor_}}), "limit of 65535");
  EXPECT_ERROR(save_npy(path_, {}), "arrays.npz: there is no value to save");
  EXPECT_EQ(read_file(path_, 1 << 20), before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 1);
}

TEST_F(Npz, LoadedTensorsOutliveTheirFileAndNeverChangeIt) {
  const std::string before = saved(false);
  const TensorMap loaded = load_npz(path_);
  loaded.at("a").fill_(7);
  EXPECT_EQ(read_file(path_, 1 << 20), before);
  if (os::kIsWindows) GTEST_SKIP() << "Windows does not replace a mapped file";
  save_npy(path_, loaded.at("a"));
  EXPECT_THAT(loaded.at("b").to_vector<float>(), ElementsAre(1, 2));
  EXPECT_THAT(load_npy(path_).to_vector<float>(), ElementsAre(7, 7));
}

TEST_F(Npz, NamesTheFileAndWhatItIsInstead) {
  saved(false);
  EXPECT_ERROR(load_npy(path_), "arrays.npz: this is an archive, not an npy file; use load_npz");
  save_npy(path_, tensor_);
  EXPECT_ERROR(load_npz(path_), "use load_npy");
  EXPECT_ERROR(load_npz(folder_.write("empty", "")), "empty: not an npz file");
  EXPECT_ERROR(load_npy(folder_.write("lfs", "version https://git-lfs")), "git lfs pull");
}

}  // namespace
}  // namespace wick::test

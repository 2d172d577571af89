// Pickles spelled by hand: damaged, hostile, or as old versions wrote them.
// tests/reference/test_pytorch_files.py has the files that today's PyTorch writes.

#include "formats/pytorch.h"

#include "core/files.h"
#include "damage.h"
#include "formats/zip.h"
#include "support/files.h"

namespace wick::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;

std::string py_text(const std::string& text) {
  return "X" + packed(static_cast<std::uint32_t>(text.size())) + text;
}

std::string py_int(std::int64_t number) { return "\x8A\x08" + packed(number); }

std::string py_ints(const Shape& numbers) {
  std::string items;
  for (const std::int64_t number : numbers) items += py_int(number);
  return "(" + items + "t";
}

std::string py_call(const std::string& module, const std::string& name, const std::string& items) {
  return "c" + module + "\n" + name + "\n(" + items + "tR";
}

std::string py_storage(const std::string& key = "0", std::int64_t count = 4,
                       const std::string& view = "N") {
  return "(" + py_text("storage") + "ctorch\nFloatStorage\n" + py_text(key) + py_text("cuda:0") +
         py_int(count) + view + "tQ";
}

std::string py_tensor(std::int64_t offset = 0, const Shape& shape = {4}, const Shape& strides = {1},
                      const std::string& storage = py_storage()) {
  return py_call("torch._utils", "_rebuild_tensor",
                 storage + py_int(offset) + py_ints(shape) + py_ints(strides));
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

/// Makes a pair of the last value and itself, through the memo.
std::string doubled(int times) { return repeated("q\1h\1\x86", times); }

/// Storage "0" holds 1, 2, 3 and 4.
std::string legacy_file(const std::string& object) {
  return "\x80\x02\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.\x80\x02M\xE9\x03.\x80\x02}."
         "\x80\x02" +
         object + ".]" + py_text("0") + "a." + packed(std::int64_t{4}, 1.F, 2.F, 3.F, 4.F);
}

class Pytorch : public ::testing::Test {
 protected:
  std::string archive(const std::string& object, bool deflate = false,
                      const std::string& byte_order = "little") const {
    zip::Writer writer(folder_.path() / "model.pt", deflate);
    writer.add("m/data.pkl", {"\x80\x02", object, "."});
    writer.add("m/byteorder", {byte_order});
    writer.add("m/data/0", {packed(1.F, 2.F, 3.F, 4.F)});
    writer.commit();
    return read_file(folder_.path() / "model.pt", 1 << 26);
  }

  TensorMap load(const std::string& object) const {
    return parse_pytorch(in_memory(archive(object)));
  }

  TempDir folder_;
};

TEST_F(Pytorch, StoragesAreUsedWhereTheyLie) {
  const SharedBytes file = in_memory(archive(py_tensor(1, {2}, {2})));
  const Tensor x = parse_pytorch(file).at("");
  EXPECT_EQ(x.data(), &file.view[file.view.find(packed(2.F, 3.F))]);
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(2, 4));
}

TEST_F(Pytorch, ReadsWhatPython2AndEarlyVersionsWrote) {
  const std::string part = py_storage("0", 4, "(U\1vI1\nI3\nt");
  const std::string pairs = "](](U\1w" + py_tensor(1, {2}, {1}, part) + "ee";
  const TensorMap tensors =
      parse_pytorch(in_memory(legacy_file(py_call("collections", "OrderedDict", pairs))));
  ASSERT_THAT(tensors, ElementsAre(Key("w")));
  EXPECT_THAT(tensors.at("w").to_vector<float>(), ElementsAre(3, 4));
}

TEST_F(Pytorch, SwapsTheBytesOfABigEndianFile) {
  const Tensor x = parse_pytorch(in_memory(archive(py_tensor(0, {}, {}), false, "big"))).at("");
  EXPECT_EQ(std::bit_cast<std::uint32_t>(x.item()), 0x0000803F);
}

TEST_F(Pytorch, RefusesOtherGlobalsWhereverTheyStand) {
  EXPECT_ERROR(load(py_call("os", "getcwd", "")), "names \"os.getcwd\", which is refused");
  EXPECT_ERROR(load(py_text("builtins") + py_text("len") + "\x93" + "0N"), "\"builtins.len\"");
  EXPECT_ERROR(load("ctorch\nSize.__init__\n"), "\"torch.Size.__init__\"");
  EXPECT_ERROR(load("(ios\ngetcwd\n"), "instruction 0x69");
  EXPECT_ERROR(load("\x82\1"), "instruction 0x82");
}

TEST_F(Pytorch, RefusesBadPickles) {
  EXPECT_ERROR(load(""), "never made");
  EXPECT_ERROR(load("N(\x85"), "never made");
  EXPECT_ERROR(load("Nt"), "never started");
  EXPECT_ERROR(load("j\xFF\xFF\xFF\xFF"), "never stored");
  EXPECT_ERROR(load("\x8D" + packed(~std::uint64_t{0})), "the pickle is truncated");
  EXPECT_ERROR(load("NNa"), "cannot hold them");
  EXPECT_ERROR(load("}(Nu"), "cannot hold them");
  EXPECT_ERROR(load("N)R"), "without a function");
  EXPECT_ERROR(load("NN\x93"), "without a name");
  EXPECT_ERROR(load("]Nb"), "attributes to a plain value");
  EXPECT_ERROR(load("I1x\n"), "for an integer");
  EXPECT_ERROR(load("\x80\x06N"), "protocol 6");
  EXPECT_ERROR(parse_pytorch(in_memory("\x80\x02N.")), "some other pickle");
  EXPECT_ERROR(parse_pytorch(in_memory("")), "not a PyTorch file");
}

TEST_F(Pytorch, ViewsStayInsideTheirStorage) {
  constexpr std::int64_t kFar = std::int64_t{1} << 58;
  EXPECT_ERROR(load(py_tensor(1)), "leaves its storage of 4");
  EXPECT_ERROR(load(py_tensor(4, {}, {})), "leaves its storage");
  EXPECT_ERROR(load(py_tensor(0, {2, 2}, {2, 2})), "leaves its storage");
  EXPECT_ERROR(load(py_tensor(0, {65}, {kFar})), "leaves its storage");
  EXPECT_ERROR(load(py_tensor(0, {kFar, kFar}, {0, 0})), "too many elements");
  EXPECT_ERROR(load(py_tensor(3, {2}, {-1})), "a stride is not an integer from 0");
  EXPECT_ERROR(load(py_tensor(-1)), "its offset is not");
  EXPECT_ERROR(load(py_tensor(0, {4}, {})), "does not go with");
  EXPECT_ERROR(load(py_tensor(0, {4}, {1}, py_storage("0", 5))), "16 bytes instead of 20");
  EXPECT_ERROR(load(py_tensor(0, {4}, {1}, py_storage("../1"))), "has no \"data/../1\"");
  EXPECT_ERROR(load(py_tensor(0, {1}, {1}, py_storage("0", 4, "(NK\3K\2t"))), "leaves its storage");
  EXPECT_ERROR(load(py_tensor(0, {4}, {1}, "N")), "a storage is missing");
  EXPECT_EQ(load(py_tensor(kFar, {0, 9}, {kFar, kFar})).at("").shape(), Shape({0, 9}));
  EXPECT_EQ(load(py_tensor(3, {1}, {kFar})).at("").item(), 4);
}

TEST_F(Pytorch, RefusesBombs) {
  EXPECT_ERROR(load("N" + doubled(64)), "limit of 10000000 values");
  EXPECT_ERROR(load(py_tensor() + doubled(64)), "limit of 250000 tensors");
  EXPECT_ERROR(load("}" + py_text(std::string(1 << 20, 'k')) + py_tensor() + doubled(64) + "s"),
               "names take more than the limit of 64.0 MiB");
  EXPECT_ERROR(load("]q\1h\1a"), "contains itself");
  EXPECT_ERROR(load("N" + std::string(100'000, '\x85')), "deeper than the limit of 100");
  EXPECT_ERROR(load("]q\1ctorch._utils\n_rebuild_parameter\nh\1Rq\2ah\2"), "contains itself");
  EXPECT_ERROR(load(repeated(std::string(10'000, '('), 1000)), "limit of 10000000 instructions");
  EXPECT_THAT(load("Nr\xFF\xFF\xFF\xFF"), ::testing::IsEmpty());
}

TEST_F(Pytorch, SurvivesDamage) {
  const std::string object = "}" + py_text("a") + py_tensor(1, {3}) + doubled(1) + "s";
  expect_survives_damage(legacy_file(object), parse_pytorch);
  expect_survives_damage(archive(object), parse_pytorch);
  expect_survives_damage(archive(object, /*deflate=*/true), parse_pytorch);
}

}  // namespace
}  // namespace wick::test

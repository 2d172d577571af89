#include "formats/npy_header.h"

#include <charconv>
#include <optional>

#include "core/arithmetic.h"

namespace wick::npy {
namespace {

/// NumPy's name for a kind and a size in bytes, such as "i2".
std::string type_name(std::string_view code) {
  int size = 0;
  const char* end = code.data() + code.size();
  const bool sized = code.size() > 1 && std::from_chars(code.data() + 1, end, size).ptr == end;
  const std::int64_t bits = sized ? std::int64_t{8} * size : 0;
  switch (code.empty() ? '\0' : code.front()) {
    case 'b': return bits == 8 ? "bool" : "unknown";
    case 'i': return fmt::format("int{}", bits);
    case 'u': return fmt::format("uint{}", bits);
    case 'f': return fmt::format("float{}", bits);
    case 'c': return fmt::format("complex{}", bits);
    case 'm': return "timedelta64";
    case 'M': return "datetime64";
    case 'O': return "object";
    case 'S': return "bytes";
    case 'U': return "str";
    case 'V': return "void";
    default: return "unknown";
  }
}

[[noreturn]] void fail_dtype(std::string_view name) {
  fail("the dtype {} is not supported; save bools, integers, or floats of up to 64 bits", name);
}

ElementType parse_descriptor(std::string_view descriptor) {
  const bool has_order = descriptor.find_first_of("<>|=") == 0;
  const std::string name = type_name(descriptor.substr(has_order ? 1 : 0));
  std::optional<ElementType> type = ElementType::named(name);
  if (!type) fail_dtype(fmt::format("{} ({})", name, quote(descriptor)));
  type->big_endian = descriptor.starts_with('>');
  return *type;
}

/// Reads the few Python literals that a header may have.
class DictParser {
 public:
  explicit DictParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<ElementType> type;
    std::optional<Shape> shape;
    std::optional<bool> fortran_order;
    list("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) fail_dtype("of a structured array");
        type = parse_descriptor(string());
      } else if (key == "shape") {
        shape = sizes();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order && !accept("False")) unexpected("True or False");
      } else {
        fail_damaged(fmt::format("the header has the unknown key {}", quote(key)));
      }
    });
    skip_spaces();
    if (!rest_.empty()) unexpected("its end");
    if (!type || !shape || !fortran_order) {
      fail_damaged("the header lacks one of descr, fortran_order and shape");
    }
    return {*type, *shape, *fortran_order};
  }

 private:
  [[noreturn]] void unexpected(std::string_view expected) const {
    fail_damaged(fmt::format("the header has {} instead of {}", quote(rest_), expected));
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(quote(token));
  }

  /// Items between commas, of which the last is optional.
  template <typename ReadItem>
  void list(std::string_view open, std::string_view close, const ReadItem& read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const std::size_t end = accept("'")    ? rest_.find('\'')
                            : accept("\"") ? rest_.find('"')
                                           : std::string_view::npos;
    if (end == std::string_view::npos) unexpected("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape sizes() {
    Shape shape;
    list("(", ")", [&] {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc{}) unexpected("a size");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2's long integers.
      shape.push_back(size);
    });
    return shape;
  }

  std::string_view rest_;
};

std::string_view descriptor_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return "<f8";
    case DType::f32: return "<f4";
    case DType::f16: return "<f2";
    case DType::i64: return "<i8";
    case DType::i32: return "<i4";
    case DType::u8: return "|u1";
    case DType::boolean: return "|b1";
    default: fail("NumPy has no {}; convert the tensor to f32", dtype);
  }
}

}  // namespace

Header read_header(ByteReader& in) {
  if (!in.rest().starts_with(kMagic)) fail("not an npy file: it does not start with \\x93NUMPY");
  in.take(kMagic.size());
  const int major = in.read<std::uint8_t>();
  const int minor = in.read<std::uint8_t>();
  if (major < 1 || major > 3 || minor != 0) {
    fail("npy version {}.{} is not supported; expected 1.0, 2.0 or 3.0", major, minor);
  }
  return DictParser(major == 1 ? in.counted<std::uint16_t>() : in.counted<std::uint32_t>()).parse();
}

std::string format_header(const Shape& shape, DType dtype) {
  constexpr std::int64_t kAlignment = 64;
  std::string sizes;
  for (const std::int64_t size : shape) sizes += fmt::format("{}, ", size);
  std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}",
                                 descriptor_of(dtype), sizes);
  std::string header(kMagic);
  append_numbers(header, /*version*/ std::uint8_t{1}, std::uint8_t{0});
  const std::int64_t before = std::ssize(header) + std::int64_t{sizeof(std::uint16_t)};
  const std::int64_t length = round_up(before + std::ssize(dict) + 1, kAlignment) - before;
  dict.resize(length - 1, ' ');
  append_numbers(header, static_cast<std::uint16_t>(length));
  return header + dict + '\n';
}

}  // namespace wick::npy

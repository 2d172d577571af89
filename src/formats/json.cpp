#include "formats/json.h"

#include <set>

#include "core/fail.h"
#include "core/files.h"

namespace wick {
namespace {

/// The parser does not recurse, but copying and printing a value do.
void check_depth(std::string_view text, std::string_view source) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      fail("{}: JSON is nested deeper than the limit of {} levels", source, kMaxJsonDepth);
    }
  }
}

/// The parser's message, without its error code and without its copy of the input.
std::string_view reason(const Json::exception& error) {
  std::string_view message = error.what();
  message.remove_prefix(message.find(' ') + 1);
  return message.substr(0, std::min<std::size_t>(message.find("; last read"), 200));
}

template <typename Value>
Value parse(std::string_view text, std::string_view source) {
  refuse_lfs_pointer(text, source);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{}: this is UTF-16 text; save it as UTF-8", source);
  }
  check_depth(text, source);
  try {
    return Value::parse(text);
  } catch (const Json::exception& error) {
    fail("{}: not valid JSON: {}", source, reason(error));
  }
}

/// Listens to the parser, which by itself keeps the last of two equal keys.
class DuplicateKeyCheck final : public Json::json_sax_t {
 public:
  explicit DuplicateKeyCheck(std::string_view source) : source_(source) {}

  bool start_object(std::size_t) override {
    open_objects_.emplace_back();
    return true;
  }
  bool key(std::string& name) override {
    if (!open_objects_.back().insert(name).second) {
      fail("{}: the key {} occurs twice", source_, quote(name));
    }
    return true;
  }
  bool end_object() override {
    open_objects_.pop_back();
    return true;
  }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(std::int64_t) override { return true; }
  bool number_unsigned(std::uint64_t) override { return true; }
  bool number_float(double, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_array(std::size_t) override { return true; }
  bool end_array() override { return true; }
  bool parse_error(std::size_t, const std::string&, const Json::exception&) override {
    return false;
  }

 private:
  std::string_view source_;
  std::vector<std::set<std::string>> open_objects_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  return parse<Json>(text, source);
}

OrderedJson parse_ordered_json(std::string_view text, std::string_view source) {
  return parse<OrderedJson>(text, source);
}

Json parse_unambiguous_json(std::string_view text, std::string_view source) {
  Json json = parse_json(text, source);
  DuplicateKeyCheck check(source);
  Json::sax_parse(text, &check);
  return json;
}

Json read_json(const std::filesystem::path& path) {
  return parse_json(read_file(path, kMaxJsonFileBytes), to_string(path));
}

void refuse_lfs_pointer(std::string_view content, std::string_view source) {
  if (content.starts_with("version https://git-lfs")) {
    fail(
        "{}: this is a Git LFS pointer, and the real file was never downloaded; run `git lfs pull` "
        "in its repository",
        source);
  }
}

}  // namespace wick

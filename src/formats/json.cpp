#include "formats/json.h"

#include <map>
#include <set>
#include <vector>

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

[[noreturn]] void refuse_syntax(std::string_view source, const Json::exception& error) {
  fail("{}: not valid JSON: {}", source, reason(error));
}

void check_before_parsing(std::string_view text, std::string_view source) {
  refuse_lfs_pointer(text, source);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{}: this is UTF-16 text; save it as UTF-8", source);
  }
  check_depth(text, source);
}

/// Listens to the parser, which by itself takes quadratic time to fill an ordered object.
class OrderedBuilder final : public Json::json_sax_t {
 public:
  explicit OrderedBuilder(std::string_view source) : source_(source), open_(1) {}

  OrderedJson take() { return std::move(open_.front().values.front()); }

  bool start_object(std::size_t) override { return open(); }
  bool key(std::string& name) override {
    Container& object = open_.back();
    object.next = object.places.try_emplace(name, object.values.size()).first->second;
    return true;
  }
  bool end_object() override {
    Container object = close();
    std::vector<const std::string*> keys(object.values.size());
    for (const auto& [name, place] : object.places) keys[place] = &name;
    OrderedJson::object_t members;
    members.reserve(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) {
      members.emplace_back(*keys[i], std::move(object.values[i]));
    }
    return add(std::move(members));
  }
  bool start_array(std::size_t) override { return open(); }
  bool end_array() override { return add(close().values); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t&) override { return false; }
  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    refuse_syntax(source_, error);
  }

 private:
  struct Container {
    OrderedJson::array_t values;
    std::map<std::string, std::size_t> places;
    /// Where the next value goes. As in Python, a repeated key keeps its first place.
    std::size_t next = 0;
  };

  bool open() {
    open_.emplace_back();
    return true;
  }
  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }
  bool add(OrderedJson value) {
    Container& container = open_.back();
    if (container.next == container.values.size()) container.values.emplace_back();
    container.values[container.next++] = std::move(value);
    return true;
  }

  std::string_view source_;
  std::vector<Container> open_;
};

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

std::string with_non_numbers_quoted(std::string text) {
  std::string quoted;
  std::size_t copied = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      at += text[at] == '\\' ? 1 : 0;
      continue;
    }
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (text[at] != word.front() || text.compare(at, word.size(), word) != 0) continue;
      quoted.append(text, copied, at - copied).append(1, '"').append(word).append(1, '"');
      copied = at + word.size();
      at = copied - 1;
      break;
    }
  }
  if (copied == 0) return text;
  return quoted.append(text, copied);
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  check_before_parsing(text, source);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    refuse_syntax(source, error);
  }
}

OrderedJson parse_ordered_json(std::string_view text, std::string_view source) {
  check_before_parsing(text, source);
  OrderedBuilder builder(source);
  Json::sax_parse(text, &builder);
  return builder.take();
}

Json parse_unambiguous_json(std::string_view text, std::string_view source) {
  Json json = parse_json(text, source);
  DuplicateKeyCheck check(source);
  Json::sax_parse(text, &check);
  return json;
}

Json read_json(const std::filesystem::path& path) {
  return parse_json(with_non_numbers_quoted(read_file(path, kMaxJsonFileBytes)), to_string(path));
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

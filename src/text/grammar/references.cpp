// Finding what a `$ref` means.

#include <charconv>

#include "text/grammar/schema_reader.h"

namespace wick::grammar {
namespace {

/// Undoes the escapes of a URI and of a JSON Pointer.
std::string unescape_step(std::string_view step) {
  std::string text;
  for (std::size_t i = 0; i < step.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = step.data() + i + 1;
    if (step[i] == '%' && i + 2 < step.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      text += static_cast<char>(byte);
      i += 2;
    } else if (step[i] == '~' && i + 1 < step.size() && (*digits == '0' || *digits == '1')) {
      text += step[++i] == '0' ? '~' : '/';
    } else {
      text += step[i];
    }
  }
  return text;
}

/// A member of an object or an item of an array, or null.
const OrderedJson* step_into(const OrderedJson& json, const std::string& step) {
  if (const auto member = json.find(step); member != json.end()) return &*member;
  std::size_t index = 0;
  const char* end = step.data() + step.size();
  const auto [stop, error] = std::from_chars(step.data(), end, index);
  const bool is_index = json.is_array() && error == std::errc{} && stop == end;
  return is_index && index < json.size() ? &json[index] : nullptr;
}

/// Empty unless `json` has such a member, and it is a string.
std::string_view string_member(const OrderedJson& json, const char* key) {
  const auto member = json.find(key);
  if (member == json.end() || !member->is_string()) return {};
  return member->get_ref<const std::string&>();
}

}  // namespace

bool SchemaReader::has_own_id(const OrderedJson& json) {
  const std::string_view id = string_member(json, "$id");
  return !id.empty() && id[0] != '#';
}

void SchemaReader::index_names() {
  struct Place {
    const OrderedJson* json;
    const OrderedJson* base;
  };
  for (std::vector<Place> open = {{root_, root_}}; !open.empty();) {
    auto [json, base] = open.back();
    open.pop_back();
    budget_.spend(Budget::kAllocation + json->size());
    const std::string_view id = string_member(*json, "$id");
    if (has_own_id(*json)) {
      base = json;
      named_.try_emplace({nullptr, id.substr(0, id.find('#'))}, json);
    } else if (!id.empty()) {
      named_.try_emplace({base, id.substr(1)}, json);  // Draft 7's way to write an anchor.
    }
    for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
      const std::string_view anchor = string_member(*json, keyword);
      if (!anchor.empty()) named_.try_emplace({base, anchor}, json);
    }
    for (const OrderedJson& inner : *json) {
      if (inner.is_structured()) open.push_back({&inner, base});
    }
  }
}

const OrderedJson* SchemaReader::find_named(const OrderedJson* base, std::string_view name) {
  if (!std::exchange(are_names_indexed_, true)) index_names();
  const auto found = named_.find({base, name});
  return found != named_.end() ? found->second : nullptr;
}

const OrderedJson* SchemaReader::follow_pointer(const OrderedJson* json, std::string_view pointer) {
  for (std::size_t slash = 0; json != nullptr && slash < pointer.size();) {
    const std::size_t end = std::min(pointer.find('/', slash + 1), pointer.size());
    budget_.spend(json->size() / 2);
    json = step_into(*json, unescape_step(pointer.substr(slash + 1, end - slash - 1)));
    slash = end;
  }
  return json;
}

SchemaId SchemaReader::resolve(std::string_view reference) {
  const std::tuple key(current_.base.json, reference, current_.role);
  if (const auto known = references_.find(key); known != references_.end()) return known->second;

  const std::string_view resource = reference.substr(0, reference.find('#'));
  std::string_view fragment = reference.substr(std::min(resource.size() + 1, reference.size()));
  Base base = current_.base;
  if (!resource.empty()) {
    base = {find_named(nullptr, resource), Schemas::kRoot};
    if (base.json == nullptr)
      cannot_hold("must point into the same schema, as \"#/$defs/Name\" does");
  }
  const bool is_pointer = fragment.empty() || fragment[0] == '/';
  const OrderedJson* target =
      is_pointer ? follow_pointer(base.json, fragment) : find_named(base.json, fragment);
  if (target == nullptr) faulty(fmt::format("points to nothing: {}", quote(reference)));
  if (fragment.starts_with('/')) fragment.remove_prefix(1);
  const std::string_view step = resource.empty() ? fragment : reference;
  return references_[key] = enqueue({target, base, current_.role}, base.id, std::string(step));
}

}  // namespace wick::grammar

#include "models/gguf_keys.h"

#include <fmt/core.h>

#include <algorithm>

namespace wick::gguf {

void Keys::integer(std::string_view key, std::int64_t& value, limits::Integers range,
                   std::optional<std::int64_t> usual) const {
  if (out_ != nullptr) return out_->integer(key, value);
  value = file_->keys.integer(key, range, usual);
}

void Keys::flag(std::string_view key, bool& value, bool usual) const {
  if (out_ != nullptr) return out_->set(key, value);
  value = file_->keys.flag(key, usual);
}

std::vector<std::int64_t> Keys::read_list(std::string_view key, std::int64_t layers,
                                          limits::Integers range) const {
  std::vector<std::int64_t> values = file_->keys.integers(key, range);
  if (std::ssize(values) < layers) {
    file_->keys.refuse(key, fmt::format("has {} entries for {} layers; convert the model again",
                                        values.size(), layers));
  }
  values.resize(layers);
  return values;
}

void Keys::flags(std::string_view key, std::vector<bool>& values) const {
  if (out_ != nullptr) return out_->set(key, values);
  if (!file_->keys.has(key)) return;
  const std::vector<std::int64_t> listed = read_list(key, std::ssize(values), {0, 1});
  values.assign(listed.begin(), listed.end());
}

std::vector<std::int64_t> Keys::by_layer(std::string_view key, std::int64_t layers,
                                         const std::function<std::int64_t(std::int64_t)>& value_of,
                                         limits::Integers range,
                                         std::optional<std::int64_t> usual) const {
  std::vector<std::int64_t> values(layers);
  if (file_ != nullptr) {
    if (file_->keys.is_list(key)) return read_list(key, layers, range);
    std::ranges::fill(values, file_->keys.integer(key, range, usual));
    return values;
  }
  for (std::int64_t layer = 0; layer < layers; ++layer) values[layer] = value_of(layer);
  if (std::ranges::count(values, values.front()) == layers) {
    out_->integer(key, values.front());
  } else {
    out_->set(key, std::vector<std::int32_t>(values.begin(), values.end()));
  }
  return values;
}

void Keys::rope(Rope& rope, std::int64_t head_dim, std::int64_t context, RopeFeatures features,
                std::optional<double> usual_theta) const {
  if (out_ != nullptr) return write_rope(*out_, rope, head_dim, features);
  rope = read_rope(*file_, head_dim, context, features, usual_theta);
}

void Keys::window_rope(Rope& in_window, const Rope& rope) const {
  if (out_ != nullptr) return write_window_rope(*out_, in_window);
  in_window = read_window_rope(file_->keys, rope);
}

void Keys::windows(std::vector<std::int64_t>& windows, const UsualWindows& usual) const {
  if (out_ != nullptr) return write_windows(*out_, usual, windows);
  windows = read_windows(file_->keys, usual, std::ssize(windows));
}

void Keys::implied(std::string_view key, std::int64_t value) const {
  integer(key, value, {value, value}, value);
}

bool Keys::is_worth_carrying(std::string_view key, bool is_needed) const {
  if (out_ != nullptr && is_needed) out_->ignored_elsewhere.push_back(key);
  return file_ != nullptr || is_needed;
}

void Keys::put(std::string_view key, Description::Value value) const {
  if (out_ != nullptr) out_->set(key, std::move(value));
}

void Keys::exclude(bool has_it, std::string_view feature) const {
  if (out_ != nullptr && has_it) out_->refuse(feature);
}

void Keys::inspect(std::string_view tensor, bool& is_there) const {
  if (file_ == nullptr) return;
  const std::string ending = fmt::format(".{}", tensor);
  is_there = std::ranges::any_of(file_->tensors, [&](const auto& entry) {
    return entry.first.starts_with("blk.") && entry.first.ends_with(ending);
  });
}

void Keys::forbid(std::string_view key) const {
  if (file_ != nullptr && !file_->keys.is_neutral(key, 0))
    file_->keys.refuse(key, "is not supported in this architecture; use a model without it");
}

void Keys::check_divides(std::string_view key, std::int64_t value, std::int64_t whole,
                         std::string_view things) const {
  if (file_ == nullptr || whole % value == 0) return;
  file_->keys.refuse(
      key, fmt::format("is {}, which does not divide the {} {}; convert the model again", value,
                       whole, things));
}

void carry_ssm(const Keys& keys, const SsmSizes& sizes) {
  constexpr std::string_view kHeadCount = "ssm.time_step_rank";
  constexpr std::string_view kGroupCount = "ssm.group_count";
  keys.integer("ssm.conv_kernel", sizes.taps, limits::kTaps);
  keys.integer("ssm.state_size", sizes.state_size, limits::kHeadDim);
  keys.integer(kHeadCount, sizes.heads, limits::kHeads);
  keys.integer(kGroupCount, sizes.groups, limits::kHeads);
  keys.check_divides(kGroupCount, sizes.groups, sizes.heads, "heads");
  std::int64_t channels = sizes.heads * sizes.head_dim;
  keys.integer("ssm.inner_size", channels,
               {sizes.heads * limits::kHeadDim.min, sizes.heads * limits::kHeadDim.max});
  keys.check_divides(kHeadCount, sizes.heads, channels, "channels");
  sizes.head_dim = channels / sizes.heads;
}

}  // namespace wick::gguf

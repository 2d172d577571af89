#pragma once

#include <concepts>
#include <functional>

#include "models/gguf.h"

namespace wick::gguf {

/// Carries a config's values from a file or into one, so that a family states each key once.
/// `range` and `usual` matter only in reading; a key without a usual value is required.
class Keys {
 public:
  explicit Keys(const Contents& file) : file_(&file) {}
  explicit Keys(Description& out) : out_(&out) {}

  /// Null in writing.
  const Contents* file() const { return file_; }

  void integer(std::string_view key, std::int64_t& value, limits::Integers range,
               std::optional<std::int64_t> usual = {}) const;
  template <std::floating_point T>
  void number(std::string_view key, T& value, limits::Numbers range,
              std::optional<double> usual = {}) const {
    if (out_ != nullptr) return out_->number(key, value);
    value = static_cast<T>(file_->keys.number(key, range, usual));
  }
  void flag(std::string_view key, bool& value, bool usual) const;
  /// One for each layer. A file without the key leaves them as they are.
  void flags(std::string_view key, std::vector<bool>& values) const;
  /// A key that holds one value or a list. Returns each layer's; `value_of` tells it in writing.
  std::vector<std::int64_t> by_layer(std::string_view key, std::int64_t layers,
                                     const std::function<std::int64_t(std::int64_t)>& value_of,
                                     limits::Integers range,
                                     std::optional<std::int64_t> usual = {}) const;
  void rope(Rope& rope, std::int64_t head_dim, std::int64_t context, RopeFeatures features = {},
            std::optional<double> usual_theta = kUsualTheta) const;
  void window_rope(Rope& in_window, const Rope& rope) const;
  void windows(std::vector<std::int64_t>& windows, const UsualWindows& usual) const;

  /// A key that the others imply, and that a file must not contradict.
  void implied(std::string_view key, std::int64_t value) const;
  /// Whether to carry a key that llama.cpp ignores. It is written only if needed, with a warning.
  bool is_worth_carrying(std::string_view key, bool is_needed) const;

  // Only in writing.

  void put(std::string_view key, Description::Value value) const;
  /// Refuses a model with a feature that the architecture cannot express.
  void exclude(bool has_it, std::string_view feature) const;

  // Only in reading.

  /// Whether any layer has such a tensor, as "attn_q.bias".
  void inspect(std::string_view tensor, bool& is_there) const;
  /// Refuses a file that states a key, which asks for something unbuilt.
  void forbid(std::string_view key) const;
  /// Refuses a key whose value does not divide `whole` of some `things`.
  void check_divides(std::string_view key, std::int64_t value, std::int64_t whole,
                     std::string_view things) const;

 private:
  /// A list may go on for the layers that draft.
  std::vector<std::int64_t> read_list(std::string_view key, std::int64_t layers,
                                      limits::Integers range) const;

  const Contents* file_ = nullptr;
  Description* out_ = nullptr;
};

/// The sizes of a recurrent layer, under the names that they have in Mamba2.
struct SsmSizes {
  std::int64_t &heads, &head_dim, &groups, &state_size, &taps;
};
void carry_ssm(const Keys& keys, const SsmSizes& sizes);

}  // namespace wick::gguf

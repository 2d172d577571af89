#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/prequantized/coding.h"
#include "text/tokenizer/pattern.h"
#include "wick/stored_tensor.h"

namespace wick::prequantized {

/// Some of a model's modules, as a config names them.
class Modules {
 public:
  /// A module's name or some parts of it, in which * stands for anything, or a regular expression
  /// after "re:". "Linear" stands for each of the layers' projections.
  explicit Modules(std::string text);

  bool contains(std::string_view module, bool is_projection) const;
  /// For modules that go by the paths which `layout` gives them.
  Modules renamed(const StoredLayout& layout) const;

 private:
  std::string text_;
  std::optional<tokenization::Pattern> regex_;
};

/// What a config says of how its checkpoint is quantized.
struct Scheme {
  /// Whose conventions the tensors follow.
  enum class Method : std::uint8_t { fp8, compressed_tensors, modelopt, awq, gptq, mlx, gpt_oss };
  struct Rule {
    Modules modules;
    /// Nothing for floats.
    std::optional<Coding> coding;
  };

  /// Nothing for a module that stays in floats.
  std::optional<Coding> coding_of(std::string_view module, bool is_projection) const;
  /// Each that some module has, once.
  std::vector<Coding> codings() const;
  Scheme renamed(const StoredLayout& layout) const;

  Method method;
  /// A module takes the first that names it.
  std::vector<Rule> rules = {};
  /// GPTQ's first format stores each zero point less 1.
  bool lowers_zero_points = false;
  /// With act-order, every matrix of integers in groups has to say which column is in which.
  bool has_act_order = false;
};

}  // namespace wick::prequantized

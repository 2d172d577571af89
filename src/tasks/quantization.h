#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/checkpoint.h"

namespace wick {

/// What the choice of a tensor's dtype goes by, beyond its name.
struct QuantizationTraits {
  /// From all of a model's tensors, by their GGUF names.
  explicit QuantizationTraits(const std::map<std::string, Shape, std::less<>>& shapes);

  std::int64_t layers = 0;
  /// Those with a value projection, in order.
  std::vector<std::int64_t> value_layers;
  /// The name of the norm before the output projection, if there is one.
  std::string last_norm;
  std::int64_t experts = 0;
  /// How many heads of queries share one of keys and values.
  std::int64_t head_group = 1;
  bool has_tied_head = false;
};

/// A way to store a model. GGUF's have the names and the choices that llama.cpp gives them: most
/// matrices in one dtype, and the most sensitive ones in finer dtypes. The others are as
/// checkpoints are published: the layers' projections in one dtype, and the rest in 16 bits.
struct Quantization {
  /// In either case. Throws an error that lists the names.
  static const Quantization& named(std::string_view name);
  /// The same among those that GGUF can hold.
  static const Quantization& named_in_gguf(std::string_view name);
  static std::string names();
  static std::string names_in_gguf();

  /// For a matrix, or a stack of them, with a GGUF name and rows that are `columns` long.
  DType dtype_of(std::string_view tensor, std::int64_t columns, DType stored,
                 const QuantizationTraits& model) const;

  std::string_view name;
  /// GGUF's general.file_type, if it has one.
  std::optional<std::uint32_t> file_type;
  DType usual;
};

/// Whether the tensor with this GGUF name is an output projection that takes the last norm's
/// result. It is quantized with that norm's weights in view.
bool follows_last_norm(std::string_view tensor, const QuantizationTraits& model);

/// A model's weights as the named quantization would store them. An empty name changes nothing.
Weights quantized(const Weights& weights, const ModelConfig& config, std::string_view name);
/// Random weights in the formats that the config's scheme would store them in.
Weights quantized_by_scheme(const Weights& weights, const ModelConfig& config);

}  // namespace wick

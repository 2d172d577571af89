#pragma once

#include <map>

#include "models/qwen3_5.h"

// Qwen3.5's layers over several residual streams, with sparse attention and n-gram embeddings.
namespace wick {

struct Qwen4Config final : QwenHybridConfig {
  static constexpr limits::Integers kStreams{2, 64}, kNgramLengths{2, 8}, kNgramHeads{1, 64};

  std::unique_ptr<Model> build(const Weights& weights) const override;
  SharedBlueprint headless() const override { return without_head(*this); }

  gguf::Architecture gguf_architecture() const override;
  StoredTensors from_gguf(const TensorMap& tensors) const override;
  gguf::Description describe_in_gguf(const std::string& source) const override;
  StoredTensors to_gguf(StoredTensors tensors) const override;

  std::int64_t streams = 0, mixing_rank = 0;
  std::int64_t index_heads = 0;
  nn::KeyIndexConfig index;

  struct Ngrams {
    /// N-grams have from 2 to so many tokens, and each length has `heads_each` rows of a table.
    std::int64_t longest = 0, heads_each = 0;
    std::int64_t width = 0, taps = 0;
    /// No n-gram reaches back past one of these.
    std::int64_t end_token = 0;
    /// For each layer that has a table, its rows.
    std::map<std::int64_t, std::int64_t> table_rows;
  } ngrams;
  /// Those that a GGUF file has among its keys, by their paths.
  TensorMap buffers_in_gguf;
};

SharedBlueprint read_qwen4_gguf(const gguf::Contents& file);

}  // namespace wick

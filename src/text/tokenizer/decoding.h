#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/pattern.h"

namespace wick::tokenization {

class Decoding;

/// One step from tokens to text. A token arrives in pieces of whole characters, and a stage passes
/// on at once whatever later tokens cannot change.
class DecoderStage {
 public:
  virtual ~DecoderStage() = default;

  virtual void write(std::string_view piece) = 0;
  virtual void end_token() = 0;
  /// No token follows: releases what is held back.
  virtual void finish() {}

 protected:
  void emit(std::string_view piece);
  void emit_end();
  Matcher& matcher() const;

 private:
  friend class Decoding;

  Decoding* decoding_ = nullptr;
  DecoderStage* next_ = nullptr;
  std::size_t emitted_ = 0;
};

/// A stage as a tokenizer keeps it: each text that is decoded starts its own.
struct Decoder {
  std::function<std::unique_ptr<DecoderStage>()> start;
  /// It joins all tokens into one.
  bool fuses = false;
  /// It waits for the end of each token, so nothing could stream if it came after one that fuses.
  bool needs_whole_tokens = false;
  /// If tokens spell bytes for it: those of one token, unless that is plain text.
  std::optional<std::string> (*bytes_of)(std::string_view token) = nullptr;
};

/// One text on its way through the decoders. Whole texts and streams both take this path.
class Decoding {
 public:
  explicit Decoding(const std::vector<Decoder>& decoders);
  Decoding(const Decoding&) = delete;
  Decoding& operator=(const Decoding&) = delete;

  void push(std::string_view token);
  void finish();
  /// The text that has come out since the last call.
  std::string take();

 private:
  friend class DecoderStage;

  std::vector<std::unique_ptr<DecoderStage>> stages_;
  Matcher matcher_;
  std::size_t limit_ = kGrowthSlack;
  std::string text_;
};

}  // namespace wick::tokenization

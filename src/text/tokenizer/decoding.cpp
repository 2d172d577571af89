#include "text/tokenizer/decoding.h"

#include <utility>

namespace wick::tokenization {

void DecoderStage::emit(std::string_view piece) {
  if (piece.empty()) return;
  emitted_ += piece.size();
  if (emitted_ > decoding_->limit_) fail_overgrown();
  if (next_ != nullptr) {
    next_->write(piece);
  } else {
    decoding_->text_ += piece;
  }
}

void DecoderStage::emit_end() {
  if (next_ != nullptr) next_->end_token();
}

Matcher& DecoderStage::matcher() const { return decoding_->matcher_; }

Decoding::Decoding(const std::vector<Decoder>& decoders) {
  for (const Decoder& decoder : decoders) {
    std::unique_ptr<DecoderStage> stage = decoder.start();
    stage->decoding_ = this;
    if (!stages_.empty()) stages_.back()->next_ = stage.get();
    stages_.push_back(std::move(stage));
  }
}

void Decoding::push(std::string_view token) {
  if (stages_.empty()) {
    text_ += token;
    return;
  }
  limit_ += kMaxGrowth * (token.size() + 1);
  stages_.front()->write(token);
  stages_.front()->end_token();
}

void Decoding::finish() {
  for (const std::unique_ptr<DecoderStage>& stage : stages_) stage->finish();
}

std::string Decoding::take() { return std::exchange(text_, {}); }

}  // namespace wick::tokenization

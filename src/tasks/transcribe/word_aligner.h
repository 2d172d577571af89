#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "io/model_source.h"
#include "tasks/transcribe/speech_engine.h"

namespace wick {

/// Finds when each token was spoken, as transformers does: by dynamic time warping over the
/// attention of the heads that the checkpoint names for it.
class WordAligner {
 public:
  /// A checkpoint that names none, or wrong ones, can still transcribe, so only `check` objects.
  WordAligner(ModelSource& source, const whisper::Config& config);

  void check() const;

  /// In samples, where each of the draft's tokens starts, and then where the last one ends.
  /// `samples` of the window are not padding.
  std::vector<std::int64_t> token_starts(const SpeechEngine::Window& window,
                                         std::vector<TokenId> prompt, const Draft& draft,
                                         std::int64_t samples) const;

 private:
  std::set<whisper::Head> heads_;
  std::int64_t filter_width_ = 0;
  /// What is wrong with those two, if anything.
  std::string fault_;
};

}  // namespace wick

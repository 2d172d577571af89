#pragma once

#include <cstdint>
#include <string>

#include "wick/transcriber.h"

namespace wick {

enum class TranscriptFormat : std::uint8_t { text, srt, vtt, json };

/// With a line end, unless it is empty. The JSON has the keys of OpenAI's verbose form, and
/// `tokens`.
std::string format_transcript(const Transcript& transcript, TranscriptFormat format);

}  // namespace wick

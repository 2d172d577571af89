#pragma once

#include <cstddef>
#include <vector>

#include "server/route.h"
#include "tasks/transcribe/speech_model.h"

namespace wick::server::openai {

/// /v1/audio/transcriptions and /v1/audio/translations. Recordings take turns on a thread of their
/// own, and up to `max_waiting` wait for it. The model outlives the routes.
std::vector<Route> audio_routes(SpeechModel& model, std::size_t max_waiting);

}  // namespace wick::server::openai

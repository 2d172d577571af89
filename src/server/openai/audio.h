#pragma once

#include <cstddef>
#include <vector>

#include "server/route.h"
#include "tasks/transcribe/speech_model.h"

namespace wick::server::openai {

/// /v1/audio/transcriptions and /v1/audio/translations. As many recordings run at once as the
/// model has slots, and up to `max_waiting` wait. The model outlives the routes.
std::vector<Route> audio_routes(SpeechModel& model, std::size_t max_waiting);

}  // namespace wick::server::openai

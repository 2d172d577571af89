#pragma once

#include "io/audio_file.h"

namespace wick {

/// The same recording at another rate.
AudioStream resampled(AudioStream stream, int rate);

}  // namespace wick

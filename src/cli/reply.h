#pragma once

#include "wick/generator.h"

// How `generate` and `chat` show a reply.
namespace wick::cli {

/// Makes the text stream to stdout, unless it is to come as JSON.
GenerateOptions with_streaming(GenerateOptions options, bool json);

/// Ends the streamed text or prints the JSON, and reports the timings.
void finish_reply(const Completion& completion, bool json);

}  // namespace wick::cli

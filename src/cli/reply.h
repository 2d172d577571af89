#pragma once

#include "cli/parser.h"
#include "wick/generator.h"

// How `generate` and `chat` ask for a reply, and show it.
namespace wick::cli {

Flag add_effort_flag(Flags flags, GenerateOptions& options);

/// Makes the content stream to stdout and the reasoning to stderr, unless they are to come as JSON.
GenerateOptions with_streaming(GenerateOptions options, bool json);

/// Ends the streamed text or prints the JSON, and reports the timings.
void finish_reply(const Completion& completion, bool json);

}  // namespace wick::cli
